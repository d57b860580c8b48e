"""Exact matrix products modulo 2^32, on BLAS.

float64 holds every integer up to 2^53. Words are read as signed, so at most 2^31 in size, and a row has at
most 2^12 of them. Each product on BLAS keeps the sum of its terms' sizes within 2^53, so it is exact in
whatever order BLAS adds them.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats

Words: TypeAlias = NDArray[np.uint32]

LONGEST_SHORT_ROW = 2**16
_NARROW = 64
_TILE_COLUMNS = 1024


def short_product(short: Words, words: Words) -> Words:
    """`short @ words.T`, where no row of `short` is longer than `LONGEST_SHORT_ROW`.

    By Cauchy-Schwarz the terms add up to at most 2^16 * 2^31 * 2^6.
    """
    left = _floats(short)
    result = np.empty((len(short), len(words)), np.uint32)
    for columns in _tiles(len(words), _TILE_COLUMNS):
        _on_blas(left, _floats(words[columns]), result[:, columns])
    return result


def product(left: Words, right: Words) -> Words:
    """`left @ right.T`, for any words.

    Write left = low + 2^k high. The product with high matters only modulo 2^(32 - k), so both of its
    factors fit in that many signed bits. With k = 11 the two products reach 2^10 * 2^31 * 2^12 and
    2^20 * 2^20 * 2^12. Rows of at most 2^6 words take k = 16, and both fit in one: (2^46 + 2^46) * 2^6.
    """
    narrow = left.shape[1] <= _NARROW
    k = 16 if narrow else 11
    low_words = _signed_low_bits(left, k)
    low, high = _floats(low_words), _floats(left - low_words)
    if not narrow:
        high /= 2**k
    result = np.empty((len(left), len(right)), np.uint32)
    for columns in _tiles(len(right), _TILE_COLUMNS):
        whole, cut = _floats(right[columns]), _floats(_signed_low_bits(right[columns], 32 - k))
        if narrow:
            _on_blas(np.hstack([low, high]), np.hstack([whole, cut]), result[:, columns])
        else:
            upper = _on_blas(high, cut, np.empty_like(result[:, columns]))
            upper <<= k
            _on_blas(low, whole, result[:, columns])
            result[:, columns] += upper
    return result


def _floats(words: Words) -> Floats:
    return words.view(np.int32).astype(np.float64)


def _signed_low_bits(words: Words, bits: int) -> Words:
    shifted = (words << np.uint32(32 - bits)).view(np.int32)
    shifted >>= 32 - bits
    return shifted.view(np.uint32)


def _on_blas(left: Floats, right: Floats, result: Words) -> Words:
    # With narrow rows the conversion is most of the work, and is fastest on a tile still in the cache.
    for rows in _tiles(len(left), 48 if left.shape[1] <= 2 * _NARROW else _TILE_COLUMNS):
        result[rows] = (left[rows] @ right.T).astype(np.int64)
    return result


def _tiles(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]
