"""How a site's columns vary together, and where its classes lie, from round 2's release.

All of it is in the terms of that release: rows that are winsorised, projected if they are wide, and clipped.
"""

from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.frame import FARTHEST, Frame, public_basis
from kinscore.privacy.clipping import clip
from kinscore.privacy.stand_ins.releases import Releases
from kinscore.privacy.stand_ins.shrinkage import nearest, of_true_length, shrunk_matrix
from kinscore.symmetric import bounded, packed_size, unpack

_LEAST_VARIANCE = 1e-3
_LEAST_SPREAD = 0.1
"""A site may vary a little in a direction in which the pool does not."""
_LEAST_CLASS_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Dependence:
    within: Floats
    """The covariance within a class."""
    offsets: Floats
    """Each class's mean, less the site's."""


def as_released(z: Floats, releases: Releases) -> Floats:
    """Standardised rows as round 2 saw them."""
    z, basis = np.clip(z, -FARTHEST, FARTHEST), public_basis(releases.frame.layout)
    return clip(z if basis is None else z @ basis, releases.clip_radius)


def fit_dependence(releases: Releases, unrelated: Floats) -> Dependence:
    """`unrelated` holds standardised rows with the site's marginals, whose columns are independent."""
    own, pooled = releases.scatter, releases.pooled_scatter
    seen = as_released(unrelated, releases)
    mean, spread, size = seen.mean(axis=0), seen.std(axis=0), packed_size(seen.shape[1])
    narrow = public_basis(releases.frame.layout) is None

    prior = _if_unrelated(releases.frame)
    prior *= min(releases.clip_radius**2 / max(np.trace(prior), _LEAST_VARIANCE), 1)
    gap = unpack(pooled.mean[:size]) - prior
    gap = shrunk_matrix(gap, pooled.noise**2, np.diag(prior), of_true_length)
    of_pool = bounded(prior + gap, 0)

    # The site's own scatter is asked only for what its marginals and the pooled correlations do not explain.
    expected = _with_spread(of_pool, spread if narrow else _scaled(of_pool, spread))
    gap = unpack(own.mean[:size] - pooled.mean[:size]) - (expected + np.outer(mean, mean) - of_pool)
    variances, axes = np.linalg.eigh(of_pool)
    noise_variance = float(releases.gap_variance(own.noise, pooled.noise))
    # Correlations that noise made up would set this site apart from every other, so the nearest is safer.
    gap = shrunk_matrix(axes.T @ gap @ axes, noise_variance, variances + _LEAST_SPREAD, nearest)
    covariance = bounded(expected + axes @ gap @ axes.T, 0)
    covariance = _with_spread(covariance, spread if narrow else _scaled(covariance, spread))

    mix = releases.classes.mix
    offsets = _class_offsets(releases, np.diag(prior), noise_variance)
    return Dependence(bounded(covariance - offsets.T * mix @ offsets, _LEAST_VARIANCE), offsets)


def _if_unrelated(frame: Frame) -> Floats:
    """The pooled covariance if no column told anything of another."""
    columns, basis = frame.columns, public_basis(frame.layout)
    variances = columns.present_share(frame.centre) * frame.variance / frame.scale**2
    if basis is not None:
        return basis.T * variances @ basis
    shares = frame.centre / frame.scale
    covariance: Floats = -np.outer(shares, shares) * (columns.block[:, None] == columns.block)
    np.fill_diagonal(covariance, variances)
    return covariance


def _with_spread(covariance: Floats, spread: Floats) -> Floats:
    factors = spread / np.sqrt(np.maximum(np.diag(covariance), 1e-9))
    return covariance * np.outer(factors, factors)


def _scaled(covariance: Floats, spread: Floats) -> Floats:
    """Marginals fix the total variance of projected rows, but not how it is divided."""
    variances = np.maximum(np.diag(covariance), 1e-9)
    scaled: Floats = np.sqrt(variances * np.sum(spread**2) / variances.sum())
    return scaled


def _class_offsets(releases: Releases, variances: Floats, gap_variance: float) -> Floats:
    mix, size = releases.classes.mix, packed_size(len(variances))
    own, pooled = (
        each.mean[size:].reshape(-1, len(variances)) for each in (releases.scatter, releases.pooled_scatter)
    )
    if not len(own):
        return np.zeros((len(mix), len(variances)))
    spread, factor = np.outer(mix * (1 - mix) + _LEAST_VARIANCE, variances), releases.class_sum_noise**2
    sums = nearest(pooled, factor * releases.pooled_scatter.noise**2, spread)
    sums += nearest(own - pooled, factor * gap_variance, spread)
    offsets: Floats = (sums - np.outer(mix, sums.sum(axis=0))) / np.maximum(mix, _LEAST_CLASS_SHARE)[:, None]
    return offsets
