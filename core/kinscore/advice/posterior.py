"""What the releases say of each site's true linear model. The models and all advice follow from this."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinscore.advice.constants import Prior
from kinscore.advice.effects import Effects, Stretches, clustered, normals, times
from kinscore.advice.evidence import TINY, Evidence
from kinscore.arrays import Floats
from kinscore.estimate.regression import Regression
from kinscore.rows import Layout
from kinscore.symmetric import bounded, inverses

STRETCHES = Stretches(
    np.array([-1, 0, 0.5, 0.8, 1, 1.2, 1.6]), np.array([0.005, 0.005, 0.02, 0.08, 0.79, 0.08, 0.02])
)
"""Reversed labels give a stretch of -1, and labels dealt out at random one of 0."""
USUAL_SIGNAL = 0.15
"""The share of the label's variance that the common slopes usually explain."""
_CLUSTER_WIDTH = 0.1
"""The share of it by which the slopes of one cluster's sites may well differ."""
_FARTHEST = 0.3
"""A site whose rows lie further from the others' than this is not expected to differ more."""
_DRAWS, _FEWEST_DRAWS = 64, 16


@dataclass(frozen=True, eq=False)
class Draws:
    """The axes are (site, direction, draw, output). A level has one direction."""

    levels: Floats
    """The true mean target at the site's mean row."""
    slopes: Floats
    outcomes: Floats
    crosses: Floats
    """What `Evidence` would hold without noise."""


class Posterior:
    """Its sites are numbered in an order that neither their names nor their arrival decides."""

    def __init__(self, releases: Mapping[str, Regression], layout: Layout, prior: Prior) -> None:
        self.names = sorted(releases, key=lambda name: (-releases[name].rows, releases[name].spread, name))
        seen = Evidence([releases[name] for name in self.names], continuous=bool(layout.label_bounds))
        self.seen, unit = seen, seen.label_variance / seen.outputs

        self._sampling = seen.sampling[:, None, None] * seen.covariances
        self._precisions = inverses(
            self._sampling + seen.noise + TINY * seen.sampling[:, None, None] * np.eye(seen.width)
        )
        views = seen.scales[:, None, None] * seen.covariances
        gains = views @ self._precisions
        information, told, per_slope = gains @ views, gains @ seen.crosses, unit / seen.variance
        remote = 1 + prior.remoteness * np.minimum(seen.isolation, _FARTHEST)
        size = USUAL_SIGNAL * per_slope
        clusters = clustered(information, told, np.arange(seen.sites), _CLUSTER_WIDTH * per_slope, 2 * size)
        self.slopes = Effects(information, told, clusters, prior.slopes * per_slope * remote, size, STRETCHES)
        """Over `Evidence.scales`."""

        self.main = int(np.bincount(clusters).argmax())
        """The cluster with the most sites, and of equals the one with the largest site."""
        errors = (seen.sampling + seen.outcome_noise)[:, None, None]
        weights = 1 / (errors[:, 0, 0] + _FARTHEST * prior.remoteness * prior.level * unit)
        self.centre: Floats = np.average(seen.means, axis=0, weights=weights)
        self.outcome: Floats = np.average(seen.outcomes, axis=0, weights=weights)
        """The mean row and the mean target of a typical site."""
        gaps = seen.means - self.centre
        self._expected = self.outcome + np.einsum("sk,skq->sq", gaps, self.slopes.common[clusters])
        left = (seen.outcomes - self._expected)[:, None]
        self.levels = Effects(1 / errors, left / errors, 0 * clusters, prior.level * unit * remote, unit)
        """Of what the common slopes leave of each site's mean target."""

    @cached_property
    def odds_unrelated(self) -> Floats:
        """For a member and a peer, the log likelihood ratio of random or reversed labels to sound ones."""
        odds: Floats = self.slopes.odds_unrelated()[self.slopes.clusters]
        np.fill_diagonal(odds, -np.inf)
        return odds

    @cached_property
    def draws(self) -> Draws:
        """They only describe noise that was drawn before, and protect nothing. So their seed is fixed."""
        seen, rng = self.seen, np.random.default_rng(0)
        count = max(_DRAWS // seen.outputs // 2 * 2, _FEWEST_DRAWS)
        slopes = self.slopes.draws(count, rng) * seen.scales[:, None, None, None]
        levels = self.levels.draws(count, rng) + self._expected[:, None, None]

        def without_noise(found: Floats, due: Floats, sampling: Floats, precisions: Floats) -> Floats:
            kept = sampling @ precisions
            chance = times(bounded(sampling - kept @ sampling, 0, power=0.5), normals(rng, *due.shape))
            return due + times(kept, found[:, :, None] - due) + chance

        sampling, noise = seen.sampling[:, None, None], seen.outcome_noise[:, None, None]
        return Draws(
            levels,
            slopes,
            without_noise(seen.outcomes[:, None], levels, sampling, 1 / (noise + sampling)),
            without_noise(seen.crosses, times(seen.covariances, slopes), self._sampling, self._precisions),
        )
