"""A site's last queries: how its labels depart from the pooled model.

The nearer that model is, the smaller the residuals that noise must cover, and the less it matters that the
site's covariance is known only roughly.
"""

import math
from dataclasses import replace

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.classes import ClassStatistics
from kinscore.estimate.damping import kept_shares
from kinscore.estimate.frame import Frame
from kinscore.estimate.moments import class_contrasts
from kinscore.estimate.pooling import class_values, size_of
from kinscore.estimate.regression import LEAST_SPREAD, Regression
from kinscore.estimate.shrinkage import gain
from kinscore.estimate.site import Estimate
from kinscore.privacy import noise, sums
from kinscore.privacy.queries import GRADIENT, RESIDUAL_MEAN, RESIDUAL_SIZE
from kinscore.privacy.scaling import corners, projected
from kinscore.rows import Rows
from kinscore.study.measuring import Measuring

_GRADIENT_REACH = 0.5
"""The squared radius of the ball before its margin, as a share of a typical row's squared length."""
_RESIDUALS = (0.01, 4.0)
"""The least and the most size of a continuous label's residual, in pooled standard deviations."""
_MEAN_REACH, _RESIDUAL_REACH = 2.0, 0.8
"""Where residuals are cut off for their mean and for the gradient, in their standard deviations."""


def measure_regression(step: Measuring, frame: Frame, site: Estimate, classes: ClassStatistics) -> Regression:
    assert frame.model
    axes, weights = projected(frame.axes.T, frame.layout).T, frame.model.weights
    covariance = axes.T @ site.covariance @ axes
    known = Regression(
        round(step.rows),
        frame.model.variances,
        weights,
        site.mean @ axes,
        (covariance + covariance.T) / 2,
        outcome=np.zeros(weights.shape[1]),
        gradient=np.zeros_like(weights),
        spread=1.0,
        mean_noise=math.sqrt(np.mean(site.marginals.doubt @ frame.axes**2)),
        blur=noise.deviation(2 * math.sqrt(weights.size), step.budget.rho(GRADIENT)) / step.rows,
    )
    if frame.layout.label_bounds:
        return _of_values(step, frame, known, classes)
    return _with_scatter(_of_classes(step, frame, known, classes), site, axes)


def _of_values(step: Measuring, frame: Frame, known: Regression, classes: ClassStatistics) -> Regression:
    """The class mix places the residuals roughly. Their size then sets the reach for their mean."""
    assert frame.population
    outcome = np.array([classes.mix @ class_values(frame.population.mix)])

    def residuals(batch: Rows) -> Floats:
        return frame.targets(batch) - outcome - _rows(batch, frame, known) @ known.weights

    size = size_of(
        step.measure(RESIDUAL_SIZE, sums.log_sizes(residuals, *_RESIDUALS)), step.rows, *_RESIDUALS
    )
    reach = size * (_MEAN_REACH + step.margin(RESIDUAL_MEAN) / 2)
    seen = step.measure(RESIDUAL_MEAN, sums.interval(residuals, reach))
    shift = np.clip(seen.sums / step.rows, -reach, reach)
    spread = max(size**2 - float(shift[0]) ** 2, size**2 / 4)
    known = replace(known, outcome=outcome + shift, outcome_noise=seen.noise / step.rows, spread=spread)

    reach = _RESIDUAL_REACH + step.margin(GRADIENT) / 2
    longest = reach * math.sqrt(spread)

    def parts(batch: Rows) -> tuple[Floats, Floats, Floats]:
        z = _rows(batch, frame, known)
        errors = frame.targets(batch) - known.outcome - z @ known.weights
        return z, np.clip(errors, -longest, longest), np.full(len(z), longest)

    return _with_gradient(step, known, parts, longest, math.erf(reach / math.sqrt(2)))


def _of_classes(step: Measuring, frame: Frame, known: Regression, classes: ClassStatistics) -> Regression:
    count, points = len(classes.counts), corners(len(classes.counts))
    outcome, of_counts = (
        classes.mix @ points,
        classes.count_noise / step.rows * math.sqrt(count / (count - 1)),
    )
    of_mean = known.mean_noise * float(np.linalg.norm(known.weights)) / math.sqrt(len(outcome))
    known = replace(known, outcome=outcome, outcome_noise=math.hypot(of_counts, of_mean))

    def parts(batch: Rows) -> tuple[Floats, Floats, Floats]:
        z = _rows(batch, frame, known)
        predicted = outcome + z @ known.weights
        return z, points[batch.y] - predicted, sums.farthest_corner(predicted)

    # A typical prediction lies 0.8 standard deviations from the mean one.
    typical = 0.8 * math.sqrt(_explained(known) * count) / (count - 1) * np.vstack([points, -points])
    return _with_gradient(step, known, parts, float(sums.farthest_corner(outcome + typical).mean()), 1.0)


def _with_gradient(
    step: Measuring, known: Regression, parts: sums.Residuals, longest: float, uncut: float
) -> Regression:
    """`longest` is a typical row's bound on its residual, and `uncut` the share of residuals within it."""
    variance = float(np.trace(known.covariance)) + 1e-9
    radius = step.radius(GRADIENT, _GRADIENT_REACH * variance)
    seen = step.measure(GRADIENT, sums.gradient(parts, known.weights.size, radius * longest))
    divisor = step.rows * uncut * kept_shares(variance, radius)[1]
    return replace(
        known, gradient=seen.sums.reshape(known.weights.shape) / divisor, gradient_noise=seen.noise / divisor
    )


def _with_scatter(known: Regression, site: Estimate, axes: Floats) -> Regression:
    """Round 2 measured the same gradient, as the class sums less the scatter times the model."""
    moments, weights, count = site.moments, known.weights, len(known.outcome) + 1
    cross = (corners(count).T @ class_contrasts(count) @ moments.contrasts @ axes).T
    other = cross - axes.T @ moments.covariance @ axes @ weights
    doubt = moments.contrast_noise.mean() + moments.covariance_noise * np.sum(weights**2) / (count - 1)
    doubt += moments.clipped**2 / 2 * np.mean((known.covariance @ weights) ** 2)
    weight = float(gain(known.gradient_noise**2, doubt))
    gradient = known.gradient + weight * (other - known.gradient)
    # Noise must not make a site seem to have one class only, and so no error.
    total = max(1 - 1 / count - float(known.outcome @ known.outcome), min(2 * known.outcome_noise, 1 / 2))
    explained = np.clip(_explained(known) + 2 * np.sum(weights * gradient), -total, total * 3 / 4)
    return replace(
        known,
        gradient=gradient,
        gradient_noise=known.gradient_noise * math.sqrt(1 - weight),
        spread=max(total - float(explained), LEAST_SPREAD),
    )


def _rows(batch: Rows, frame: Frame, known: Regression) -> Floats:
    return frame.winsorise(batch.x) @ frame.axes - known.mean


def _explained(known: Regression) -> float:
    return max(float(np.sum(known.weights * (known.covariance @ known.weights))), 0.0)
