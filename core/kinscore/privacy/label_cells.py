"""Pooled quantiles of a continuous label, from noised counts of its public cells."""

import math

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.privacy import noise
from kinscore.rows import Dataset


def _runs(cells: int) -> Ints:
    """The run of neighbouring cells that each cell belongs to."""
    return np.arange(cells, dtype=np.int64) // math.ceil(math.sqrt(cells))


def release_counts(dataset: Dataset, rho: float) -> Floats:
    """Each cell's noised count.

    Runs of cells are counted too, so a cumulative count gathers the noise of about sqrt(cells) draws
    instead of one for every cell. A replaced row changes two cells and two runs by 1.
    """
    cells = dataset.layout.label_cells
    if not cells:
        return np.zeros(0)
    counts = np.zeros(cells)
    for batch in dataset.batches():
        counts += np.bincount(batch.y, minlength=cells)
    runs = _runs(cells)
    both, _ = noise.add_noise(np.concatenate([counts, np.bincount(runs, counts)]), 2.0, rho, dataset.rows)
    counts, of_runs = both[:cells], both[cells:]
    # Least squares: share each run's disagreement equally between the run and its cells.
    counts += ((of_runs - np.bincount(runs, counts)) / (np.bincount(runs) + 1))[runs]
    counts += (dataset.rows - counts.sum()) / cells
    return counts


def classes_of_cells(counts: Floats, classes: int) -> Ints:
    """Join ordered cells into `classes` runs that hold about equal shares of the rows."""
    middles = (np.cumsum(counts) - counts / 2) / max(counts.sum(), 1)
    # Noise makes the cumulative share fall here and there. Sorting is the monotone rearrangement.
    joined: Ints = np.clip(np.floor(np.sort(middles) * classes), 0, classes - 1).astype(np.int64)
    return joined
