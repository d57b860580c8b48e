"""Empirical Bayes: how much of an observed gap, between a site and the pool say, is real."""

import math
from collections.abc import Callable

import numpy as np

from kinscore.arrays import Floats
from kinscore.symmetric import pack, unpack

_SCORING_STEPS = 6
_TINY = 1e-12
_MOST_SIGNAL = 4.0
"""No site lies further from the pool than two of the pool's standard deviations in every column."""
_EDGE_MARGIN = 1.05


def trust(gap: Floats, noise_variance: Floats | float, spread: Floats, least: float = 0.0) -> Floats:
    """The share of each entry's variance that is signal, if true gaps have variances t * `spread`.

    t is fitted to all entries by Fisher scoring, and kept from `least` to what is plausible.
    """
    noise_variance, spread = noise_variance + _TINY, np.broadcast_to(spread + _TINY, gap.shape)
    weights, signal = np.ones_like(gap), spread
    for _ in range(_SCORING_STEPS if gap.size else 0):
        fitted = np.sum(weights * (gap**2 - noise_variance)) / np.sum(weights * spread)
        signal = spread * min(max(fitted, least), _MOST_SIGNAL)
        weights = spread / (signal + noise_variance) ** 2
    return signal / (signal + noise_variance)


def nearest(gap: Floats, noise_variance: Floats | float, spread: Floats) -> Floats:
    """The posterior mean."""
    return gap * trust(gap, noise_variance, spread)


def of_true_length(gap: Floats, noise_variance: Floats | float, spread: Floats, least: float = 0.0) -> Floats:
    """As long as the true gap on average, so that distances between sites are neither too long nor short.

    The length itself is lost once noise drowns every plausible gap. The second factor then takes it to 0.
    """
    plausible = _MOST_SIGNAL * spread / (_MOST_SIGNAL * spread + noise_variance + _TINY)
    return gap * np.sqrt(trust(gap, noise_variance, spread, least) * plausible)


def shrunk_matrix(
    gap: Floats, noise_variance: float, variances: Floats, shrink: Callable[[Floats, float, Floats], Floats]
) -> Floats:
    """A gap between covariances, whose entry (i, j) can be as large as variables i and j vary.

    Noise alone has eigenvalues up to an edge (Wigner's law). One beyond it is a real direction, and is
    kept, less what the noise added to it. That finds the few strong factors of wide data. `shrink`
    takes the rest.
    """
    values, vectors = np.linalg.eigh(gap)
    edge = _EDGE_MARGIN * math.sqrt(2 * len(gap) * noise_variance)
    beyond = np.sqrt(np.maximum(values**2 - edge**2, 0))
    factors = vectors * np.where(beyond > 0, (values + np.sign(values) * beyond) / 2, 0) @ vectors.T
    spread = np.outer(variances, variances)[np.triu_indices(len(gap))]
    shrunk: Floats = factors + unpack(shrink(pack(gap - factors), noise_variance, spread))
    return shrunk
