"""From a site's noised class statistics to its class Gaussians in the label space.

Each estimate is drawn towards the one above it, as far as its count and its noise require: a class towards
its site, and the site towards the pooled data, which the frame made a standard Gaussian.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kinscore.arrays import Floats
from kinscore.metric.gaussians import Gaussians
from kinscore.metric.symmetric import bounded, packed_size, unpack

RIDGE = 0.05
_PRIOR_ROWS = 10
"""A covariance from this many rows weighs as much as the one above it."""
_LONG_TAILS = 1.2
"""How much more a covariance of real rows varies between samples than one of Gaussian rows."""


@dataclass(frozen=True, eq=False)
class ClassStatistics:
    """Unshrunk estimates, in the coordinates in which the noise is the same in every direction.

    The arrays of estimates may carry a leading axis of simulated replicates.
    """

    counts: Floats
    means: Floats
    covariances: Floats
    axes: Floats
    """The symmetric matrix that takes these coordinates to the label space."""
    count_noise: float
    sum_noise: float
    scatter_noise: float
    """Standard deviations on a class's sums. An estimate's is that over the class's count."""

    @property
    def sizes(self) -> Floats:
        return divisors(self.counts, self.count_noise)

    @property
    def mix(self) -> Floats:
        """Each class's share of the rows, from the noised counts."""
        counts = np.maximum(self.counts, 0)
        return counts / counts.sum() if counts.any() else np.full(len(counts), 1 / len(counts))

    def noise_energy(self, sizes: Floats) -> tuple[Floats, Floats]:
        """The expected squared norm of the noise on the mean, and on the covariance, of classes so large."""
        k = len(self.axes)
        on_scatter = packed_size(k) * self.scatter_noise**2 + k * self.count_noise**2
        return k * (self.sum_noise / sizes) ** 2, on_scatter / sizes**2

    def sampling_energy(self, sizes: Floats) -> tuple[Floats, Floats]:
        """The same for the sampling error, with a class's own covariance as the unit."""
        k = len(self.axes)
        return k / sizes, 2 * _LONG_TAILS * packed_size(k) / sizes

    def gaussians(self) -> Gaussians:
        k = len(self.axes)
        if not k:
            return Gaussians(self.means, self.covariances)
        rows = np.maximum(self.counts.sum(axis=-1, keepdims=True), 1)
        counts = np.clip(self.counts, 0, rows)
        pooled = bounded(self.axes, 0, power=-2)
        on_means, on_covariances = self.noise_energy(self.sizes)
        # A class speaks for its site in proportion to its precision, which without noise is its count.
        weights = (counts + 1e-9) / (1 + on_covariances / self.sampling_energy(self.sizes)[1].clip(1e-300))
        weights /= weights.sum(axis=-1, keepdims=True)

        means = _shrink(
            self.means,
            on_means,
            weights,
            np.zeros(k),
            (2 * np.trace(pooled), 2 * np.trace(pooled)),
            (np.ones_like(rows), counts / (counts + 1)),
        )
        covariances = _shrink(
            self.covariances.reshape(*self.counts.shape, k * k),
            on_covariances,
            weights,
            pooled.ravel(),
            (np.sum(pooled**2), 0.2 * packed_size(k)),
            (rows / (rows + _PRIOR_ROWS), counts / (counts + _PRIOR_ROWS)),
        ).reshape(self.covariances.shape)
        # A variance is never taken to be below the standard deviation of its noise.
        least = min(self.scatter_noise / max(float(np.mean(rows)), 1), 0.5)
        covariances = self.axes @ bounded(covariances, least) @ self.axes
        return Gaussians(means @ self.axes, covariances + RIDGE * np.eye(k))

    def simulated(self, truth: Gaussians, counts: Floats, draws: Floats) -> Self:
        """What this site's release would give for classes of these sizes, drawn from `truth`.

        `draws` are standard normals of shape (replicates, classes, `draws_needed`). They only describe the
        noise, after it was drawn, and protect nothing.
        """
        k, size = len(self.axes), packed_size(len(self.axes))
        on_count, on_mean, of_mean, on_scatter, of_scatter = np.split(
            draws, np.cumsum([1, k, k, size]), axis=-1
        )
        inverse = np.linalg.inv(self.axes)
        root = inverse @ bounded(truth.covariances - RIDGE * np.eye(k), 0, power=0.5)
        # `count_noise` is what is left once the counts add up, so the draws themselves are larger.
        drawn_noise = self.count_noise * math.sqrt(len(counts) / max(len(counts) - 1, 1))
        noised_counts = summing_to(counts.sum(), counts + drawn_noise * on_count[..., 0])
        sizes = divisors(noised_counts, self.count_noise)[..., None]
        sampled = np.maximum(counts, 1)[:, None]
        means = truth.means @ inverse + (root @ of_mean[..., None])[..., 0] / np.sqrt(sampled)
        covariances = root @ (np.eye(k) + unpack(of_scatter * np.sqrt(2 * _LONG_TAILS / sampled))) @ root.mT
        covariances += unpack(on_scatter * self.scatter_noise / sizes)
        covariances -= (on_count * self.count_noise / sizes)[..., None] * np.eye(k)
        means += on_mean * self.sum_noise / sizes
        return replace(self, counts=noised_counts, means=means, covariances=covariances)

    @property
    def draws_needed(self) -> int:
        return 1 + 2 * (len(self.axes) + packed_size(len(self.axes)))


