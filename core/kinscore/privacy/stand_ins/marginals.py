"""Each column's distribution at a site.

Means and variances are released with far less noise than histograms. So the histograms give a number its
shape, mostly the pooled one, and that shape is tilted until it has the site's own mean and variance.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Arrays, Floats
from kinscore.estimate.frame import Frame
from kinscore.privacy.stand_ins import shrinkage
from kinscore.privacy.stand_ins.bins import bin_edges, bin_values
from kinscore.privacy.stand_ins.releases import Releases

_LEAST_SPREAD = 0.02
"""Even a bin or a column that seems empty may differ by a little."""
_LEAST_SHARE = 1e-5
"""Tilting cannot fill a bin that is quite empty."""
_LEAST_VARIANCE = 0.01
_TILTING_STEPS = 25
_DAMPING = (0.01, 0.3)
"""Added to the variances of a value and of its square, so that a target out of reach does no harm."""


@dataclass(frozen=True, eq=False)
class Marginals:
    """In each feature's public range, from 0 to 1."""

    mean: Floats
    """For a category or a missingness flag, its share of the rows."""
    values: Floats
    """`bin_values`."""
    shares: Floats
    """For each number, each bin's share of the rows that record it."""
    pooled_shares: Floats

    def to_arrays(self, frame: Frame) -> Arrays:
        """For the site's own report: the first of each two is the site's, the second the federation's."""
        return {
            "means": np.stack([self.mean, frame.centre]),
            "shares": np.stack([self.shares, self.pooled_shares]),
            "edges": bin_edges(self.values),
        }


def fit_marginals(releases: Releases) -> Marginals:
    frame, own, numbers = releases.frame, releases.columns, releases.frame.columns.is_number
    values, mean, scale = bin_values(frame), _mean(releases), frame.scale[numbers]
    usable = _usable_bins(releases, values)
    pooled = _pooled_shares(releases, values, usable)

    # What the pooled shape would give once it is moved to the site's mean is the best guess of the variance.
    offsets = (values - mean[numbers, None]) / scale[:, None]
    most = (mean * (1 - mean))[numbers] / scale**2
    guess = np.minimum(np.sum(_tilted(pooled, offsets) * offsets**2, axis=1), most)
    gap, noise = (own.variance[numbers] / scale**2 - guess), own.variance_noise[numbers] / scale**2
    variance = guess + shrinkage.nearest(gap, noise**2, guess**2 + 5 * _LEAST_SPREAD)
    variance = np.minimum(np.maximum(variance, _LEAST_VARIANCE), most)

    noise_variance = releases.gap_variance(releases.histograms.noise, releases.pooled_histograms.noise)
    present = frame.columns.present_share(mean)[numbers]
    shares = _tilted(pooled, offsets, variance)
    shares = _updated(shares, releases.histograms.mean, float(noise_variance), present, usable)
    return Marginals(mean, values, _tilted(shares, offsets, variance), pooled)


def _mean(releases: Releases) -> Floats:
    frame, own, columns = releases.frame, releases.columns, releases.frame.columns
    gap = (own.mean - frame.moments.mean) / frame.scale
    noise_variance = releases.gap_variance(own.mean_noise, frame.moments.mean_noise) / frame.scale**2
    spread = frame.variance / frame.scale**2 + _LEAST_SPREAD
    by_chance = (1 - releases.weight) / releases.rows
    mean = frame.centre + frame.scale * shrinkage.of_true_length(gap, noise_variance, spread, by_chance)
    mean = np.clip(mean, 1e-9, 1)
    return np.where(columns.is_category, mean / columns.block_sums(mean), mean)


def _usable_bins(releases: Releases, values: Floats) -> NDArray[np.bool_]:
    """A number with bounds 1 apart is taken for a yes or no, unless its variance is clearly too small."""
    frame, numbers = releases.frame, releases.frame.columns.is_number
    most = frame.centre * (1 - frame.centre)
    doubt = np.hypot(frame.moments.variance_noise, (1 - 2 * frame.centre) * frame.moments.mean_noise)
    two_valued = (frame.columns.span == 1) & (frame.moments.variance + 3 * doubt >= 0.99 * most)
    between = (values > 0) & (values < 1)
    usable: NDArray[np.bool_] = (np.diff(bin_edges(values)) > 0) & ~(two_valued[numbers, None] & between)
    return usable


def _pooled_shares(releases: Releases, values: Floats, usable: NDArray[np.bool_]) -> Floats:
    """The prior is the beta distribution with the frame's mean and variance, which can be skewed or a U."""
    from scipy.special import betainc

    frame, numbers = releases.frame, releases.frame.columns.is_number
    centre, variance, scale = frame.centre[numbers], frame.variance[numbers], frame.scale[numbers]
    inside = np.clip(centre, 0.005, 0.995)[:, None]
    size = np.clip(inside * (1 - inside) / np.maximum(variance[:, None], 1e-6) - 1, 0.02, 1e4)
    prior = np.diff(betainc(inside * size, (1 - inside) * size, bin_edges(values)))
    pooled, present = releases.pooled_histograms, frame.columns.present_share(frame.centre)[numbers]
    shares = _updated(prior, pooled.mean, pooled.noise**2, present, usable)
    return _tilted(shares, (values - centre[:, None]) / scale[:, None], variance / scale**2)


def _updated(
    prior: Floats, seen: Floats, noise_variance: float, present: Floats, usable: NDArray[np.bool_]
) -> Floats:
    """`seen` holds shares of all rows, of which `present` record the number."""
    present = np.broadcast_to(np.maximum(present, 1e-3)[:, None], prior.shape)[usable]
    gap = seen[usable] / present - prior[usable]
    step = shrinkage.nearest(gap, noise_variance / present**2, prior[usable] + _LEAST_SPREAD)
    shares = np.zeros_like(prior)
    shares[usable] = np.maximum(prior[usable] + step, 0) + _LEAST_SHARE
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def _tilted(shares: Floats, offsets: Floats, variance: Floats | None = None) -> Floats:
    """The nearest shares, in relative entropy, under which `offsets` have mean 0 and this variance."""
    errors = np.stack([offsets] if variance is None else [offsets, offsets**2 - variance[:, None]], axis=-1)
    damping = np.diag(_DAMPING[: errors.shape[-1]])
    for _ in range(_TILTING_STEPS):
        mean = shares[:, None, :] @ errors
        centred = errors - mean
        curvature = (centred * shares[..., None]).mT @ centred + damping
        newton = (centred @ np.linalg.solve(curvature, mean.mT))[..., 0]
        shares = shares * np.exp(-np.clip(newton, -1.5, 1.5))
        shares /= shares.sum(axis=1, keepdims=True)
    return shares
