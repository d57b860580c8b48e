"""Noised statistics that travel with a round of the frame, and are pooled into it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Arrays, Shapes
from kinscore.metric.frame import Frame
from kinscore.privacy import directions
from kinscore.privacy.release import Moments
from kinscore.rows import Dataset, Layout
from kinscore.settings import Settings


@dataclass(frozen=True)
class Statistic:
    name: str
    """Its key in `accounting.added_parts`, in `Moments.statistics` and in `Frame.pooled`."""
    round: int
    applies: Callable[[Layout, Settings], bool]
    shapes: Callable[[Layout], Shapes]
    release: Callable[[Dataset, Frame | None, float], Arrays]
    """From a site's data, the frame before the round and the statistic's own rho."""
    pooled_shapes: Callable[[Layout], Shapes]
    pool: Callable[[Frame, Sequence[Moments]], Arrays]
    """From the frame after the round and all of the round's releases."""


def _pooled_scatter(_: Frame, moments: Sequence[Moments]) -> Arrays:
    mean, deviation = directions.pooled_scatter([(m.rows, m.scatter, m.scatter_noise) for m in moments])
    return {"mean": mean, "noise": np.array([deviation])}


SCATTER = Statistic(
    "scatter",
    round=2,
    applies=lambda layout, settings: not settings.is_version_1,
    shapes=lambda layout: {},
    release=lambda dataset, frame, rho: {},
    pooled_shapes=lambda layout: {
        "mean": (np.float64, (directions.release_size(layout, 2),)),
        "noise": (np.float64, (1,)),
    },
    pool=_pooled_scatter,
)
"""Keeps the pooled mean of what round 2 releases anyway: the packed scatter, then the class sums."""
