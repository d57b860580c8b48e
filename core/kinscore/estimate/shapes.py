"""Each number's distribution, over bins that follow from the frame's centre and scale.

Means and variances are measured with far less noise than histograms. So the histograms give a number its
shape, mostly the pooled one, and that shape is tilted until it has the site's own mean and variance.
"""

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats
from kinscore.estimate.frame import BINS, Frame
from kinscore.estimate.shrinkage import shrunk
from kinscore.estimate.site import Marginals
from kinscore.privacy.measurement import Measurement

_STEPS = np.array([-3, -2, -1.3, -0.75, -0.25, 0.25, 0.75, 1.3, 2, 3, 5])
"""In scales from the centre. Long tails mostly point upwards."""
_NEAREST_TO_BOUND = 0.2
"""In scales. A bound stands for anything nearer, so that it has a bin of some width."""
_FROM_BETA, _FROM_POOLED = 0.02, 0.003
"""The typical squared gap in a bin's share, over that share."""
_LEAST_SPREAD = 0.02
"""Even a bin that seems empty may differ by a little."""
_LEAST_SHARE = 1e-5
"""Tilting cannot fill a bin that is quite empty."""
_TILTING_STEPS = 25
_DAMPING = (0.01, 0.3)
"""Added to the variances of a value and of its square, so that a target out of reach does no harm."""


def bin_values(frame: Frame) -> Floats:
    """For each number, the ascending values that stand for its bins, from 0 to 1 in its public range.

    Both bounds are among them, as yes-or-no columns and amounts that are often 0 pile up there.
    """
    numbers = frame.columns.is_number
    centre, scale = frame.centre[numbers, None], frame.scale[numbers, None]
    inner, margin = centre + scale * _STEPS, _NEAREST_TO_BOUND * scale
    inner = np.where(inner < margin, 0, np.where(inner > 1 - margin, 1, inner))
    return np.hstack([np.zeros_like(centre), inner, np.ones_like(centre)])


def bin_edges(frame: Frame) -> Floats:
    """From 0 to 1, halfway between the values. A bin that repeats a bound has no width, and stays empty."""
    values = bin_values(frame)
    return np.hstack([values[:, :1], (values[:, 1:] + values[:, :-1]) / 2, values[:, -1:]])


def inner_edges(frame: Frame) -> Floats:
    """In the schema's units. A value at a bound goes to that bound's one bin with a width."""
    columns, edges = frame.columns, bin_edges(frame)[:, 1:-1]
    edges = np.where(edges <= 0, -np.inf, np.where(edges >= 1, np.inf, edges))
    return np.asarray(columns.low[columns.is_number, None] + columns.span[columns.is_number, None] * edges)


def pooled_shares(frame: Frame) -> Floats:
    """For each number, each bin's share of the federation's rows that record it.

    The prior is the beta distribution with the frame's mean and variance, which can be skewed or a U.
    """
    from scipy.special import betainc

    numbers = frame.columns.is_number
    centre, variance = frame.centre[numbers], frame.variance[numbers]
    inside = np.clip(centre, 0.005, 0.995)[:, None]
    size = np.clip(inside * (1 - inside) / np.maximum(variance[:, None], 1e-6) - 1, 0.02, 1e4)
    shares = np.diff(betainc(inside * size, (1 - inside) * size, bin_edges(frame)))
    seen, noise = (frame.histograms.shares, frame.histograms.noise[0]) if frame.histograms else (shares, 1.0)
    return _with_moments(
        frame, _updated(frame, shares, frame.centre, seen, noise, _FROM_BETA), centre, variance
    )


def site_shares(frame: Frame, site: Marginals, counted: Measurement | None, rows: float) -> Floats:
    moments = site.mean[frame.columns.is_number], site.variance[frame.columns.is_number]
    shares = _with_moments(frame, pooled_shares(frame), *moments)
    if counted is None:
        return shares
    seen = counted.sums.reshape(-1, BINS) / rows
    return _with_moments(
        frame, _updated(frame, shares, site.mean, seen, counted.noise / rows, _FROM_POOLED), *moments
    )


def _usable_bins(frame: Frame) -> NDArray[np.bool_]:
    values, two_valued = bin_values(frame), frame.moments.two_valued(frame.columns)[frame.columns.is_number]
    return np.asarray((np.diff(bin_edges(frame)) > 0) & ~(two_valued[:, None] & (values > 0) & (values < 1)))


def _updated(frame: Frame, prior: Floats, mean: Floats, seen: Floats, noise: float, typical: float) -> Floats:
    """`seen` holds shares of all rows, also of those that lack the number."""
    usable, present = _usable_bins(frame), frame.columns.present_share(mean)[frame.columns.is_number]
    present = np.broadcast_to(np.maximum(present, 1e-3)[:, None], prior.shape)[usable]
    gap, expected = seen[usable] / present - prior[usable], prior[usable]
    step = shrunk(gap, (noise / present) ** 2, typical * (expected + _LEAST_SPREAD))[0]
    shares = np.zeros_like(prior)
    shares[usable] = np.maximum(expected + step, 0) + _LEAST_SHARE
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _with_moments(frame: Frame, shares: Floats, mean: Floats, variance: Floats) -> Floats:
    """The nearest shares, in relative entropy, that have this mean and variance."""
    scale = frame.scale[frame.columns.is_number, None]
    offsets = (bin_values(frame) - mean[:, None]) / scale
    errors = np.stack([offsets, offsets**2 - variance[:, None] / scale**2], axis=-1)
    for _ in range(_TILTING_STEPS):
        mean = shares[:, None, :] @ errors
        centred = errors - mean
        curvature = (centred * shares[..., None]).mT @ centred + np.diag(_DAMPING)
        newton = (centred @ np.linalg.solve(curvature, mean.mT))[..., 0]
        shares = shares * np.exp(-np.clip(newton, -1.5, 1.5))
        shares /= shares.sum(axis=1, keepdims=True)
    return shares
