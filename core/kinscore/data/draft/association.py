"""Whether a column all but states the label, as a day's highest temperature does its mean."""

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.data.counting import occurrences

_FEWEST_ROWS = 30
_MOST_ROWS = 20_000
_MOST_CLASSES = 20
_RANK_CORRELATION = 0.92
_ENTROPY_EXPLAINED = 0.8


def gives_away(column: Floats, column_is_number: bool, label: Floats, label_is_number: bool) -> bool:
    both = np.flatnonzero(np.isfinite(column) & np.isfinite(label))
    both = both[:: len(both) // _MOST_ROWS + 1]
    column, label = column[both], label[both]
    if len(both) < _FEWEST_ROWS or np.ptp(column) == 0 or np.ptp(label) == 0:
        return False
    continuous = label_is_number and len(occurrences(label)[0]) > _MOST_CLASSES
    if continuous and column_is_number:
        return bool(abs(np.corrcoef(_ranks(column), _ranks(label))[0, 1]) > _RANK_CORRELATION)
    # Groups of ten rows or more: smaller ones would be pure by chance.
    most = min(len(both) // 10, 100)
    groups = _groups(column, most if column_is_number else len(both))
    classes = _groups(label, 4 if continuous else len(both))
    if groups.max() >= most:
        return False
    left = _entropy(groups * (classes.max() + 1) + classes) - _entropy(groups)
    return left < (1 - _ENTROPY_EXPLAINED) * _entropy(classes)


def _ranks(values: Floats) -> Floats:
    """From 0 to 1; ties share theirs."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - counts / 2)[index] / len(values)
    return ranks


def _groups(values: Floats, most: int) -> Ints:
    distinct, _ = occurrences(values)
    return (distinct.searchsorted(values) if len(distinct) <= most else _ranks(values) * most).astype(
        np.int64
    )


def _entropy(groups: Ints) -> float:
    counts = np.bincount(groups)
    shares = counts[counts > 0] / len(groups)
    return float(-(shares * np.log(shares)).sum())
