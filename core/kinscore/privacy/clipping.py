"""CoinPress's balls. A radius follows from earlier measurements alone."""

import math

import numpy as np

from kinscore.arrays import Floats

_UNCLIPPED = 1e6
"""No standardised row is this long."""


def margin(rows: float, rho: float) -> float:
    """How far a ball reaches past a typical row, in standard deviations.

    Clipping trades bias for noise. Noise falls as rows and rho grow, so the ball widens with them.
    """
    return min(max(0.3, 0.45 * math.log2(rows * math.sqrt(rho) / 70)), _UNCLIPPED)


def radius(variance: float, rows: float, rho: float) -> float:
    """The ball for rows whose mean squared norm is about `variance`."""
    return math.sqrt(variance) + margin(rows, rho)


def clip(points: Floats, clip_radius: float) -> Floats:
    """Pull each row that lies outside the ball onto its surface."""
    norms = np.sqrt(np.einsum("ij,ij->i", points, points))
    clipped: Floats = points * (clip_radius / np.maximum(norms, clip_radius))[:, None]
    return clipped
