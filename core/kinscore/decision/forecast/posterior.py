"""What the releases say of each site's true linear model, under a random-effects prior.

A site's coefficients are the federation's, plus a shift of the intercept, a stretch of all slopes and a
change in any direction. Each site has its own variance for each of the three, estimated by MacKay's
updates. So noise is not read as difference, and an unlucky small sample is drawn towards the other sites.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats
from kinscore.decision.forecast.constants import Prior
from kinscore.decision.forecast.observations import JITTER, Observations
from kinscore.metric.symmetric import bounded
from kinscore.privacy.gradient import ForecastRelease

_UPDATES = 12
_FAR_APART = 30.0
"""The updates start at this multiple of the prior's variances: near 0 they would stay where they are."""
_FLAT = 10.0
"""A variance that is wide for a target."""
_USUAL_SIGNAL, _SIGNAL_WEIGHT = 0.2, 2.0
"""What the common slopes usually explain, over the residual variance, and this guess's degrees of freedom."""
_DRAWS, _FEWEST_DRAWS = 32, 8


@dataclass(frozen=True, eq=False)
class Posterior:
    """The first axis is the site. Draws have the axes (intercept and slopes, draw, output)."""

    observed: Observations
    truths: Floats
    """Draws of each site's true model."""
    samples: Floats
    """Draws of what `Observations.seen` would be without noise."""
    floors: Floats
    """The error that no linear model removes."""
    penalty: float
    """The ridge penalty that suits coefficients of this size."""
    signal_seen: Floats
    """For each member and partner: how strongly the partner's labels follow the member's model, in
    standard deviations of what labels dealt out at random would show."""
    signal_due: Floats
    """What that would be if the partner were like the member."""


