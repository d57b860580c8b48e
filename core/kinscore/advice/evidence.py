"""The sites' releases, stacked: all that the advice knows of them, each figure with its noise.

The first axis of each array is the site. Slopes have the axes (direction, output).
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats
from kinscore.estimate.regression import Regression, corners

TINY = 1e-9
_DROWNED = 0.3
"""Above this noise on a correlation a release is not read: its clipping bounds are noise too."""
_COVARIANCE_ERROR = 0.5
"""The relative error of a noised site's covariance."""
_MOST_WIDER = 1.5
"""The factor by which a noised site's rows are believed to vary more than an exact site's."""
_UNSEEN_ROWS = 3
"""What is rare at a site may be missing from its rows. The others' count for this many of its own."""
_ROUGH = 0.025
"""At this noise on a mean, a site's noised variance counts as much as what the other sites say."""
_USUALLY_APART = 0.02
"""The variance of the sites' means along a direction, at least."""
_PENALTIES = np.geomspace(1e-3, 1e4, 22)


class Evidence:
    def __init__(self, releases: Sequence[Regression], *, continuous: bool) -> None:
        def stacked(name: str) -> Floats:
            return np.array([getattr(release, name) for release in releases], dtype=np.float64)

        self.continuous, self.rows, self.outcomes = continuous, stacked("rows"), stacked("outcome")
        weights, gradients, spreads, blurs = map(stacked, ("weights", "gradient", "spread", "blur"))
        self.sites, self.width, self.outputs = gradients.shape
        self.exact, self.drowned = blurs == 0, blurs > _DROWNED
        unread = np.where(self.drowned, 1 / TINY, 1)
        self._trust = 1 / (1 + (blurs / _DROWNED) ** 4) / unread
        self.outcome_noise: Floats = unread * stacked("outcome_noise") ** 2
        self.means = _drawn_together(stacked("mean"), unread * stacked("mean_noise") ** 2)
        squares = np.sum(self.means**2, axis=1)

        own = self._rescaled(stacked("covariance"))
        self.within: Floats = np.average(own, axis=0, weights=self.rows * self._trust) + TINY * np.eye(
            self.width
        )
        """The covariance of the rows within a site."""
        self.variance = float(np.trace(self.within))
        self.covariances: Floats = self.within + self._trust[:, None, None] * (own - self.within)
        """Of the rows that a site would train on."""
        kept = (self.rows / (self.rows + _UNSEEN_ROWS))[:, None, None]
        self.populations: Floats = self.within + kept * (self.covariances - self.within)
        """Of the rows that it would be tested on."""
        self.apart: Floats = (squares[:, None] + squares - 2 * self.means @ self.means.T) / self.variance
        """For two sites, the squared distance between their mean rows, over `variance`."""
        self.crosses: Floats = gradients + self.covariances @ weights
        """The covariance of a site's rows and its targets."""

        noise = unread[:, None, None] * stacked("gradient_covariance")
        missed = self._missed(gradients, noise, spreads)
        variances = self._label_variances(spreads, np.sum(weights * (gradients + self.crosses), axis=(1, 2)))
        floors, self.penalties = np.zeros((2, self.sites))
        """The ridge penalty that an exact site would pick alone."""
        floors[self.exact], self.penalties[self.exact] = self._cross_validated(variances[self.exact])
        floors = np.where(
            self.exact, np.maximum(floors, 1e-6 * variances), np.minimum(spreads - missed, variances)
        )
        kept = self._trust / (1 + blurs**2 / (self.width * self.outputs * _ROUGH**2))
        self.label_variances = self._steadied(variances, kept if continuous else self._trust)
        self.floors = np.minimum(self._steadied(floors, kept), self.label_variances)
        """The variance of a site's targets, and the error that no linear model removes."""
        self.label_variance = float(np.average(self.label_variances, weights=self.rows))
        self.sampling: Floats = self.floors / (self.outputs * self.rows)
        """The variance that sampling leaves on a site's mean target, for one output."""
        strays = _COVARIANCE_ERROR**2 * ~self.exact * missed / (self.width * self.outputs)
        self.noise: Floats = noise + strays[:, None, None] * self.within
        """The covariance of the error in `crosses`, from noise and from the rows' unknown covariance."""

    @property
    def isolation(self) -> Floats:
        """A site's median of `apart`."""
        if self.sites == 1:
            return np.full(1, np.inf)
        isolation: Floats = np.median(np.sort(self.apart, axis=1)[:, 1:], axis=1)
        return isolation

    @cached_property
    def scales(self) -> Floats:
        """Sites that share one logistic model have linear slopes in proportion to their labels' variances."""
        if self.continuous:
            return np.ones(self.sites)
        kept = 1 / (1 + (self.outcome_noise + self.sampling) / (self.label_variance / 4) ** 2)
        scales: Floats = np.maximum(1 + kept * (self.label_variances / self.label_variance - 1), 0.1)
        return scales

    @property
    def eventless(self) -> bool:
        """Whether the study found no events. Releases that are all noise do not show even that."""
        return not self.drowned.all() and bool(self.lack_events(~self.drowned[None])[0])

    def lack_events(self, sets: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """For each set of sites, whether its rows could all have the same outcome."""
        weights = sets * self.rows / (sets @ self.rows)[:, None]
        outcome, noise = weights @ self.outcomes, np.sqrt(weights**2 @ self.outcome_noise)
        if self.continuous:
            spread = weights @ (self.label_variances + self.outcomes[:, 0] ** 2) - outcome[:, 0] ** 2
            return np.asarray(spread <= 100 * TINY)
        classes = self.outputs + 1
        others = 1 - np.max(outcome @ corners(classes).T + 1 / classes, axis=1)
        return np.asarray(others <= 3 * noise * np.sqrt(1 - 1 / classes) + TINY)

    def _rescaled(self, covariances: Floats) -> Floats:
        """A small rho overstates the columns' spread. Beside an exact site, that shows and can be undone."""
        if not self.exact.any():
            return covariances
        sizes = np.trace(covariances, axis1=1, axis2=2) + TINY
        most = np.where(self.exact, np.inf, _MOST_WIDER * sizes[self.exact].max())
        rescaled: Floats = covariances * np.minimum(most / sizes, 1)[:, None, None]
        return rescaled

    def _missed(self, gradients: Floats, noise: Floats, spreads: Floats) -> Floats:
        """The error that a site's own slopes would take from the pooled model's, less what chance adds."""
        chance = self.outputs * noise + (spreads / self.rows)[:, None, None] * self.within
        damped = self.within + 4 * chance / spreads[:, None, None]
        seen = np.trace(np.linalg.solve(damped, gradients @ gradients.mT - chance), axis1=1, axis2=2)
        missed: Floats = np.clip(seen, 0, 0.75 * spreads)
        return missed

    def _label_variances(self, spreads: Floats, explained: Floats) -> Floats:
        """From the pooled model's error, and what that model explains."""
        if self.continuous:
            noised = np.clip(spreads + explained, spreads / 4, spreads * (1 + 30 * self._trust))
        else:
            # Noise must not make a site seem to have one class only, and so no error.
            most = self.outputs / (self.outputs + 1)
            noised = np.maximum(
                most - np.sum(self.outcomes**2, axis=1), np.minimum(self.outcome_noise**0.5, most)
            )
        return np.maximum(np.where(self.exact, spreads + explained, noised), TINY)

    def _steadied(self, variances: Floats, kept: Floats) -> Floats:
        """The noisier a site is, the more the others say of its variance."""
        logs = np.log(variances)
        typical = np.average(logs, weights=self.rows * kept)
        steadied: Floats = np.exp(typical + kept * (logs - typical))
        return steadied

    def _cross_validated(self, variances: Floats) -> tuple[Floats, Floats]:
        """Each exact site's residual variance and ridge penalty, by generalised cross-validation."""
        values, vectors = np.linalg.eigh(self.covariances[self.exact])
        values, rows = np.maximum(values, TINY)[:, None], self.rows[self.exact, None]
        kept = values / (values + (_PENALTIES / rows)[..., None])
        explained = np.sum((vectors.mT @ self.crosses[self.exact]) ** 2, axis=2)[:, None] / values
        errors = np.maximum(variances[:, None] - np.sum(explained * kept * (2 - kept), axis=2), 0)
        unused = np.maximum(1 - (1 + kept.sum(axis=2)) / rows, 1 / rows)
        best = np.arange(len(rows)), np.argmin((errors + TINY) / unused**2, axis=1)
        return (errors / unused)[best], _PENALTIES[best[1]]


def _drawn_together(means: Floats, noise: Floats) -> Floats:
    """The sites' mean rows, each drawn towards the others' as far as its noise leaves it in doubt."""
    weights = 1 / (noise + _USUALLY_APART)
    gaps = means - (centre := np.average(means, axis=0, weights=weights))
    between = max(np.average(np.mean(gaps**2, axis=1) - noise, weights=weights**2), _USUALLY_APART)
    drawn: Floats = centre + gaps * (between / (between + noise))[:, None]
    return drawn
