"""A parametric bootstrap: what two sites would release if they had one population, and their own sizes."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.classes import ClassStatistics
from kinscore.score.gaussians import Gaussians
from kinscore.score.summary import Summary

_SIMULATED_CLASSES = 64
_FEWEST_REPLICATES = 8


@dataclass(frozen=True, eq=False)
class Replicates:
    """Simulated estimates, with the axes (noise, site, replicate, class).

    The first holds the sites' own noise. For stand-ins it also holds the same draws without any noise.
    """

    counts: Floats
    """With sampling error and noise."""
    gaussians: Gaussians


def in_order(a: Summary, b: Summary) -> list[Summary]:
    """An order of two sites that does not depend on which was named first."""
    return sorted((a, b), key=lambda s: (s.rows, s.sample_rows, s.floor.cost, np.sum(s.classes.means**2)))


def pooled_mix(a: Summary, b: Summary) -> Floats:
    return (a.rows * a.mix + b.rows * b.mix) / (a.rows + b.rows)


def class_errors(site: Summary, mix: Floats) -> Floats:
    """For each class, the Bhattacharyya distance from the truth that noise, and that sampling, would give."""
    sizes = np.maximum(site.rows * mix, 1.0)
    energies = (site.classes.noise_energy(sizes), site.classes.sampling_energy(sizes))
    return np.array([on_means / 8 + on_covariances / 16 for on_means, on_covariances in energies])


@lru_cache(maxsize=8)
def if_alike(a: Summary, b: Summary) -> Replicates:
    """Pass the sites `in_order`. The answer is kept, since more than one figure of a pair rests on it."""
    mix = pooled_mix(a, b)
    error_a, error_b = (class_errors(site, mix).sum(axis=0) for site in (a, b))
    weight = (error_b / (error_a + error_b))[:, None]
    first, second = a.gaussians, b.gaussians
    truth = Gaussians(
        second.means + weight * (first.means - second.means),
        second.covariances + weight[..., None] * (first.covariances - second.covariances),
    )
    # Draws go to classes by size and place, so that renaming the classes changes nothing.
    ranks = np.argsort(np.lexsort((truth.means[:, 0], mix.round(12))))
    draws = _draws(len(mix), 1 + a.classes.draws_needed)[:, :, ranks]
    counts = np.outer([a.rows, b.rows], mix)[:, None]
    exact = [replace(site.classes, count_noise=0.0, sum_noise=0.0, scatter_noise=0.0) for site in (a, b)]
    likes = [[a.classes, b.classes], exact] if a.model and b.model else [[a.classes, b.classes]]
    released = ClassStatistics.stacked(likes).simulated(truth, counts, draws[..., 1:])
    return Replicates(released.counts + np.sqrt(counts) * draws[..., 0], released.gaussians())


@lru_cache(maxsize=4)
def _draws(classes: int, size: int) -> Floats:
    """Fixed, so that one pair of summaries always gives one result. RandomState's stream is frozen."""
    replicates = max(_SIMULATED_CLASSES // classes, _FEWEST_REPLICATES)
    return np.random.RandomState(0).standard_normal((2, replicates, classes, size))
