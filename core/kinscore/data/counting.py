"""Counting a column's numbers."""

import numpy as np

from kinscore.arrays import Floats, Ints


def occurrences(numbers: Floats) -> tuple[Floats, Ints]:
    """The distinct finite numbers, ascending, and how often each occurs. For short columns `np.unique` takes
    twice as long."""
    ascending = numbers[np.isfinite(numbers)]
    ascending.sort()
    is_edge = np.ones(len(ascending) + 1, dtype=bool)
    np.not_equal(ascending[1:], ascending[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero()[0]
    return ascending[edges[:-1]], edges[1:] - edges[:-1]
