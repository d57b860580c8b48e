"""Gaussians, and the squared Hellinger distance between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats


@dataclass(frozen=True, eq=False)
class Gaussians:
    """A stack of them. The axes before a mean's last one index the stack."""

    means: Floats
    covariances: Floats

    def at(self, index: Any) -> "Gaussians":
        return Gaussians(self.means[index], self.covariances[index])


def hellinger(a: Gaussians, b: Gaussians) -> Floats:
    """H2 = 1 - det(S1)^(1/4) det(S2)^(1/4) / det(S)^(1/2) exp(-d' inv(S) d / 8), with S = (S1 + S2) / 2.

    The two stacks broadcast against each other. Determinants are kept as logarithms, or wide data would
    take them to 0.
    """
    middle = np.linalg.cholesky((a.covariances + b.covariances) / 2)
    gap = np.linalg.solve(middle, (a.means - b.means)[..., None])[..., 0]
    own = _log_root(np.linalg.cholesky(a.covariances)) + _log_root(np.linalg.cholesky(b.covariances))
    distances: Floats = -np.expm1(np.minimum(own / 2 - _log_root(middle) - np.sum(gap**2, axis=-1) / 8, 0))
    return distances + 0.0


def class_distances(a: Gaussians, b: Gaussians) -> Floats:
    """H2 between every class of `a`, down, and every class of `b`, across."""
    return hellinger(a.at(np.s_[:, None]), b)


def _log_root(factor: NDArray[np.floating[Any]]) -> Floats:
    """The logarithm of the square root of the determinant, from the Cholesky factor."""
    logarithm: Floats = np.log(np.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)
    return logarithm