class _Model:
    """The Gaussian model for given variances: `between` for each site's departure, `sizes` for the rest."""

    def __init__(self, observed: Observations, between: Floats, sizes: Floats, errors: Floats) -> None:
        self.observed, self.between, self.sizes = observed, between, sizes
        self.precisions = np.linalg.inv(observed.views @ between @ observed.views.mT + errors)
        self.gains = observed.views.mT @ self.precisions
        self.information = self.gains @ observed.views

    def doubt(self, sizes: Floats) -> Floats:
        """The posterior covariance of the common coefficients."""
        return np.asarray(np.linalg.inv(np.diag(1 / sizes) + self.information.sum(axis=0)), dtype=np.float64)

    def explain(self, seen: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        """The common coefficients, and what is left of `seen` over its variance."""
        common = self.doubt(sizes) @ (self.gains @ seen).sum(axis=0)
        return common, self.precisions @ (seen - self.observed.views @ common)

    def departures(self, left: Floats) -> Floats:
        departures: Floats = self.between @ (self.observed.views.mT @ left)
        return departures


def infer(releases: Sequence[ForecastRelease], prior: Prior) -> Posterior:
    observed = Observations(releases)
    model, slopes, floors = _fit(observed, prior)
    truths, samples = _draw(model, observed.sampling(floors), observed.noise(slopes))
    penalty = float(np.median(floors) / observed.outputs / np.mean(truths[:, 1:] ** 2))
    return Posterior(observed, truths, samples, floors, penalty, *_signals(model))


def _fit(observed: Observations, prior: Prior) -> tuple[_Model, Floats, Floats]:
    """The model at its estimated variances, with each site's slopes and error floor."""
    is_slope, outputs = np.r_[0.0, np.ones(observed.width)], observed.outputs
    variance = max(float(np.trace(observed.populations.mean(axis=0))), JITTER)
    slopes, floors = observed.weights, observed.spreads

    def usual() -> Floats:
        unit = float(np.median(floors)) / outputs
        return np.array([prior.shift * unit, prior.stretch, prior.change * unit / variance])

    variances = np.tile(_FAR_APART * usual(), (observed.sites, 1))
    size = float(np.median(floors)) / outputs / variance
    for _ in range(_UPDATES):
        stretched = np.pad(slopes.mean(axis=0), ((1, 0), (0, 0)))
        kinds = np.array([np.diag(1 - is_slope), stretched @ stretched.T / outputs, np.diag(is_slope)])
        sizes = np.where(is_slope, size, _FLAT)
        model = _Model(observed, np.tensordot(variances, kinds, 1), sizes, observed.errors(slopes, floors))
        common, left = model.explain(observed.seen, sizes)
        slopes = (common + model.departures(left))[:, 1:]

        # A flat prior here, or all sites would seem to depart from common slopes that were shrunk.
        flat = np.where(is_slope, 1e3 * size, _FLAT)
        scores = observed.views.mT @ model.explain(observed.seen, flat)[1]
        unshared = model.information - model.information @ model.doubt(flat) @ model.information
        energy = variances**2 * np.tensordot(scores @ scores.mT, kinds, ((1, 2), (1, 2)))
        freedom = outputs * variances * np.maximum(np.tensordot(unshared, kinds, ((1, 2), (1, 2))), 0)
        floors = observed.floors(slopes, freedom.sum(axis=1) / outputs)
        shared = _updated(energy.sum(axis=0), freedom.sum(axis=0), usual(), prior.federation_weight)
        variances = _updated(energy, freedom, shared, prior.site_weight)
        variances[:, 1] = np.minimum(variances[:, 1], 1)

        learnt = outputs * float(np.sum(1 - np.diag(model.doubt(sizes))[1:] / size))
        guess = _USUAL_SIGNAL * np.median(floors) / outputs / variance
        size = float((np.sum(common[1:] ** 2) + _SIGNAL_WEIGHT * guess) / (max(learnt, 0) + _SIGNAL_WEIGHT))
    return model, slopes, floors


def _updated(energy: Floats, freedom: Floats, prior: Floats, weight: float) -> Floats:
    return (energy + weight * prior) / (freedom + weight)


def _draw(model: _Model, sampling: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Matheron's rule: draw everything from the prior, then correct each draw by what it fails to predict.

    The draws only describe noise that was drawn before, and protect nothing. So their seed is fixed.
    """
    observed = model.observed
    half = max(_DRAWS // observed.outputs, _FEWEST_DRAWS) // 2
    shape = (observed.width + 1, half * observed.outputs)
    normals = np.random.default_rng(0).standard_normal((3 * observed.sites + 1, *shape))
    normals = np.concatenate([normals, -normals], axis=-1)
    of_sites, of_sampling, of_noise = np.split(normals[1:], 3)
    drawn = np.sqrt(model.sizes)[:, None] * normals[0] + bounded(model.between, 0, power=0.5) @ of_sites
    cleaned = np.tile(observed.seen, 2 * half) - np.sqrt(noise)[..., None] * of_noise
    missed = cleaned - observed.views @ drawn - bounded(sampling, 0, power=0.5) @ of_sampling
    common, left = model.explain(missed, model.sizes)
    truths, samples = drawn + common + model.departures(left), cleaned - noise[..., None] * left
    axes = (observed.sites, observed.width + 1, 2 * half, observed.outputs)
    return truths.reshape(axes), samples.reshape(axes)


def _signals(model: _Model) -> tuple[Floats, Floats]:
    """A matched filter on each partner's release. The member's model is fitted without that partner."""
    observed = model.observed
    told = model.gains @ observed.seen
    others = np.diag(1 / model.sizes) + model.information.sum(axis=0) - model.information
    commons = np.linalg.solve(others, told.sum(axis=0) - told)
    at_random = observed.errors(np.zeros_like(observed.weights), observed.label_variances())[:, 1:, 1:]
    gains = observed.covariances @ np.linalg.inv(at_random)
    matched, information = gains @ observed.seen[:, 1:], gains @ observed.covariances
    seen, due = np.zeros((2, observed.sites, observed.sites))
    for member, between in enumerate(model.between):
        slopes = (commons + between @ (told[member] - model.information[member] @ commons))[:, 1:]
        due[member] = np.sqrt(np.maximum(np.sum(slopes * (information @ slopes), axis=(1, 2)), 1e-300))
        seen[member] = np.sum(slopes * matched, axis=(1, 2)) / due[member]
    return seen, due
