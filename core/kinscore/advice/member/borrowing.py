"""From the posterior of some sites' linear models to a model, and a prior, for another site."""

from dataclasses import dataclass

import numpy as np

from kinscore.advice.member.learner import Priors
from kinscore.advice.posterior import USUAL_SIGNAL, Posterior
from kinscore.arrays import Floats
from kinscore.estimate.regression import corners
from kinscore.symmetric import bounded

_STRETCHES = np.array([0.3, 0.5, 0.75, 1, 1.3, 1.8, 3])
_STRETCH_CHANCES = np.array([0.03, 0.08, 0.22, 0.4, 0.2, 0.05, 0.02])
"""Wider than between two linear models, as the step to a logistic one can miss the scale."""
_ALONE = 0.3
"""The odds that no cluster of peers says anything of a member."""
_TAILS = 3.0
"""A few columns usually matter far more than the rest. The less this is, the more the slopes may show it."""
_LEAST_UNEXPLAINED = 0.1
"""Of the classes' variance. Beyond it, a linear model cannot tell how steep the logistic one is."""
_RIDGES = 3.0 ** np.arange(-4, 7)
"""The variances of a member's slopes when it is alone, over the usual one."""
_SLACK = 0.03
"""The variance that the step from a linear to a logistic model adds to the intercept."""
_COLLINEAR = 0.02
"""A direction with less than this share of the usual variance is nearly collinear."""
_FLAT = 10.0


@dataclass(frozen=True, eq=False)
class Borrowed:
    """A cluster's model of scaled values, or of log odds, in some columns."""

    intercept: Floats
    slopes: Floats
    doubt: Floats
    """The covariance of the linear model's slopes."""
    factor: float
    """About how much steeper it is than the linear model."""


def model_of(posterior: Posterior, cluster: int, axes: Floats) -> Borrowed:
    """`axes` takes rows in the columns wanted to the directions of the releases.

    For classes it is Fisher's discriminant, whose slopes are the linear ones over the residual covariance.
    """
    seen, (named, doubt) = posterior.seen, _in_columns(posterior, cluster, axes)
    slopes = axes.T @ named
    level = posterior.outcome + posterior.levels.common[0, 0]
    if seen.continuous:
        return Borrowed(level - posterior.centre @ slopes, named, doubt, 1.0)
    points = corners(seen.outputs + 1)
    least = np.sqrt(posterior.levels.doubts[0, 0, 0]) / 2
    mix, pooled = (np.maximum(points @ each + 1 / len(points), least) for each in (level, posterior.outcome))
    mix, pooled = mix / mix.sum(), pooled / pooled.sum()
    centred = points - pooled @ points
    variance = centred.T * pooled @ centred
    variance *= min(seen.label_variance / np.trace(variance), 1)
    unroot = bounded(variance, 1e-6, power=-0.5)
    explained = unroot @ slopes.T @ seen.within @ slopes @ unroot
    # A rare class's scores are skewed, which a linear model takes for a steep slope.
    imbalance = 1 - np.trace(variance) / (1 - 1 / len(points))
    skew = imbalance * bounded(unroot @ explained @ unroot, 0, power=0.5)
    unexplained = np.eye(seen.outputs) - explained + skew
    steepness = unroot @ bounded(unexplained, _LEAST_UNEXPLAINED, power=-1) @ unroot
    class_means = centred @ unroot @ unroot @ slopes.T @ seen.within
    halfway = np.sum(class_means @ slopes @ steepness * centred, axis=1) / 2
    intercept = (np.log(mix) - halfway) @ points - posterior.centre @ slopes @ steepness
    return Borrowed(intercept, named @ steepness, doubt, float(np.median(np.linalg.eigvalsh(steepness))))


def _in_columns(posterior: Posterior, cluster: int, axes: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of the common slopes, where each column has a prior variance of its own."""
    effects = posterior.slopes
    information, told = effects.information[cluster], effects.told[cluster]
    variances = np.full(len(axes), effects.size)
    for _ in range(8):
        spread = variances[:, None] * axes
        gain = spread @ np.linalg.inv(np.eye(len(told)) + information @ axes.T @ spread)
        slopes, learnt = gain @ told, gain @ information
        doubt = variances - np.sum(learnt * spread, axis=1)
        before, variances = (
            variances,
            ((_TAILS - 1) * effects.size + np.mean(slopes**2, axis=1) + doubt) / _TAILS,
        )
    return slopes, np.diag(before) - learnt @ spread.T


def alone(x: Floats, targets: Floats, *, continuous: bool) -> Priors:
    """Ridge penalties of every size. `x` is centred, and has a column of ones first."""
    variance = float(np.var(targets)) + 1e-9 if continuous else 4.0
    usual = USUAL_SIGNAL * variance / (float(np.sum(x[:, 1:] ** 2)) / len(x) + 1e-9)
    variances = np.outer(usual * _RIDGES, np.ones(x.shape[1]))
    variances[:, 0] = _FLAT * variance
    means = np.zeros((len(_RIDGES), len(_STRETCHES), x.shape[1], targets.shape[1]))
    means[:, :, 0] = targets.mean(axis=0) * continuous
    chances = np.outer(1 / (1 + np.log(_RIDGES) ** 2 / 4) ** 2, _STRETCH_CHANCES)
    return Priors(means, variances[..., None] * np.eye(x.shape[1]), _ALONE * chances / chances.sum())


def priors_from(posterior: Posterior, axes: Floats, z: Floats) -> Priors:
    """One for each cluster, and each shape and size of departure. The intercept is at the mean of `z`."""
    effects, levels, width = posterior.slopes, posterior.levels, len(axes)
    # Where columns are nearly collinear, noise hides how the peers split a slope between them. So in the
    # second shape, a departure is larger along the directions in which the member's rows hardly vary.
    scatter = np.atleast_2d(np.cov(z.T, bias=True))
    loose = np.linalg.inv(width * scatter / (np.trace(scatter) + 1e-9) + _COLLINEAR * np.eye(width))
    likely = effects.newcomer > 1e-3
    sizes = effects.variances.mean(axis=0)[likely, None, None]
    departures = np.concatenate([sizes * np.eye(width), sizes * (np.eye(width) + loose)])
    chances = np.outer(np.tile(effects.newcomer[likely], 2) / 2, _STRETCH_CHANCES)
    level = 2 * np.exp(levels.newcomer @ np.log(levels.variances).mean(axis=0)) + levels.doubts[0, 0, 0]
    found = []
    for cluster, sites in enumerate(np.bincount(effects.clusters)):
        model = model_of(posterior, cluster, axes)
        means = np.zeros((*chances.shape, width + 1, posterior.seen.outputs))
        means[:, :, 0] = model.intercept + z.mean(axis=0) @ model.slopes
        means[:, :, 1:] = _STRETCHES[:, None, None] * model.slopes
        covariances = np.pad(model.doubt + departures, ((0, 0), (1, 0), (1, 0)))
        covariances[:, 0, 0] = level + _SLACK / model.factor**2
        found.append(Priors(means, model.factor**2 * covariances, chances * sites / posterior.seen.sites))
    return sum(found[1:], found[0])
