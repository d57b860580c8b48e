"""The one estimate of a site: its moments, shrunk towards the federation's as far as their noise requires."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats
from kinscore.estimate.columns import ColumnMoments
from kinscore.estimate.frame import Frame
from kinscore.estimate.moments import Moments, class_contrasts, standardised_mean
from kinscore.estimate.shrinkage import gain, shrunk, shrunk_matrix
from kinscore.privacy.scaling import projected, public_basis
from kinscore.symmetric import bounded

_SHIFT, _SPREAD, _CORRELATION, _LINK = 0.03, 0.03, 0.002, 0.002
"""How a site typically departs from the federation, in squared standard deviations: in a column's mean and
variance, in the correlation of two columns, and in that of a column with the class."""
_WINSORISED = 0.03
"""The share of a column's variance that winsorising typically takes."""
_LEAST_VARIANCE = 0.02
"""Even a column that seems constant may vary a little at one site."""


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each feature's mean and variance over the rows that record it, in its public range."""

    mean: Floats
    variance: Floats
    doubt: Floats
    """The posterior variance of each entry of the mean standardised row."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Rows are winsorised in the frame, and projected if they are wide."""

    moments: Moments
    marginals: Marginals
    mean: Floats
    covariance: Floats
    offsets: Floats
    """Each class's mean, less the site's."""

    @property
    def within(self) -> Floats:
        """The covariance within a class."""
        return bounded(self.covariance - self.offsets.T * self.moments.mix @ self.offsets, 0)


def fit_marginals(frame: Frame, seen: ColumnMoments, rows: float) -> Marginals:
    columns, scale = frame.columns, frame.scale
    pooled = frame.population.mean if frame.population else frame.centre
    spread = frame.variance / scale**2
    typical, noise = _SHIFT * (spread + _LEAST_VARIANCE), (seen.mean_noise / scale) ** 2
    gap, doubt = shrunk((seen.mean - pooled) / scale, noise, typical, spread / rows)
    mean = np.clip(pooled + gap * scale, 0, 1)
    mean = np.where(columns.is_category, mean / np.maximum(columns.block_sums(mean), 1e-9), mean)

    # A variance follows its mean towards a bound, as that of a beta distribution or of a yes or no does.
    most, numbers = mean * (1 - mean), columns.is_number
    expected = most * np.minimum(frame.variance / np.maximum(frame.centre * (1 - frame.centre), 1e-9), 1)
    expected = np.minimum(expected, 4 * frame.variance)
    unit, variance = (expected + _LEAST_VARIANCE * scale**2)[numbers], most.copy()
    gap = shrunk(
        (seen.variance - expected)[numbers] / unit, (seen.variance_noise[numbers] / unit) ** 2, _SPREAD
    )[0]
    variance[numbers] = np.clip(expected[numbers] + gap * unit, 0, most[numbers])
    variance = np.where(frame.moments.two_valued(columns), most, variance)
    return Marginals(mean, variance, doubt * columns.present_share(mean) ** 2)


def marginal_covariance(frame: Frame, mean: Floats, variance: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The covariance if no column told anything of another, and which entries lie within one column."""
    columns, basis, scale = frame.columns, public_basis(frame.layout), frame.scale
    present = columns.present_share(mean)
    # A missing number is filled with the frame's centre, which need not be this mean.
    of_numbers = present * (variance + (1 - present) * (mean - frame.centre) ** 2)
    variances = np.where(columns.is_number, of_numbers, mean * (1 - mean)) / scale**2
    if basis is not None:
        return np.diag(variances @ basis**2), np.eye(basis.shape[1], dtype=bool)
    same_column = columns.block[:, None] == columns.block
    covariance = -np.outer(mean / scale, mean / scale) * same_column
    np.fill_diagonal(covariance, variances)
    return covariance, same_column


def of_columns(known: Floats, seen: Floats, clipped: float) -> Floats:
    """Entries within one column: its own moments are not winsorised, and the scatter is clipped."""
    return known + gain(_WINSORISED**2, clipped**2) * (seen - known)


def site_mean(frame: Frame, moments: Moments, marginals: Marginals) -> Floats:
    """The mean row, moved as far as shrinking moved the columns' means."""
    moved = standardised_mean(frame, marginals.mean) - standardised_mean(frame, moments.columns.mean)
    return moments.mean + projected(moved, frame.layout) * (moments.covariance_noise > 0)


def fit_site(frame: Frame, moments: Moments) -> Estimate:
    assert frame.population
    pooled, rows, mix = frame.population, moments.rows, moments.mix
    marginals = fit_marginals(frame, moments.columns, rows)

    # The federation's correlations, at the site's own spreads.
    own, same_column = marginal_covariance(frame, marginals.mean, marginals.variance)
    least = np.eye(len(own)) * _LEAST_VARIANCE / 4
    stretch = bounded(own + least, 0, power=0.5) @ bounded(
        pooled.covariance * same_column + least, 1e-9, power=-0.5
    )
    expected, spread = stretch @ pooled.covariance @ stretch.T, np.diag(own) + _LEAST_VARIANCE
    typical = (_CORRELATION + 1 / rows) * np.outer(spread, spread)
    seen = np.where(
        same_column, of_columns(expected, moments.covariance, moments.clipped), moments.covariance
    )
    gap = shrunk_matrix(seen - expected, moments.covariance_noise, typical)

    contrasts = class_contrasts(len(mix))
    offsets = (pooled.offsets - mix @ pooled.offsets) @ stretch.T
    links, sizes = contrasts.T * mix @ offsets, np.outer(mix @ (contrasts - mix @ contrasts) ** 2, spread)
    links += shrunk(moments.contrasts - links, moments.contrast_noise[:, None], _LINK * sizes, sizes / rows)[
        0
    ]
    offsets = contrasts @ links / np.maximum(mix, math.sqrt(moments.mix_noise) + 0.5 / rows)[:, None]
    return Estimate(
        moments, marginals, site_mean(frame, moments, marginals), bounded(expected + gap, 0), offsets
    )
