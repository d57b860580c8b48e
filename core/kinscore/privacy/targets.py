"""The label as numbers to predict, and its pooled centre and scale.

A class is a corner of a regular simplex, so that squared error is the Brier score. A continuous label is its
value in pooled standard deviations. `docs/forecast.md` derives the sensitivities.
"""

import math
from collections.abc import Sequence

import numpy as np

from kinscore.arrays import Arrays, Floats
from kinscore.estimate.frame import Frame
from kinscore.estimate.regression import corners, outputs
from kinscore.privacy import noise
from kinscore.privacy.accounting import is_forecast
from kinscore.privacy.release import Moments
from kinscore.privacy.statistics import Statistic
from kinscore.rows import Dataset, Layout, Rows

LEAST_SCALE = 1e-3
"""Of a continuous label's public range."""
_MEAN_LOG_OF_NORMAL = -0.635
"""The mean of log |x| for a standard normal x."""


def farthest_corner(predictions: Floats) -> Floats:
    """For each row, the longest residual that any class could give."""
    points = corners(predictions.shape[1] + 1)
    nearest = (predictions @ points.T).min(axis=1)
    lengths: Floats = np.sqrt(np.sum(predictions**2, axis=1) - 2 * nearest + points[0] @ points[0])
    return lengths


def centred(batch: Rows, frame: Frame) -> Floats:
    """Each row's target, less the pooled mean. A continuous one is also scaled."""
    targets = _coded(batch, frame.layout) - centre(frame)
    if not frame.layout.label_bounds:
        return targets
    scaled: Floats = targets / np.clip(frame.pooled[LABEL_SCALE.name]["scale"], LEAST_SCALE, 1)
    return scaled


def centre(frame: Frame) -> Floats:
    mean: Floats = np.clip(frame.pooled[LABEL_CENTRE.name]["mean"], -1, 1)
    return mean


def log_sizes(values: Floats, least: float, most: float) -> float:
    """A sum whose mean gives a scale, to the same relative precision anywhere from `least` to `most`."""
    return float(np.log(np.clip(np.abs(values), least, most)).sum())


def scale_of(mean_log: float, least: float, most: float) -> float:
    """The standard deviation of normal values whose `log_sizes` have this mean."""
    return math.exp(min(max(mean_log, math.log(least)), math.log(most)) - _MEAN_LOG_OF_NORMAL)


def pooled_mean(name: str, moments: Sequence[Moments]) -> Floats:
    total: Floats = np.sum([part.statistics[name]["sum"] for part in moments], axis=0)
    return total / sum(part.rows for part in moments)


def _coded(batch: Rows, layout: Layout) -> Floats:
    if layout.label_bounds is None or batch.value is None:
        return corners(len(layout.classes))[batch.y]
    low, high = layout.label_bounds
    shares: Floats = np.clip((batch.value[:, None] - low) / (high - low), 0, 1)
    return shares


def _release_centre(dataset: Dataset, _: Frame | None, rho: float) -> Arrays:
    total = np.sum([_coded(batch, dataset.layout).sum(axis=0) for batch in dataset.batches()], axis=0)
    diameter = 1.0 if dataset.layout.label_bounds else math.sqrt(2)
    return {"sum": noise.add_noise(total, diameter, rho, dataset.rows)[0]}


def _release_scale(dataset: Dataset, frame: Frame | None, rho: float) -> Arrays:
    assert frame is not None
    gaps = (_coded(batch, dataset.layout) - centre(frame) for batch in dataset.batches())
    total = np.array([sum(log_sizes(part, LEAST_SCALE, 1) for part in gaps)])
    return {"sum": noise.add_noise(total, -math.log(LEAST_SCALE), rho, dataset.rows)[0]}


LABEL_CENTRE: Statistic = Statistic(
    "label_centre",
    round=0,
    applies=is_forecast,
    shapes=lambda layout: {"sum": (np.float64, (outputs(layout),))},
    release=_release_centre,
    pooled_shapes=lambda layout: {"mean": (np.float64, (outputs(layout),))},
    pool=lambda _, moments: {"mean": pooled_mean(LABEL_CENTRE.name, moments)},
)
LABEL_SCALE: Statistic = Statistic(
    "label_scale",
    round=1,
    applies=lambda layout, settings: is_forecast(layout, settings) and layout.label_bounds is not None,
    shapes=lambda layout: {"sum": (np.float64, (1,))},
    release=_release_scale,
    pooled_shapes=lambda layout: {"scale": (np.float64, (1,))},
    pool=lambda _, moments: {
        "scale": np.array([scale_of(pooled_mean(LABEL_SCALE.name, moments)[0], LEAST_SCALE, 1)])
    },
)
