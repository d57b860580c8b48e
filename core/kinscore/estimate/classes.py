"""From a site's noised class statistics to its class Gaussians in the label space.

Each estimate is drawn towards the one above it, as far as its count and its noise require: a class towards
its site, and the site towards the pooled data, which the frame made a standard Gaussian.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from kinscore.arrays import Floats
from kinscore.score.gaussians import Gaussians
from kinscore.symmetric import at_least, bounded, diagonals, packed_size, unpack

RIDGE = 0.05
_PRIOR_ROWS = 10
"""A covariance from this many rows weighs as much as the one above it."""
_LONG_TAILS = 1.2
"""How much more a covariance of real rows varies between samples than one of Gaussian rows."""

Deviation: TypeAlias = Any
"""A float, or in `ClassStatistics.stacked` an array that broadcasts against the counts."""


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
    count_noise: Deviation
    sum_noise: Deviation
    scatter_noise: Deviation
    """Standard deviations on a class's sums. An estimate's is that over the class's count."""

    @classmethod
    def stacked(cls, table: Sequence[Sequence[Self]]) -> Self:
        """All as one, to be simulated at once. The table's two axes come before that of replicates."""
        fields = (
            np.array([[vars(each)[name] for each in row] for row in table]) for name in vars(table[0][0])
        )
        counts, means, covariances, axes, *noises = (field[:, :, None] for field in fields)
        return cls(counts, means, covariances, axes, *(noise[..., None] for noise in noises))

    @property
    def dimensions(self) -> int:
        return int(self.axes.shape[-1])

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
        k = self.dimensions
        on_scatter = packed_size(k) * self.scatter_noise**2 + k * self.count_noise**2
        return k * (self.sum_noise / sizes) ** 2, on_scatter / sizes**2

    def sampling_energy(self, sizes: Floats) -> tuple[Floats, Floats]:
        """The same for the sampling error, with a class's own covariance as the unit."""
        k = self.dimensions
        return k / sizes, 2 * _LONG_TAILS * packed_size(k) / sizes

    def gaussians(self) -> Gaussians:
        k = self.dimensions
        if not k:
            return Gaussians(self.means, self.covariances)
        rows = np.maximum(self.counts.sum(axis=-1, keepdims=True), 1)
        counts = np.clip(self.counts, 0, rows)
        pooled, sizes = bounded(self.axes, 0, power=-2), self.sizes
        variance = np.trace(pooled, axis1=-2, axis2=-1)[..., None]
        pooled = pooled.reshape(*variance.shape, k * k)
        on_means, on_covariances = self.noise_energy(sizes)
        # A class speaks for its site in proportion to its precision, which without noise is its count.
        weights = (counts + 1e-9) / (1 + on_covariances / self.sampling_energy(sizes)[1].clip(1e-300))
        weights /= weights.sum(axis=-1, keepdims=True)

        means = _shrink(
            self.means,
            on_means,
            weights,
            np.zeros(k),
            (2 * variance, 2 * variance),
            (np.ones_like(rows), counts / (counts + 1)),
        )
        covariances = _shrink(
            self.covariances.reshape(*self.counts.shape, k * k),
            on_covariances,
            weights,
            pooled,
            (np.sum(pooled**2, axis=-1), 0.2 * packed_size(k)),
            (rows / (rows + _PRIOR_ROWS), counts / (counts + _PRIOR_ROWS)),
        ).reshape(self.covariances.shape)
        # A variance is never taken to be below the standard deviation of its noise.
        least, axes = np.minimum(self.scatter_noise / rows, 0.5), self.axes[..., None, :, :]
        covariances = axes @ at_least(covariances, least) @ axes
        return Gaussians(means @ self.axes, covariances + RIDGE * np.eye(k))

    def simulated(self, truth: Gaussians, counts: Floats, draws: Floats) -> Self:
        """What this site's release would give for classes of these sizes, drawn from `truth`.

        `draws` are standard normals of shape (replicates, classes, `draws_needed`). They only describe the
        noise, after it was drawn, and protect nothing.
        """
        k, size, classes = self.dimensions, packed_size(self.dimensions), counts.shape[-1]
        on_count, on_mean, of_mean, on_scatter, of_scatter = np.split(
            draws, np.cumsum([1, k, k, size]), axis=-1
        )
        inverse = np.linalg.inv(self.axes)
        root = inverse[..., None, :, :] @ bounded(truth.covariances - RIDGE * np.eye(k), 0, power=0.5)
        # `count_noise` is what is left once the counts add up, so the draws themselves are larger.
        drawn_noise = self.count_noise * math.sqrt(classes / max(classes - 1, 1))
        noised_counts = summing_to(
            counts.sum(axis=-1, keepdims=True), counts + drawn_noise * on_count[..., 0]
        )
        sizes = divisors(noised_counts, self.count_noise)
        sampled = np.maximum(counts, 1)[..., None]
        means = truth.means @ inverse + (root @ of_mean[..., None])[..., 0] / np.sqrt(sampled)
        covariances = root @ (np.eye(k) + unpack(of_scatter * np.sqrt(2 * _LONG_TAILS / sampled))) @ root.mT
        covariances += unpack(on_scatter * (self.scatter_noise / sizes)[..., None])
        diagonals(covariances)[:] -= on_count * (self.count_noise / sizes)[..., None]
        means += on_mean * (self.sum_noise / sizes)[..., None]
        return replace(self, counts=noised_counts, means=means, covariances=covariances)

    @property
    def draws_needed(self) -> int:
        return 1 + 2 * (self.dimensions + packed_size(self.dimensions))


def summing_to(rows: Floats | float, counts: Floats) -> Floats:
    """The nearest counts that add up to the site's rows, which are public."""
    summed: Floats = counts + (rows - counts.sum(axis=-1, keepdims=True)) / counts.shape[-1]
    return summed


def divisors(counts: Floats, count_noise: Deviation) -> Floats:
    """Noised counts that add up to the rows, made safe to divide by."""
    sizes: Floats = np.minimum(np.maximum(counts, count_noise), counts.sum(axis=-1, keepdims=True))
    return np.maximum(sizes, 1.0)


def trust(gaps: Floats, noise: Floats | float, most_signal: Floats | float) -> Floats:
    """James and Stein's weight: the share of each gap's squared norm that noise does not explain.

    A gap beyond `most_signal` is not plausible, so a wild draw of large noise earns no trust.
    """
    signal = np.clip(np.vecdot(gaps, gaps) - noise, 0, most_signal)
    weight: Floats = (signal + 1e-300) / (signal + noise + 1e-300)
    return weight[..., None]


def _kept(gaps: Floats, noise: Floats, most_signal: Floats | float) -> Floats:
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
    most_signal: tuple[Floats, Floats | float],
    by_count: tuple[Floats, Floats],
) -> Floats:
    """Shrink each class's estimate in two levels. Each pair holds the site's figure, then the classes'."""
    site = weights[..., None, :] @ estimates
    site_noise = np.sum(weights**2 * noise, axis=-1, keepdims=True)
    gap_noise = np.maximum(site_noise + (1 - 2 * weights) * noise, 0)
    site_gap, gaps = site - prior, estimates - site
    shrunk: Floats = (
        prior
        + site_gap * (_kept(site_gap, site_noise, most_signal[0]) * by_count[0][..., None])
        + gaps * (_kept(gaps, gap_noise, most_signal[1]) * by_count[1][..., None])
    )
    return shrunk
