"""A parametric bootstrap: how far apart two sites' classes would lie if the sites had one population."""

from functools import lru_cache

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.classes import LONG_TAILS, RIDGE, steadied
from kinscore.score.gaussians import Gaussians, hellinger
from kinscore.score.summary import Summary
from kinscore.symmetric import bounded, packed_size, unpack

_SIMULATED_CLASSES = 64
_FEWEST_REPLICATES = 8


def in_order(a: Summary, b: Summary) -> list[Summary]:
    """An order of two sites that does not depend on which was named first."""
    return sorted((a, b), key=lambda s: (s.rows, s.sample_rows, s.floor.cost, np.sum(s.classes.means**2)))


def pooled_mix(a: Summary, b: Summary) -> Floats:
    return (a.rows * a.mix + b.rows * b.mix) / (a.rows + b.rows)


def if_alike(a: Summary, b: Summary) -> Floats:
    """For each replicate, the mean H2 between two samples of one class. Pass the sites `in_order`."""
    mix, k = pooled_mix(a, b), a.classes.dimensions
    counts = np.outer([a.rows, b.rows], mix)
    sizes = np.maximum(counts, 1)
    weight, first, second = (sizes[0] / sizes.sum(axis=0))[:, None], a.gaussians, b.gaussians
    means = second.means + weight * (first.means - second.means)
    covariances = second.covariances + weight[..., None] * (first.covariances - second.covariances)
    roots = bounded(covariances - RIDGE * np.eye(k), 0, power=0.5)
    # Draws go to classes by size and place, so that renaming the classes changes nothing.
    ranks = np.argsort(np.lexsort((means[:, 0], mix.round(12))))

    def sampled(side: int, site: Summary) -> Gaussians:
        of_mean, of_scatter = (part[side][:, ranks] for part in _draws(len(mix), k))
        size = sizes[side][:, None]
        scatters = np.eye(k) + of_scatter * np.sqrt(2 * LONG_TAILS / size)[..., None]
        found = means + np.einsum("cij,rcj->rci", roots, of_mean) / np.sqrt(size)
        return Gaussians(*steadied(counts[side], found, roots @ scatters @ roots, site.classes.axes))

    return hellinger(sampled(0, a), sampled(1, b)) @ mix


@lru_cache(maxsize=4)
def _draws(classes: int, k: int) -> tuple[Floats, Floats]:
    """Fixed, so that one pair of sites gets one floor from every version. RandomState's stream is frozen."""
    replicates, size = max(_SIMULATED_CLASSES // classes, _FEWEST_REPLICATES), packed_size(k)
    normals = np.random.RandomState(0).standard_normal((2, replicates, classes, 2 * (1 + k + size)))
    return normals[..., 2 + k : 2 + 2 * k], unpack(normals[..., -size:])
