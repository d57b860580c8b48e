"""A site's classes in the label space: the posterior of their statistics, and their Gaussians."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.damping import kept_shares
from kinscore.estimate.frame import Frame
from kinscore.estimate.moments import mix_of
from kinscore.estimate.shrinkage import shrunk
from kinscore.estimate.site import Estimate
from kinscore.privacy.clipping import clip
from kinscore.privacy.measurement import Measurement
from kinscore.privacy.scaling import projected
from kinscore.privacy.sums import CLASS_LIFT
from kinscore.symmetric import at_least, bounded, is_positive, pack, packed_size, unpack

RIDGE = 0.05
_PRIOR_ROWS = 10
"""A covariance from this many rows weighs as much as the one above it."""
LONG_TAILS = 1.2
"""How much more a covariance of real rows varies between samples than one of Gaussian rows."""
_MEANS, _COVARIANCES = (0.002, 0.003), (0.005, 0.003)
"""The typical squared error of the earlier estimate in one entry: common to all classes, and in each."""


@dataclass(frozen=True, eq=False)
class ClassPrior:
    """What the rounds tell of the classes. `axes` whitens it, so that one ball suits every direction."""

    means: Floats
    covariance: Floats
    axes: Floats
    """The symmetric matrix that takes these coordinates to the label space."""

    @classmethod
    def of(cls, frame: Frame, site: Estimate) -> Self:
        basis = projected(frame.basis.T, frame.layout).T
        within = basis.T @ site.within @ basis
        least = min(RIDGE + math.sqrt(site.moments.covariance_noise), 1.0)
        axes = bounded(within, least, power=0.5)
        inverse = np.linalg.inv(axes)
        return cls((site.mean + site.offsets) @ basis @ inverse, inverse @ within @ inverse, axes)


@dataclass(frozen=True, eq=False)
class ClassStatistics:
    """Each class's count, and the posterior of its rows' mean and covariance, in a prior's coordinates."""

    counts: Floats
    means: Floats
    covariances: Floats
    axes: Floats
    doubts: Floats
    """For each class, the posterior standard deviation of an entry of its mean, and of its covariance."""
    count_noise: float = 0.0
    scatter_noise: float = 0.0
    """Standard deviations, on a class's count and on its sum of squares."""

    @property
    def dimensions(self) -> int:
        return int(self.axes.shape[-1])

    @property
    def mix(self) -> Floats:
        return mix_of(self.counts)

    def moments(self) -> tuple[Floats, Floats]:
        """The means and covariances that the score compares, in the label space."""
        if not self.dimensions:
            return self.means, self.covariances
        return steadied(
            self.counts, self.means @ self.axes, self.axes @ self.covariances @ self.axes, self.axes
        )

    @property
    def doubt(self) -> Floats:
        """For each class, about the Bhattacharyya distance from its estimate to its rows' own Gaussian."""
        k = self.dimensions
        return np.asarray(self.doubts**2 @ [k / 8, packed_size(k) / 16])


