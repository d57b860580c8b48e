"""A noised histogram of each number. A category needs none: its shares are its mean."""

import math

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.frame import Frame
from kinscore.privacy import noise
from kinscore.privacy.stand_ins.bins import BINS, bin_edges, bin_values
from kinscore.rows import Dataset


def release_histograms(dataset: Dataset, frame: Frame, rho: float) -> tuple[Floats, float]:
    """For each number, a replaced row leaves one bin at most and enters one at most."""
    columns, edges = frame.columns, bin_edges(bin_values(frame))[:, 1:-1]
    numbers = np.flatnonzero(columns.is_number)
    # A value at a bound goes to that bound's one bin with a width.
    edges = np.where(edges <= 0, -np.inf, np.where(edges >= 1, np.inf, edges))
    edges = columns.low[numbers, None] + columns.span[numbers, None] * edges
    counts = np.zeros((len(numbers), BINS))
    for batch in dataset.batches():
        for place, feature in enumerate(numbers):
            values = batch.x[:, feature]
            bins = np.searchsorted(edges[place], values[~np.isnan(values)], side="right")
            counts[place] += np.bincount(bins, minlength=BINS)
    return noise.add_noise(counts, math.sqrt(2 * len(numbers)), rho, dataset.rows)
