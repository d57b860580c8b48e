"""What the releases say of each site's true linear model, as draws from the posterior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinscore.advice.forecast.constants import Prior
from kinscore.advice.forecast.observations import Observations
from kinscore.advice.forecast.random_effects import Model, fit
from kinscore.advice.forecast.signals import Signals
from kinscore.arrays import Floats
from kinscore.estimate.regression import Regression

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
    signals: Signals


def infer(releases: Sequence[Regression], prior: Prior) -> Posterior:
    observed = Observations(releases)
    fitted = fit(observed, prior)
    truths, samples = _draw(fitted.model, fitted.floors, observed.noise(fitted.slopes))
    penalty = float(np.median(fitted.floors) / observed.outputs / np.mean(truths[:, 1:] ** 2))
    return Posterior(observed, truths, samples, fitted.floors, penalty, Signals(fitted.model))


def _draw(model: Model, floors: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Matheron's rule: draw everything from the prior, then correct each draw by what it fails to predict.

    The draws only describe noise that was drawn before, and protect nothing. So their seed is fixed.
    """
    observed = model.observed
    half = max(_DRAWS // observed.outputs, _FEWEST_DRAWS) // 2
    shape = (observed.width + 1, half * observed.outputs)
    normals = np.random.default_rng(0).standard_normal((4 * observed.sites, *shape))
    normals = np.concatenate([normals, -normals], axis=-1)
    of_clusters, of_sites, of_sampling, of_noise = np.split(normals, 4)
    drawn = np.sqrt(model.sizes)[:, None] * of_clusters[model.clusters]
    drawn += model.departures.draws(model.variances, of_sites)
    cleaned = np.tile(observed.seen, 2 * half) - np.sqrt(noise)[..., None] * of_noise
    missed = cleaned - observed.views @ drawn - observed.sampling_errors(floors, of_sampling)
    common, left = model.explain(missed, model.doubt(model.sizes))
    truths, samples = drawn + model.coefficients(common, left), cleaned - noise[..., None] * left
    axes = (observed.sites, observed.width + 1, 2 * half, observed.outputs)
    return truths.reshape(axes), samples.reshape(axes)