def summing_to(rows: float, counts: Floats) -> Floats:
    """The nearest counts that add up to the site's rows, which are public."""
    summed: Floats = counts + (rows - counts.sum(axis=-1, keepdims=True)) / counts.shape[-1]
    return summed


def divisors(counts: Floats, count_noise: float) -> Floats:
    """Noised counts that add up to the rows, made safe to divide by."""
    sizes: Floats = np.minimum(np.maximum(counts, count_noise), counts.sum(axis=-1, keepdims=True))
    return np.maximum(sizes, 1.0)


def trust(gaps: Floats, noise: Floats | float, most_signal: float) -> Floats:
    """James and Stein's weight: the share of each gap's squared norm that noise does not explain.

    A gap beyond `most_signal` is not plausible, so a wild draw of large noise earns no trust.
    """
    signal = np.clip(np.sum(gaps**2, axis=-1) - noise, 0, most_signal)
    weight: Floats = (signal + 1e-300) / (signal + noise + 1e-300)
    return weight[..., None]


def _kept(gaps: Floats, noise: Floats, most_signal: float) -> Floats:
    """The factor that leaves a gap its true length, on average.

    `trust` gives the nearest estimate, but one that is too short, and distances would come out too small.
    Its root does not. The second factor takes the gap to 0 once noise drowns every plausible signal.
    """
    return np.sqrt(trust(gaps, noise, most_signal) * (most_signal / (most_signal + noise))[..., None])


def _shrink(
    estimates: Floats,
    noise: Floats,
    weights: Floats,
    prior: Floats,
    most_signal: tuple[float, float],
    by_count: tuple[Floats, Floats],
) -> Floats:
    """Shrink each class's estimate in two levels. Each pair holds the site's figure, then the classes'."""
    site = np.sum(weights[..., None] * estimates, axis=-2, keepdims=True)
    site_noise = np.sum(weights**2 * noise, axis=-1, keepdims=True)
    gap_noise = np.maximum(site_noise + (1 - 2 * weights) * noise, 0)
    site_gap, gaps = site - prior, estimates - site
    shrunk: Floats = (
        prior
        + site_gap * _kept(site_gap, site_noise, most_signal[0]) * by_count[0][..., None]
        + gaps * _kept(gaps, gap_noise, most_signal[1]) * by_count[1][..., None]
    )
    return shrunk
