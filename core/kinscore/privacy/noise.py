"""The one place where noise is drawn: OpenDP's discrete Gaussian, on sums rounded to a grid."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import KinscoreError
from kinscore.privacy.measurement import MOST_ROWS

_GRID = 2.0**24
"""Grid steps to one sensitivity. OpenDP draws integers more than three times as fast as floats."""
_ROUNDING_SCALE = 4.0
"""In grid steps. A discrete Gaussian is a continuous one, rounded at random with a scale of this much more
(to within 1e-130 of each probability). So the continuous Gaussian's exact epsilon holds for it."""
LONGEST_SUM = 2**12
_rehearsal: ContextVar[np.random.Generator | None] = ContextVar("rehearsal", default=None)


@contextmanager
def rehearsal(seed: int) -> Iterator[None]:
    """In this thread, draw noise of the same size from NumPy: quick, repeatable, and no protection at all.

    It is for synthetic rows and for studies of accuracy.
    """
    token = _rehearsal.set(np.random.default_rng(seed))
    try:
        yield
    finally:
        _rehearsal.reset(token)


def generator() -> np.random.Generator:
    """For picking rows at random. Outside a rehearsal the system seeds it."""
    return _rehearsal.get() or np.random.default_rng()


def measurement(scale: float) -> Any:
    """OpenDP's Gaussian mechanism on integer vectors."""
    from opendp import measurements, mod

    mod.enable_features("contrib")
    return measurements.make_gaussian(*_integer_vectors(), scale)


@cache
def _integer_vectors() -> tuple[Any, Any]:
    from opendp import domains, metrics

    return domains.vector_domain(domains.atom_domain(T="i64")), metrics.l2_distance(T="f64")


def grid_sensitivity(size: int) -> float:
    """How far apart, in grid steps, the rounded sums of two neighbours can lie.

    A float sum of `LONGEST_SUM` terms is off by at most that many times 2^-53 of the sum of their norms.
    Kahan's sum of such sums adds next to nothing, and no term is longer than the sensitivity. Rounding moves
    each entry by half a step. The bound must not use the site's count, or the noise's scale would tell it.
    """
    return _GRID * (1 + 4 * LONGEST_SUM * MOST_ROWS * 2.0**-53) + math.sqrt(size)


def add_noise(sums: Floats, sensitivity: float, rho: float) -> tuple[Floats, float]:
    """Release `sums` at a cost of `rho`; also return the noise's standard deviation."""
    if not np.isfinite(sums).all():
        raise KinscoreError("A statistic is not finite, so it was not released. Check the schema's bounds.")
    if math.isinf(rho):
        return sums, 0.0
    if rng := _rehearsal.get():
        return rng.normal(sums, deviation(sensitivity, rho)), deviation(sensitivity, rho)
    distance = grid_sensitivity(sums.size)
    scale = math.hypot(deviation(distance, rho), _ROUNDING_SCALE) * (1 + 1e-9)
    mechanism = measurement(scale)
    if mechanism.map(distance) > rho:
        raise KinscoreError("By OpenDP's map a release would cost more than its share, so it was not made.")
    step = sensitivity / _GRID
    drawn = mechanism(np.rint(sums.ravel() / step).astype(np.int64))
    return np.array(drawn, dtype=np.float64).reshape(sums.shape) * step, scale * step


def deviation(sensitivity: float, rho: float) -> float:
    """The standard deviation that `add_noise` will use, but for its slack."""
    return sensitivity / math.sqrt(2 * rho)
