"""A rough linear model of all sites' rows, and the unnamed directions in which sites then describe theirs.

The model only anchors each site's gradient. The nearer it is, the smaller the residuals that noise must
cover, and the less it matters that the sites share one covariance.
"""

import math
from collections.abc import Sequence

import numpy as np

from kinscore.arrays import Arrays, Floats, Shapes
from kinscore.estimate.frame import FRAME_ROUNDS, WIDEST_COVARIANCE, Frame, public_basis
from kinscore.privacy import clipping, noise, targets
from kinscore.privacy.accounting import is_forecast
from kinscore.privacy.release import Moments
from kinscore.privacy.statistics import SCATTER, Statistic
from kinscore.rows import Dataset, Layout
from kinscore.symmetric import packed_size, unpack

MOST_DIRECTIONS = 48
_VALUE_REACH = 1.5
"""Where a continuous label is cut off, in pooled standard deviations. It grows with `clipping.margin`."""
_LEAST_VARIANCE = 1e-4
_LEAST_SQUARED_CORRELATION = 0.005
_MOST_CLIPPED = 3.0
"""The most by which clipping is taken to have shrunk the pooled scatter."""


def direction_count(layout: Layout) -> int:
    return min(len(layout.features), MOST_DIRECTIONS)


def _width(layout: Layout) -> int:
    return min(len(layout.features), WIDEST_COVARIANCE)


def _total_variance(frame: Frame) -> float:
    return max(frame.total_variance * _width(frame.layout) / len(frame.layout.features), _LEAST_VARIANCE)


def _label_variance(frame: Frame) -> float:
    """The expected squared norm of a centred target."""
    if frame.layout.label_bounds:
        return 1.0
    return max(1 - 1 / len(frame.layout.classes) - float(np.sum(targets.centre(frame) ** 2)), 0.05)


def _release(dataset: Dataset, frame: Frame | None, rho: float) -> Arrays:
    """The sum of z t', with z and t each clipped to a ball."""
    assert frame is not None
    public = public_basis(frame.layout)
    radius = clipping.radius(_total_variance(frame), dataset.rows, rho) + 0.5
    if frame.layout.label_bounds:
        reach = _VALUE_REACH + clipping.margin(dataset.rows, rho) / 2
    else:
        reach = float(targets.farthest_corner(targets.centre(frame)[None])[0])
    total = np.zeros((_width(frame.layout), targets.outputs(frame.layout)))
    for batch in dataset.batches():
        z = frame.winsorise(batch.x)
        z = clipping.clip(z if public is None else z @ public, radius)
        total += z.T @ clipping.clip(targets.centred(batch, frame), reach)
    total, deviation = noise.add_noise(total, 2 * radius * reach, rho, dataset.rows)
    return {"sum": total, "noise": np.array([deviation])}


def _covariance(frame: Frame) -> tuple[Floats, float]:
    """The pooled covariance, and the variance of the error that noise leaves in a typical entry."""
    width, pooled = _width(frame.layout), frame.pooled[SCATTER.name]
    covariance, deviation = unpack(pooled["mean"][: packed_size(width)]), float(pooled["noise"][0])
    if not deviation:
        return covariance, 0.0
    total, columns = _total_variance(frame), frame.columns
    unclipped = total / np.clip(np.trace(covariance), total / _MOST_CLIPPED, total)
    covariance, blur = covariance * unclipped, (deviation * unclipped) ** 2 / 2
    if public_basis(frame.layout) is None:
        # The column means fix each variance, and the covariance of a column's categories.
        variances = columns.present_share(frame.centre) * frame.variance / frame.scale**2
        known = columns.block[:, None] == columns.block
        prior = -np.outer(frame.centre / frame.scale, frame.centre / frame.scale) * known
        np.fill_diagonal(prior, variances)
    else:
        variances, known = np.full(width, total / width), np.zeros((width, width), dtype=bool)
        prior = np.diag(variances)
    room = np.outer(variances, variances) * ~known
    seen = np.sum(room * ((covariance - prior) ** 2 - blur)) / max(np.sum(room**2), 1e-12)
    signal = room * np.clip(seen, _LEAST_SQUARED_CORRELATION, 1)
    trust = signal / (signal + blur)
    return prior + trust * (covariance - prior), float(np.mean(trust) * blur)


def _pool(frame: Frame, moments: Sequence[Moments]) -> Arrays:
    rows, count = sum(part.rows for part in moments), direction_count(frame.layout)
    cross = targets.pooled_mean(POOLED_MODEL.name, moments)
    cross_noise = sum(float(part.statistics[POOLED_MODEL.name]["noise"][0]) ** 2 for part in moments)
    covariance, blur = _covariance(frame)
    values, axes = np.linalg.eigh(covariance)
    values, axes = np.maximum(values[::-1], _LEAST_VARIANCE + math.sqrt(blur)), axes[:, ::-1]

    # The posterior mean under a normal prior whose size is matched to the cross moments.
    cross = axes.T @ cross
    doubt = cross_noise / rows**2 + values * _label_variance(frame) / (rows * cross.shape[1])
    size = max(np.mean(cross**2) - doubt.mean(), doubt.mean() / 10) / np.mean(values**2)
    weights = cross * (values / (values**2 + doubt / size + len(values) * blur))[:, None]

    if count < len(values):
        # The leading directions may miss what the label depends on, so the model's own come first.
        of_model = np.linalg.svd(weights, full_matrices=False)[0][:, : count // 2]
        kept = np.linalg.qr(np.hstack([of_model, np.eye(len(values), count - of_model.shape[1])]))[0]
        values, turn = np.linalg.eigh(kept.T * values @ kept)
        axes, weights = axes @ kept @ turn, (kept @ turn).T @ weights
    public = public_basis(frame.layout)
    axes = axes if public is None else public @ axes
    # An eigenvector's sign is arbitrary. This choice does not depend on the order of the columns.
    signs = np.where((frame.centre - 0.5) @ axes < 0, -1.0, 1.0)
    return {"axes": axes * signs, "variances": values.copy(), "weights": weights * signs[:, None]}


def _pooled_shapes(layout: Layout) -> Shapes:
    count = direction_count(layout)
    return {
        "axes": (np.float64, (len(layout.features), count)),
        "variances": (np.float64, (count,)),
        "weights": (np.float64, (count, targets.outputs(layout))),
    }


POOLED_MODEL: Statistic = Statistic(
    "pooled_model",
    round=FRAME_ROUNDS - 1,
    applies=is_forecast,
    shapes=lambda layout: {
        "sum": (np.float64, (_width(layout), targets.outputs(layout))),
        "noise": (np.float64, (1,)),
    },
    release=_release,
    pooled_shapes=_pooled_shapes,
    pool=_pool,
)
