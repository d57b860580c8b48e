"""The two ways in which estimates are combined: by precision, and towards a prior."""

import math

import numpy as np

from kinscore.arrays import Floats

_STEPS = np.arange(-3, 5)
_VARIANCES = 4.0**_STEPS
"""The variances that a true gap may have, as multiples of the typical one."""
_PRIOR_ENTRIES = 4.0 * np.exp(-(_STEPS**2) / 4) / np.exp(-(_STEPS**2) / 4).sum()
"""How often each is taken to occur before any gap is seen. They weigh as much as four entries."""
_FITTING_STEPS = 12
_CLEAR_OF_EDGE = 1.3
_TINY = 1e-30


def gain(variance: Floats | float, of_other: Floats | float) -> Floats:
    """The weight of another estimate beside one with this error variance. Of two exact ones, it has all."""
    return np.divide(np.add(variance, _TINY**2), np.add(variance, of_other) + _TINY**2)


def shrunk(
    gaps: Floats, noise: Floats | float, typical: Floats | float, sampling: Floats | float = 0.0
) -> tuple[Floats, Floats]:
    """The posterior mean and variance of true gaps, seen under noise of this variance.

    Sites mostly differ much in a few entries and little in the rest. So the prior is a mixture of normal
    distributions, whose weights are fitted along the last axis (empirical Bayes). Each has the variance that
    `sampling` alone gives, and a multiple of the `typical` one. Without noise, gaps stay as they are.
    """
    if not np.any(noise) or not gaps.size:
        return gaps, np.zeros_like(gaps)
    shape = (-1, *[1] * gaps.ndim)
    signal = _VARIANCES.reshape(shape) * np.broadcast_to(typical, gaps.shape) + sampling
    total = signal + noise + _TINY
    logs = -(gaps**2 / total + np.log(total)) / 2
    likelihoods, weights = np.exp(logs - logs.max(axis=0)), _PRIOR_ENTRIES.reshape(shape)
    for _ in range(_FITTING_STEPS):
        chances = weights * likelihoods
        chances /= chances.sum(axis=0)
        weights = chances.sum(axis=-1, keepdims=True) + _PRIOR_ENTRIES.reshape(shape)
    kept = signal / total
    mean = np.sum(chances * kept, axis=0)
    return gaps * mean, mean * noise + gaps**2 * np.sum(chances * (kept - mean) ** 2, axis=0)


def shrunk_matrix(gap: Floats, noise: float, typical: Floats) -> Floats:
    """For a gap between covariances, with noise of this variance on each entry off the diagonal.

    Noise alone has eigenvalues up to an edge (Wigner's law). One well beyond it is a factor that many
    columns share, as in images and embeddings. It is kept, less what the noise added to it.
    """
    if not noise:
        return gap
    values, vectors = np.linalg.eigh(gap)
    edge = 2 * math.sqrt(len(gap) * noise)
    sizes = (
        np.sign(values)
        * np.sqrt(np.maximum(values**2 - edge**2, 0))
        * (np.abs(values) > _CLEAR_OF_EDGE * edge)
    )
    factors, (rows, columns) = vectors * sizes @ vectors.T, np.triu_indices(len(gap))
    rest = np.empty_like(gap)
    entries = (gap - factors)[rows, columns]
    found = shrunk(entries, noise * (1 + (rows == columns)), typical[rows, columns])[0]
    rest[rows, columns] = rest[columns, rows] = found
    return np.asarray(factors + rest)
