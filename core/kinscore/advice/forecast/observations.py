"""The sites' releases as linear views of their true coefficients: seen = view @ coefficients + error."""

from collections.abc import Sequence

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.regression import Regression
from kinscore.symmetric import bounded, diagonals

JITTER = 1e-9
_LEAST_WITHIN = 0.1
"""The share of a direction's pooled variance that is taken to lie within sites, at least."""
_COVARIANCE_ERROR, _FEW_DIRECTIONS = 0.5, 16
"""The relative error of the pooled covariance where it stands for a site's own. Few directions have less."""


class Observations:
    """The first axis of each array is the site. Coefficients have the axes (intercept and slopes, output)."""

    def __init__(self, releases: Sequence[Regression]) -> None:
        def stacked(name: str) -> Floats:
            return np.array([getattr(release, name) for release in releases], dtype=np.float64)

        self.rows, self.means, self.spreads = map(stacked, ("rows", "mean", "spread"))
        self.weights, self.gradients, self._variances = map(stacked, ("weights", "gradient", "variances"))
        self.sites, self.width, self.outputs = self.gradients.shape
        self._noise = np.repeat(stacked("gradient_noise")[:, None] ** 2, self.width + 1, axis=1)
        self._noise[:, 0] = stacked("outcome_noise") ** 2
        self.exact = self._noise[:, 1] == 0

        self._shared = within = self._within()
        self.covariances: Floats = np.where(self.exact[:, None, None], stacked("covariance"), within)
        """Of the rows that a site would train on."""
        own = (self.rows / (self.rows + self.width))[:, None, None]
        self.populations: Floats = own * self.covariances + (1 - own) * within
        """Of the rows that it would be tested on."""
        squares = np.sum((self.means[:, None] - self.means) ** 2, axis=-1)
        self.variance = max(float(np.trace(self.populations.mean(axis=0))), JITTER)
        """Of the rows within a site, summed over the directions."""
        self.apart: Floats = squares / self.variance
        """For two sites, the squared distance between their mean rows, over `variance`."""
        self.isolation: Floats = np.median(np.sort(self.apart, axis=1)[:, 1:], axis=1)
        """A site's median distance from the others."""
        crosses = self.gradients + self.covariances @ self.weights
        self.seen: Floats = np.concatenate([stacked("outcome")[:, None], crosses], axis=1)
        """The mean target and, below it, the covariance of rows and targets."""
        self.views = np.pad(self.covariances, ((0, 0), (1, 0), (1, 0)))
        self.views[:, 0, 0] = 1
        self._sampling = self.views / (self.outputs * self.rows[:, None, None])
        self.views[:, 0, 1:] = self.means

    def sampling_errors(self, floors: Floats, normals: Floats) -> Floats:
        """Draws of the error that sampling leaves in `seen`, given the residuals' variances."""
        roots = np.zeros_like(self.views)
        roots[:, 0, 0], roots[:, 1:, 1:] = 1, bounded(self._shared, 0, power=0.5)
        roots[self.exact, 1:, 1:] = bounded(self.covariances[self.exact], 0, power=0.5)
        errors: Floats = np.sqrt(floors / (self.outputs * self.rows))[:, None, None] * (roots @ normals)
        return errors

    def noise(self, slopes: Floats) -> Floats:
        """The variance of each entry's privacy noise, and of what the pooled covariance gets wrong."""
        strays = _COVARIANCE_ERROR**2 * ~self.exact * self.explained(slopes - self.weights)
        of_covariance = strays[:, None] * self._variances / (max(self.width, _FEW_DIRECTIONS) * self.outputs)
        noise: Floats = self._noise + JITTER * self.spreads[:, None]
        noise[:, 1:] += of_covariance
        return noise

    def errors(self, slopes: Floats, floors: Floats) -> Floats:
        """The covariance of all error in `seen`."""
        covariance: Floats = self._sampling * floors[:, None, None]
        diagonals(covariance)[:] += self.noise(slopes)
        return covariance

    def floors(self, slopes: Floats, freedom: Floats | float = 0.0) -> Floats:
        """Each site's error under these slopes, which took `freedom` degrees of freedom to fit."""
        steps = slopes - self.weights
        explained = self.explained(steps)
        on_own_rows = self.spreads - 2 * np.sum(steps * self.gradients, axis=(1, 2)) + explained
        known = np.maximum(on_own_rows / np.maximum(1 - freedom / self.rows, 0.2), self.spreads * 1e-3)
        # A noised spread, less a guess at what the steps explain, is rough. So it is drawn to the others.
        guessed, doubt = self.spreads - explained, explained + 0.4 * self.spreads
        usual = np.median(known[self.exact] if self.exact.any() else np.maximum(guessed, self.spreads / 4))
        guessed = usual + (guessed - usual) * usual**2 / (usual**2 + doubt**2)
        floors: Floats = np.where(self.exact, known, np.maximum(guessed, usual / 4))
        return floors

    def label_variances(self) -> Floats:
        predicted = self.explained(self.weights) + 2 * np.sum(self.weights * self.gradients, axis=(1, 2))
        variances: Floats = np.maximum(
            self.spreads + predicted, self.spreads * np.where(self.exact, 1e-3, 0.5)
        )
        return variances

    def explained(self, slopes: Floats) -> Floats:
        variances: Floats = np.sum(slopes * (self.covariances @ slopes), axis=(1, 2))
        return variances

    def _within(self) -> Floats:
        """The pooled covariance, less what the differences between the sites' means add to it."""
        shares = self.rows / self.rows.sum()
        # The variances are the frame's, which every release repeats.
        gaps, deviations = self.means - shares @ self.means, np.sqrt(np.median(self._variances, axis=0))
        scales = np.outer(deviations, deviations)
        within: Floats = bounded(np.eye(self.width) - gaps.T * shares @ gaps / scales, _LEAST_WITHIN) * scales
        return within
