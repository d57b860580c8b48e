"""A site's release for the forecast: how its labels depart from the pooled model.

It is given along the frame's unnamed directions. `docs/forecast.md` derives the sensitivities.
"""

import math
from collections.abc import Iterator

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.classes import ClassStatistics
from kinscore.estimate.columns import ColumnMoments
from kinscore.estimate.frame import Frame
from kinscore.estimate.regression import Regression, exact_regression
from kinscore.privacy import clipping, noise, targets
from kinscore.privacy.pooled_model import POOLED_MODEL
from kinscore.rows import Dataset

_OF_DAMPING = 0.05
_OF_ROUGH_LEVEL, _OF_SCALE, _OF_LEVEL = 0.06, 0.1, 0.14
"""A continuous label's shares of this release's rho. The gradient gets the rest."""
_LEAST_RESIDUAL, _MOST_RESIDUAL = 0.01, 4.0
"""In pooled standard deviations of the label."""
_LEVEL_REACH, _GRADIENT_REACH = 2.0, 0.8
"""Where residuals are cut off, in their standard deviations. Both grow with `clipping.margin`."""
_SITE_OFFSETS = (0.03, 4.0)
"""The plausible range of a site's squared distance from the pooled mean, over the total variance."""
_LEAST_DAMPING = 0.2
_LEAST_SPREAD = 1e-8
_LARGEST_FIGURE = 1e12


def release_gradient(
    dataset: Dataset, frame: Frame, columns: ColumnMoments, classes: ClassStatistics, rho: float
) -> Regression:
    """`columns` and `classes` are the site's earlier releases. Each call spends `rho` anew."""
    if math.isinf(rho):
        return exact_regression(dataset, frame)
    model, rows = frame.pooled[POOLED_MODEL.name], dataset.rows
    variances, weights = model["variances"], model["weights"]
    mean, mean_noise = _site_mean(frame, columns)
    if frame.layout.label_bounds:
        level, outcome_noise, scale = _release_level(dataset, frame, rho)
        outcome = level + mean @ weights
        rho *= 1 - _OF_ROUGH_LEVEL - _OF_SCALE - _OF_LEVEL
        reach = scale * (_GRADIENT_REACH + clipping.margin(rows, rho) / 2)
    else:
        mix = np.maximum(classes.counts, 1e-9)
        outcome = mix / mix.sum() @ targets.corners(len(mix))
        of_counts = classes.count_noise / rows * math.sqrt(len(mix) / (len(mix) - 1))
        outcome_noise = math.hypot(of_counts, mean_noise * np.linalg.norm(weights) / math.sqrt(len(outcome)))
        reach = math.sqrt(1 / 2)

    gradient, gradient_noise = _release_products(dataset, frame, mean, outcome, reach, rho)
    if frame.layout.label_bounds:
        spread = scale**2
    else:
        # Noise must not make a site seem to have one class only, and so no error.
        total = max(1 - 1 / len(mix) - float(outcome @ outcome), min(2 * of_counts, 1 / 2))
        explained = np.sum(weights * (variances[:, None] * weights + 2 * gradient))
        spread = total - float(np.clip(explained, -total, total * 3 / 4))
    return Regression(
        rows,
        variances,
        weights,
        mean,
        np.diag(variances),
        outcome,
        gradient,
        max(spread, _LEAST_SPREAD),
        mean_noise,
        outcome_noise,
        gradient_noise,
        noise.deviation(2 * math.sqrt(gradient.size), rho) / rows,
    )


def _origin(frame: Frame) -> Floats:
    """What `targets.centred` takes from a class's corner. A value stays centred, and so has no unit."""
    return np.zeros(1) if frame.layout.label_bounds else targets.centre(frame)


def _points(dataset: Dataset, frame: Frame) -> Iterator[tuple[Floats, Floats]]:
    axes = frame.pooled[POOLED_MODEL.name]["axes"]
    for batch in dataset.batches():
        yield frame.winsorise(batch.x) @ axes, targets.centred(batch, frame)


