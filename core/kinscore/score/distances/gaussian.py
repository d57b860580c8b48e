"""Distances between Gaussians fitted to rows. Covariances are divided by n, and may be singular."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kinscore.arrays import Floats

KL_RIDGE = 0.01
"""The share of a column's pooled variance that is added to it. Without one, KL is often infinite."""


@dataclass(frozen=True)
class Gaussian:
    mean: Floats
    factor: Floats
    """The covariance is `factor' factor`. With more columns than rows this is the smaller form."""

    @classmethod
    def fit(cls, x: Floats) -> Self:
        mean = x.mean(axis=0)
        factor = (x - mean) / np.sqrt(len(x))
        return cls(mean, np.asarray(np.linalg.qr(factor, mode="r")) if len(x) > x.shape[1] else factor)


def squared_bures_wasserstein(a: Gaussian, b: Gaussian) -> float:
    """`|mean_a - mean_b|^2 + tr(A) + tr(B) - 2 tr((A^1/2 B A^1/2)^1/2)`.

    The last trace is the nuclear norm of the factors' product, which needs no root of a singular matrix.
    """
    traces = np.square(a.factor).sum() + np.square(b.factor).sum()
    spread = traces - 2 * np.linalg.svd(a.factor @ b.factor.T, compute_uv=False).sum()
    # OTDD takes a square root, which would turn the rounding left by equal covariances into 1e-8.
    return float(np.square(a.mean - b.mean).sum() + (spread if spread > 1e-12 * traces else 0.0))


def symmetric_kl(a: Floats, b: Floats) -> float:
    """The mean of KL(a || b) and KL(b || a), in nats. The log-determinants cancel."""
    pooled = np.vstack([a, b])
    varying = np.ptp(pooled, axis=0) > 0
    scale = pooled.std(axis=0)[varying]
    fits = [Gaussian.fit(x[:, varying] / scale) for x in (a, b)]
    first, second = (fit.factor.T @ fit.factor + KL_RIDGE * np.eye(len(scale)) for fit in fits)
    gap = fits[0].mean - fits[1].mean
    shift, change = np.outer(gap, gap), second - first
    total = np.trace(np.linalg.solve(first, shift + change) + np.linalg.solve(second, shift - change))
    return max(float(total) / 4, 0.0)
