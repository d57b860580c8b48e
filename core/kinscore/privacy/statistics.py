"""Noised statistics that travel with a round of the frame, and are pooled into it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Arrays, Floats, Shapes
from kinscore.estimate.columns import columns_of
from kinscore.estimate.frame import Frame
from kinscore.privacy import directions
from kinscore.privacy.histograms import release_histograms
from kinscore.privacy.release import Moments
from kinscore.privacy.stand_ins.bins import BINS
from kinscore.rows import Dataset, Layout
from kinscore.settings import Settings
from kinscore.symmetric import packed_size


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
    applies=lambda layout, settings: settings.forecast,
    shapes=lambda layout: {},
    release=lambda dataset, frame, rho: {},
    pooled_shapes=lambda layout: {
        "mean": (np.float64, (directions.release_size(layout, 2),)),
        "noise": (np.float64, (1,)),
    },
    pool=_pooled_scatter,
)
"""Keeps the pooled mean of what round 2 releases anyway: the packed scatter, then the class sums."""


def _summed(
    name: str,
    applies: Callable[[Layout], bool],
    shape: Callable[[Layout], tuple[int, ...]],
    release: Callable[[Dataset, Frame, float], tuple[Floats, float]],
) -> Statistic:
    """Sums that a study on stand-ins adds to round 2, where the frame's centre and scale are final."""

    def shapes(layout: Layout) -> Shapes:
        return {"sums": (np.float64, shape(layout)), "noise": (np.float64, (1,))}

    def released(dataset: Dataset, frame: Frame | None, rho: float) -> Arrays:
        assert frame is not None
        sums, deviation = release(dataset, frame, rho)
        return {"sums": sums, "noise": np.array([deviation])}

    def pool(_: Frame, moments: Sequence[Moments]) -> Arrays:
        parts = [each.statistics[name] for each in moments]
        return {
            "sums": np.sum([part["sums"] for part in parts], axis=0),
            "noise": np.linalg.norm([part["noise"] for part in parts], axis=0),
            "rows": np.array([sum(each.rows for each in moments)], dtype=np.float64),
        }

    return Statistic(
        name,
        round=2,
        applies=lambda layout, settings: settings.sample == "stand-in" and applies(layout),
        shapes=shapes,
        release=released,
        pooled_shapes=lambda layout: {**shapes(layout), "rows": (np.float64, (1,))},
        pool=pool,
    )


HISTOGRAMS = _summed(
    "histograms",
    lambda layout: True,
    lambda layout: (int(columns_of(layout).is_number.sum()), BINS),
    release_histograms,
)
UNLABELLED_SCATTER = _summed(
    "unlabelled_scatter",
    lambda layout: not layout.labelled,
    lambda layout: (packed_size(directions.wide_width(layout)),),
    directions.release_wide_scatter,
)
"""With a label, round 2 releases the scatter anyway."""