def _site_mean(frame: Frame, columns: ColumnMoments) -> tuple[Floats, float]:
    """The mean row from the column release, drawn towards the pooled one, and the doubt that is left."""
    axes, units = frame.pooled[POOLED_MODEL.name]["axes"], frame.columns.present_share(columns.mean)
    units = units / frame.scale
    mean = (np.clip(columns.mean, 0, 1) - frame.centre) * units @ axes
    noises = (columns.mean_noise * units) ** 2 @ axes**2
    signal = np.clip(mean @ mean - noises.sum(), *np.multiply(_SITE_OFFSETS, frame.total_variance)) + 1e-12
    kept = signal / (signal + noises.sum())
    return mean * kept, math.sqrt(kept * noises.mean())


def _release_level(dataset: Dataset, frame: Frame, rho: float) -> tuple[Floats, float, float]:
    """A continuous label's mean residual, its noise, and the residuals' standard deviation about it."""
    weights, rows = frame.pooled[POOLED_MODEL.name]["weights"], dataset.rows

    def residuals(origin: Floats) -> Iterator[Floats]:
        return (t - z @ weights - origin for z, t in _points(dataset, frame))

    def step(origin: Floats, reach: float, share: float) -> tuple[Floats, float]:
        total = np.sum([np.clip(r, -reach, reach).sum(axis=0) for r in residuals(origin)], axis=0)
        total, deviation = noise.add_noise(total, 2 * reach, rho * share, rows)
        return origin + np.clip(total / rows, -reach, reach), deviation / rows

    margin, bounds = clipping.margin(rows, rho), (_LEAST_RESIDUAL, _MOST_RESIDUAL)
    rough, _ = step(np.zeros(1), _MOST_RESIDUAL, _OF_ROUGH_LEVEL)
    # Sizes are taken relative to the least, so that no term is longer than the sensitivity.
    sizes = sum(targets.log_sizes(r / bounds[0], 1, bounds[1] / bounds[0]) for r in residuals(rough))
    noised, _ = noise.add_noise(np.array([sizes]), math.log(bounds[1] / bounds[0]), rho * _OF_SCALE, rows)
    scale = targets.scale_of(noised[0] / rows + math.log(bounds[0]), *bounds)
    level, deviation = step(rough, scale * (_LEVEL_REACH + margin / 2), _OF_LEVEL)
    return level, deviation, math.sqrt(max(scale**2 - float(np.sum((level - rough) ** 2)), scale**2 / 4))


def _release_products(
    dataset: Dataset, frame: Frame, mean: Floats, outcome: Floats, reach: float, rho: float
) -> tuple[Floats, float]:
    """The mean of (z - mean) r', and its noise.

    Clipping that product would mute a rare class, and pull the gradient away from 0 even where the pooled
    model is right. So a row's weight depends on its features alone: it is the largest at which no label
    could take the product out of the ball. A second release tells how far the weights damp the gradient.
    """
    model, rows, layout = frame.pooled[POOLED_MODEL.name], dataset.rows, frame.layout
    variance = max(float(np.sum(model["variances"])), 1e-9)
    radius = reach * clipping.radius(variance, rows, rho)
    products, damping = np.zeros(model["weights"].shape), np.zeros(2)
    for z, t in _points(dataset, frame):
        z = z - mean
        predicted = outcome + z @ model["weights"]
        if layout.label_bounds:
            longest, responsive = np.full(len(z), reach), np.abs(t - predicted)[:, 0] < reach
            residuals = np.clip(t - predicted, -reach, reach)
        else:
            longest, responsive = targets.farthest_corner(predicted), np.ones(len(z), dtype=bool)
            residuals = t + _origin(frame) - predicted
        squares = np.einsum("ij,ij->i", z, z)
        weight = radius / np.maximum(np.sqrt(squares) * longest, radius)
        products += z.T @ (residuals * weight[:, None])
        leverage = np.minimum(squares / (2 * variance), 1)
        damping += leverage @ (weight * responsive), leverage.sum()
    products, deviation = noise.add_noise(products, 2 * radius, rho * (1 - _OF_DAMPING), rows)
    damping, doubt = noise.add_noise(damping, math.sqrt(2), rho * _OF_DAMPING, rows)
    # Rows of a typical damping, as many as the noise is worth, steady the ratio.
    kept, whole = np.maximum(damping, 0) + 4 * doubt * np.array([2 / 3, 1])
    divisor = rows * min(max(kept / whole, _LEAST_DAMPING), 1)
    return products / divisor, deviation / divisor
