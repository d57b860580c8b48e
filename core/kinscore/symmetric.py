"""Stacks of symmetric matrices."""

import math
from functools import cache

import numpy as np

from kinscore.arrays import Floats, Ints


def packed_size(dimension: int) -> int:
    return dimension * (dimension + 1) // 2


@cache
def _triangle(dimension: int) -> tuple[Ints, Ints, Floats]:
    rows, columns = np.triu_indices(dimension)
    return rows, columns, np.where(rows == columns, 1.0, math.sqrt(2))


def pack(matrices: Floats) -> Floats:
    """The upper triangle, weighted so that its L2 norm is the matrix's Frobenius norm."""
    rows, columns, weights = _triangle(matrices.shape[-1])
    return matrices[..., rows, columns] * weights


def unpack(vectors: Floats) -> Floats:
    dimension = math.isqrt(2 * vectors.shape[-1])
    rows, columns, weights = _triangle(dimension)
    matrices = np.empty((*vectors.shape[:-1], dimension, dimension))
    matrices[..., rows, columns] = matrices[..., columns, rows] = vectors / weights
    return matrices


def diagonals(matrices: Floats) -> Floats:
    """A view of them, which can be written to."""
    view: Floats = np.einsum("...ii->...i", matrices)
    return view


def inverses(matrices: Floats) -> Floats:
    """As `np.linalg.inv`, which solves for the identity and so takes half as long again."""
    return inverses_and_sizes(matrices)[0]


def inverses_and_sizes(matrices: Floats) -> tuple[Floats, Floats]:
    """With the logarithm of each determinant's size."""
    from scipy.linalg.lapack import dgetrf, dgetri

    found, pivots = np.array(matrices, order="C"), np.empty(matrices.shape[:-1])
    for matrix, diagonal in zip(found.mT, pivots, strict=True):
        factors, order, is_singular = dgetrf(matrix, overwrite_a=True)
        if is_singular:
            raise np.linalg.LinAlgError("Singular matrix")
        diagonal[:] = factors.diagonal()
        matrix[:] = dgetri(factors, order, overwrite_lu=True)[0]
    return found, np.log(np.abs(pivots)).sum(axis=1)


def is_positive(matrices: Floats) -> bool:
    """Whether all their eigenvalues are."""
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True


def at_least(matrices: Floats, least: Floats) -> Floats:
    """As `bounded`, with a bound for each matrix. Those that keep it are not decomposed."""
    least = np.broadcast_to(least, matrices.shape[:-2])[..., None]
    rest = matrices - least[..., None] * np.eye(matrices.shape[-1])
    is_low = np.zeros(matrices.shape[:-2], dtype=bool)
    # A matrix is positive definite if all the pivots of its elimination are positive.
    while rest.size:
        is_low |= rest[..., 0, 0] <= 0
        column = rest[..., 1:, :1] / np.where(is_low, np.inf, rest[..., 0, 0])[..., None, None]
        rest = rest[..., 1:, 1:] - column * rest[..., :1, 1:]
    found = matrices.copy()
    found[is_low] = bounded(matrices[is_low], least[is_low])
    return found


def bounded(matrices: Floats, least: Floats | float, most: float = math.inf, *, power: float = 1.0) -> Floats:
    """The nearest matrices with eigenvalues from `least` to `most`, raised to `power`."""
    values, vectors = np.linalg.eigh(matrices)
    rebuilt: Floats = (vectors * np.clip(values, least, most)[..., None, :] ** power) @ vectors.mT
    return rebuilt
