"""What clipping to a ball takes away, for rows whose squared lengths are log-normal."""

import math
from statistics import NormalDist

import numpy as np

_NORMALS = np.array([NormalDist().inv_cdf((i + 0.5) / 32) for i in range(32)])
_LONG_TAILS = 0.15
"""The variance of the log of a real row's squared length, beyond that of a Gaussian row's."""


def kept_shares(variance: float, radius: float) -> tuple[float, float, float]:
    """For rows of this mean squared length: what stays of a shift, a slope and a covariance."""
    squares = np.exp(_NORMALS * math.sqrt(_LONG_TAILS + 2 / max(variance, 2.0)))
    squares /= squares.mean()
    weights = radius / np.maximum(np.sqrt(squares * variance), radius)
    of_slope, of_covariance = (float(np.average(weights**power, weights=squares)) for power in (1, 2))
    return float(weights.mean()), of_slope, of_covariance
