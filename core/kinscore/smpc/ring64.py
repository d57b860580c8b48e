"""Integers modulo 2^bits, for any width up to 64. Whatever stands above `bits` in a word means nothing.

The inner loops are compiled. In an install without a C compiler, NumPy gives the same bytes more slowly.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import find_spec
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

COMPILED = find_spec("kinscore.smpc._native") is not None
if COMPILED:
    from kinscore.smpc import _native

Words: TypeAlias = NDArray[np.uint64]
Bytes: TypeAlias = NDArray[np.uint8]

_LIMB_BITS = 21
_EXACT_TERMS = 2**11
"""float64 adds this many products of two limbs exactly: 2^21 * 2^21 * 2^11 = 2^53."""


@lru_cache(maxsize=1024)
def word(value: int) -> np.uint64:
    return np.uint64(value % 2**64)


def signed(words: Words, bits: int) -> NDArray[np.int64]:
    return (words << word(64 - bits)).view(np.int64) >> (64 - bits)


def entries(table: Words, rows: Words) -> Words:
    """From each column of the table, the entry in that column's row. The last axes are the columns."""
    flat = table.reshape(len(table), -1, rows.size)
    found: Words = flat[rows.view(np.int64).reshape(-1), :, np.arange(rows.size)]
    return found.T.reshape(table.shape[1:])


def matmul(left: Words, right: Words, bits: int) -> Words:
    """`left @ right` on BLAS, limb by limb. Right in the lowest `bits` bits, up to 63."""
    limbs = math.ceil(bits / _LIMB_BITS)
    result = np.zeros((*left.shape[:-1], right.shape[-1]), np.uint64)
    for start in range(0, left.shape[-1], _EXACT_TERMS):
        terms = slice(start, start + _EXACT_TERMS)
        right_limbs = [_limb(right[..., terms, :], place) for place in range(limbs)]
        for place in range(limbs):
            left_limb = _limb(left[..., terms], place)
            for other, right_limb in enumerate(right_limbs[: limbs - place]):
                part = (left_limb @ right_limb).astype(np.int64).view(np.uint64)
                part <<= word(_LIMB_BITS * (place + other))
                result += part
    return result


def _limb(words: Words, place: int) -> NDArray[np.float64]:
    limb = words >> word(_LIMB_BITS * place)
    limb &= word(2**_LIMB_BITS - 1)
    return limb.view(np.int64).astype(np.float64)


def weighted_sums(matrices: Words, weights: Words, *, of_rows: bool) -> Words:
    """For each matrix and its vector of weights: `matrix @ weights`, or else `weights @ matrix`."""
    matrices, weights = np.ascontiguousarray(matrices), np.ascontiguousarray(weights)
    sums = np.zeros((len(matrices), matrices.shape[1 if of_rows else 2]), np.uint64)
    if not COMPILED:
        return np.einsum("sij,sj->si" if of_rows else "sij,si->sj", matrices, weights, out=sums)
    for solve in range(len(sums)):
        _native.add_weighted_sums(matrices[solve], weights[solve], of_rows, sums[solve])
    return sums


def packed_size(count: int, bits: int) -> int:
    return count * (bits // 8) + (count + 7) // 8 * (bits % 8)


def pack(words: Words, bits: int) -> Bytes:
    """The lowest `bits` bits of each word, and no others.

    They are laid out in planes of 8, 4, 2 or 1 bytes and then of single bits, as NumPy copies those fastest.
    """
    packed = np.empty(packed_size(words.size, bits), np.uint8)
    if COMPILED:
        _native.pack(np.ascontiguousarray(words), bits, packed)
        return packed
    flat = np.ascontiguousarray(words, "<u8").reshape(-1)
    for lane, plane in _byte_planes(flat, packed, bits):
        plane[:] = lane
    if bits % 8:
        top = flat.view(np.uint8)[bits // 8 :: 8].copy()
        for bit, plane in enumerate(packed[flat.size * (bits // 8) :].reshape(bits % 8, -1)):
            plane[:] = np.packbits(top & (1 << bit))
    return packed


def unpack(packed: Bytes, shape: tuple[int, ...], bits: int) -> Words:
    if COMPILED:
        words = np.empty(shape, np.uint64)
        _native.unpack(packed, bits, words)
        return words
    flat = np.zeros(math.prod(shape), "<u8")
    for lane, plane in _byte_planes(flat, packed, bits):
        lane[:] = plane
    if bits % 8:
        top = np.zeros(flat.size, np.uint8)
        for plane in packed[flat.size * (bits // 8) :].reshape(bits % 8, -1)[::-1]:
            top += top
            top += np.unpackbits(plane, count=flat.size)
        flat.view(np.uint8)[bits // 8 :: 8] = top
    return flat.astype(np.uint64, copy=False).reshape(shape)


def _byte_planes(flat: Words, packed: Bytes, bits: int) -> Iterator[tuple[Bytes, Bytes]]:
    done = 0
    for size in (8, 4, 2, 1):
        if (bits // 8) & size:
            lane = flat.view(f"<u{size}")[done // size :: 8 // size]
            yield lane, packed[flat.size * done : flat.size * (done + size)].view(f"<u{size}")
            done += size