def steadied(counts: Floats, means: Floats, covariances: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """Moments in the label space, which may carry leading axes of replicates.

    A small class gives a poor estimate. So each is drawn towards its site's, and the site's covariance
    towards that of the pooled rows, which is the identity.
    """
    counts, identity = np.maximum(counts, 0), np.eye(len(axes))
    rows, weights = max(counts.sum(), 1), (counts + 1e-9) / np.sum(counts + 1e-9)
    site = (weights @ means)[..., None, :]
    means = site + (means - site) * (counts / (counts + 1))[:, None]
    site = np.einsum("c,...cij->...ij", weights, covariances)[..., None, :, :]
    covariances = (covariances - site) * (counts / (counts + _PRIOR_ROWS))[:, None, None]
    covariances += identity + (site - identity) * rows / (rows + _PRIOR_ROWS)
    if not is_positive(covariances):
        inverse = np.linalg.inv(axes)
        covariances = axes @ at_least(inverse @ covariances @ inverse, np.zeros(1)) @ axes
    return means, covariances + RIDGE * identity


def without_label(rows: float, noise: float) -> ClassStatistics:
    return ClassStatistics(
        np.array([rows]), np.zeros((1, 0)), np.zeros((1, 0, 0)), np.zeros((0, 0)), np.zeros((1, 2)), noise
    )


def fit_classes(
    prior: ClassPrior, seen: Measurement, counts: tuple[Floats, float], pilot: Floats
) -> ClassStatistics:
    """`seen` holds each class's scatter about the prior's mean. `counts` comes with its noise.

    Clipping takes most from directions with long tails, such as that of a rare gap. `pilot` holds stand-ins,
    as the query would see them before it clips. What clipping takes from those is added back.
    """
    radius, scatters = float(seen.view["radius"][0]), unpack(seen.sums.reshape(len(prior.means), -1))
    sizes = np.maximum(counts[0], max(counts[1], 1.0))[:, None]
    of_shift, of_covariance = _kept(
        scatters[:, 1:, 1:].sum(axis=0) / max(counts[0].sum(), sizes.max()), radius
    )
    per_sum = 1 / (CLASS_LIFT * radius * of_shift)
    shifts = scatters[:, 0, 1:] * per_sum / sizes
    spreads = (scatters[:, 1:, 1:] / of_covariance - counts[0][:, None, None] * prior.covariance) / sizes[
        ..., None
    ]
    if len(pilot):
        clipped = clip(pilot, radius)
        kept = _kept(clipped.T @ clipped / len(pilot), radius)
        shifts += (pilot - clipped / kept[0]).mean(axis=0)
        spreads += (pilot.T @ pilot - clipped.T @ clipped / kept[1]) / len(pilot)
    noise = (counts[1], seen.noise * per_sum / math.sqrt(2), seen.noise / of_covariance)
    return with_gaps(prior, counts[0], (shifts, spreads), noise)


def _kept(covariance: Floats, radius: float) -> tuple[float, float]:
    """What stayed of a shift and of a covariance, if clipping left this one."""
    variance = clipped = float(np.clip(np.trace(covariance), 0, radius**2))
    for _ in range(3):
        of_shift, _, of_covariance = kept_shares(variance, radius)
        variance = clipped / of_covariance
    return of_shift, of_covariance


def with_gaps(
    prior: ClassPrior, counts: Floats, gaps: tuple[Floats, Floats], noise: tuple[float, float, float]
) -> ClassStatistics:
    """From the seen gaps of means and second moments, and the noise on counts, sums and sums of squares."""
    sizes = np.maximum(counts, max(noise[0], 1.0))[:, None]
    shifts, mean_doubt = _two_levels(gaps[0], (noise[1] / sizes) ** 2, 1 / sizes, _MEANS)
    sampling = 2 * LONG_TAILS / (sizes + _PRIOR_ROWS)
    spreads, doubt = _two_levels(pack(gaps[1]), (noise[2] / sizes) ** 2, sampling, _COVARIANCES)
    covariances = prior.covariance + unpack(spreads) - shifts[:, :, None] * shifts[:, None, :]
    return ClassStatistics(
        counts,
        prior.means + shifts,
        at_least(covariances, np.minimum(doubt, 0.5)),
        prior.axes,
        np.column_stack([mean_doubt, doubt]),
        noise[0],
        noise[2],
    )


def _two_levels(
    gaps: Floats, noise: Floats, sampling: Floats, typical: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Shrink what all classes share, and then each one's rest. Also each class's standard deviation."""
    precisions = 1 / (noise + sampling + typical[1])
    common, common_doubt = shrunk(
        np.sum(precisions * gaps, axis=0) / precisions.sum(), 1 / precisions.sum(), typical[0]
    )
    own, doubt = shrunk(gaps - common, noise, typical[1], sampling)
    return common + own, np.sqrt(np.mean(doubt + common_doubt * (noise * precisions) ** 2, axis=1))


def with_classes(frame: Frame, site: Estimate, classes: ClassStatistics) -> Estimate:
    """The site's estimate, once its classes were measured in the label space."""
    basis, mix = projected(frame.basis.T, frame.layout).T, classes.mix
    seen, means = basis.T @ site.covariance @ basis, classes.means @ classes.axes
    loadings = np.linalg.solve(seen + RIDGE * np.eye(len(seen)), basis.T @ site.covariance)
    offsets = means - mix @ means
    found = (
        classes.axes @ np.tensordot(mix, classes.covariances, 1) @ classes.axes + offsets.T * mix @ offsets
    )
    return replace(
        site,
        moments=replace(site.moments, mix=mix),
        covariance=bounded(site.covariance + loadings.T @ (found - seen) @ loadings, 0),
        offsets=site.offsets + (offsets - site.offsets @ basis) @ loadings,
    )
