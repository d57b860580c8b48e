"""The ridge model that a set of sites would train, and how it does at a member, for each posterior draw.

A set is a row of booleans, one for each site. Sets and members are paired, and either may be a single one.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kinscore.advice.forecast.observations import JITTER
from kinscore.advice.forecast.posterior import Posterior
from kinscore.arrays import Floats, Ints
from kinscore.symmetric import inverses

Sets: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Trial:
    """Arrays have the axes (set or member, draw)."""

    of_slopes: Floats
    """The squared error that the model would have with the right intercept."""
    of_intercept: Floats
    """What its own intercept adds."""
    correlation: Floats
    """Of its prediction and the label. No recalibration changes that."""


class Fits:
    """Models have the axes (set, intercept and slopes, draw, output)."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, observed = posterior, posterior.observed
        sites, size = posterior.samples.shape[:2]
        rows, samples = observed.rows[:, None, None], posterior.samples.reshape(sites, size, -1)
        self._lifted = np.hstack([np.ones((sites, 1)), observed.means])
        self._gram_within = rows * np.pad(observed.covariances, ((0, 0), (1, 0), (1, 0)))
        self._cross_within = rows * np.pad(samples[:, 1:], ((0, 0), (1, 0), (0, 0)))
        self._gram = self._gram_within + rows * self._lifted[:, :, None] * self._lifted[:, None]
        self._cross = self._cross_within + rows * self._lifted[:, :, None] * samples[:, :1]
        self._ridge = np.diag(np.r_[JITTER, np.full(size - 1, posterior.penalty)])
        slopes = posterior.truths[:, 1:]
        self._true_cross = _times(observed.populations, slopes)
        self._label_variance = _inner(self._true_cross, slopes) + posterior.floors[:, None]

    def shared(self, sets: Sets) -> Floats:
        return self._solved(sets, self._gram, self._cross)

    def personalised(self, sets: Sets, members: Ints) -> Floats:
        """Each member's model where only the slopes are shared."""
        models = self._solved(sets, self._gram_within, self._cross_within)
        at_mean = _times(self._lifted[members, None, 1:], models[:, 1:])
        models[:, :1] = self._posterior.samples[members, :1] - at_mean
        return models

    def trial(self, models: Floats, members: Ints) -> Trial:
        posterior, slopes = self._posterior, models[:, 1:]
        offset = _times(self._lifted[members, None], models - posterior.truths[members])
        square = _inner(_times(posterior.observed.populations[members], slopes), slopes)
        product, variance = _inner(self._true_cross[members], slopes), self._label_variance[members]
        return Trial(
            np.maximum(variance - 2 * product + square, posterior.floors[members, None]),
            _inner(offset, offset),
            product / np.sqrt(np.maximum(square, 1e-200) * variance),
        )

    def _solved(self, sets: Sets, grams: Floats, crosses: Floats) -> Floats:
        chosen = sets.astype(np.float64)
        gram, cross = np.tensordot(chosen, grams, 1), np.tensordot(chosen, crosses, 1)
        models = inverses(gram + self._ridge) @ cross
        return models.reshape(len(sets), *self._posterior.samples.shape[1:])


def _times(matrices: Floats, models: Floats) -> Floats:
    product: Floats = matrices @ models.reshape(*models.shape[:2], -1)
    return product.reshape(*product.shape[:2], *models.shape[2:])


def _inner(first: Floats, second: Floats) -> Floats:
    inner: Floats = np.einsum("...idc,...idc->...d", first, second)
    return inner
