"""Rows that are exact copies of each other, more often than coarse columns explain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from kinscore.arrays import Floats, Ints
from kinscore.data.counting import occurrences
from kinscore.data.survey.head import Head, row_codes

_MOST_COLUMNS = 24
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.1
_BY_CHANCE = 3
_RARE, _CLOSE = 0.02, 0.9


@dataclass(frozen=True)
class Copies:
    places: list[int]
    """The columns in which they agree."""
    share: float
    """Of the rows, those that repeat an earlier one."""
    is_plain: bool
    """Whether hardly any two people would agree in those columns by chance."""


def find_copies(head: Head, places: Sequence[int]) -> Copies | None:
    """Chance is judged by dealing out the finest column anew, which leaves the others' dependence alone."""
    cells = pl.DataFrame({str(at): head.cells(at) for at in places})
    repeating = cells.select(column for column in cells if column.n_unique() < head.rows)
    if not repeating.width or repeating.hash_rows().is_duplicated().sum() < _FEWEST_ROWS:
        return None
    places = [at for at in places if head.distinct(at) > 1 and not _numbers_rows(head, at)]
    places = sorted(places, key=head.distinct, reverse=True)
    if len(places) < 2 or head.distinct(places[0]) == head.rows:
        return None
    filled = head.codes(places[0]) >= 0
    columns = [head.codes(at)[filled] for at in places]
    rows = row_codes(columns)
    sizes = _sizes(rows)
    if (sizes > 1).sum() < _FEWEST_ROWS:
        return None
    # What follows from the finest column is dealt out with it, such as the year of birth with the age. But
    # where that column tells the people apart, all else follows from it.
    finest = head.distinct(places[0])
    is_coarse = 2 * finest < rows.max() or _fills_its_steps(head.numbers(places[0]))
    moved = [
        at == 0
        or (
            is_coarse
            and (row_codes([columns[0], codes]).max() < finest or _go_together(head, places[0], places[at]))
        )
        for at, codes in enumerate(columns)
    ]

    def by_chance(kept: Ints) -> Ints:
        dealt = np.random.default_rng(0).permutation(kept)
        return _sizes(
            row_codes([codes[dealt if m else kept] for codes, m in zip(columns, moved, strict=True)])
        )

    expected = by_chance(np.arange(len(rows)))
    alone, expected_alone = int((sizes == 1).sum()), int((expected == 1).sum())
    fewer = expected_alone - alone
    is_many = fewer >= _LEAST_SHARE * len(rows) and len(rows) - alone > _BY_CHANCE * (
        len(rows) - expected_alone
    )
    # Among coarse columns most rows have a twin anyway, but some stand alone.
    is_many = fewer >= _FEWEST_ROWS and (is_many or _BY_CHANCE**2 * alone < expected_alone)
    if not is_many and sizes.max() < max(_FEWEST_ROWS, _BY_CHANCE * expected.max()):
        return None
    firsts = np.unique(rows, return_index=True)[1]
    named = places[:_MOST_COLUMNS]
    is_plain = (by_chance(firsts) > 1).mean() <= _RARE
    is_plain = is_plain and row_codes(columns[:_MOST_COLUMNS]).max() == rows.max()
    return Copies(sorted(named), (len(rows) - len(firsts)) / head.rows, bool(is_plain))


def _go_together(head: Head, first: int, second: int) -> bool:
    both = np.stack([head.numbers(first), head.numbers(second)])
    both = both[:, ~np.isnan(both).any(axis=0)]
    return both.size > 0 and bool(np.ptp(both, axis=1).all() and np.abs(np.corrcoef(both)).min() > _CLOSE)


def _fills_its_steps(numbers: Floats) -> bool:
    """Whether most neighbouring values are one step apart, so that many rows share one by chance."""
    steps = np.diff(occurrences(numbers)[0])
    return len(steps) > 0 and bool(np.median(steps) < 1.5 * steps.min())


def _sizes(rows: Ints) -> Ints:
    """How many rows are like each."""
    return np.bincount(rows)[rows]


def _numbers_rows(head: Head, at: int) -> bool:
    """Such as the line numbers of an export, which differ between copies."""
    if head.distinct(at) < head.rows:
        return False
    numbers = head.numbers(at)
    return bool(np.isnan(numbers).all() or (numbers == np.rint(numbers)).all())
