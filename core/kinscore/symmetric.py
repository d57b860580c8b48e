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
    from scipy.linalg.lapack import dgetrf, dgetri

    found = np.empty_like(matrices)
    for matrix, inverse in zip(matrices.mT, found.mT, strict=True):
        inverse[:], is_singular = dgetri(*dgetrf(matrix)[:2], overwrite_lu=True)
        if is_singular:
            raise np.linalg.LinAlgError("Singular matrix")
    return found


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
