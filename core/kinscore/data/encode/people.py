"""One row for each person. Which that is depends on no one else's rows."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints
from kinscore.data.encode.coding import Coder
from kinscore.data.encode.findings import Findings
from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.cells import Distinct, NumberReader
from kinscore.data.parse.numerals import Mark
from kinscore.data.schema.columns import ANY_DATE
from kinscore.data.schema.spelling import BLANKS, code_key, value_key

_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?[.\d]* ?([ap])?", re.IGNORECASE)
_BETWEEN = "\x00"


def persons(columns: Sequence[pl.Series]) -> Distinct:
    """Whose each row is, by the columns that name a person. A row that says nothing has the empty text."""
    parts = [Distinct.of(column) for column in columns]
    codes = [np.array([_spelt(text) for text in part.texts], dtype=object)[part.index] for part in parts]
    names = [_BETWEEN.join(row) if any(row) else "" for row in zip(*codes, strict=True)]
    return Distinct.of(pl.Series(names, dtype=pl.String))


def _spelt(text: str) -> str:
    return "" if value_key(text) in BLANKS else code_key(text)


class People:
    def __init__(self, keeps_latest: bool) -> None:
        self._sign = 1 if keeps_latest else -1
        self._best: dict[str, tuple[float, int, str]] = {}
        """Each person's best row so far: its rank, its signed position and its spelling of them."""
        self.joined: tuple[str, str] | None = None
        """Two identifiers that differ only in zeros, and are taken for one person."""
        self.rows = 0

    def offer(self, whose: Distinct, when: Floats, start: int, usable: NDArray[np.bool_]) -> None:
        """Leave `usable` only the rows that are their person's best so far. An undated row comes last."""
        people = [(_BETWEEN.join(map(value_key, text.split(_BETWEEN))), text) for text in whose.texts]
        ranks = np.where(np.isnan(when), -np.inf, self._sign * when).tolist()
        for row in np.flatnonzero(usable).tolist():
            person, code = people[whose.index[row]]
            self.rows += 1
            offered = (ranks[row], self._sign * (start + row), code)
            best = self._best.setdefault(person, offered)
            if best[2] != code:
                self.joined = (best[2], code)
            usable[row], self._best[person] = offered >= best, max(offered, best)

    @property
    def repeats(self) -> int:
        return self.rows - len(self._best)

    def chosen(self) -> Ints:
        """The positions of the rows to keep, once all are offered."""
        return np.abs(np.fromiter((position for _, position, _ in self._best.values()), np.int64))


class Moments:
    """The column that orders a person's rows: numbers, such as a year or a visit's, or dates."""

    def __init__(
        self, name: str, mark: Mark | None, mapping: SiteMapping, findings: Findings, day_first: bool | None
    ) -> None:
        self._numbers = NumberReader(mark, mapping.of(name), unit="")
        self._dates = Coder(name, ANY_DATE, mark, mapping, findings, day_first)

    def read(self, column: pl.Series, lines: Ints) -> Floats:
        from kinscore.data.parse.dates import SERIAL_OF_EPOCH

        numbers = self._numbers.read(column)
        self._dates.refuse_unstated_groups(column, lines)
        if len(numbers.unread):
            dates = column.gather(numbers.unread)
            days = self._dates.code(dates, lines[numbers.unread]) + Distinct.of(dates).each(_part_of_day)
            numbers.values[numbers.unread] = days + SERIAL_OF_EPOCH
        return numbers.values


def _part_of_day(text: str) -> float:
    match = _TIME_OF_DAY.search(text)
    if match is None:
        return 0.0
    hours, minutes, seconds = (int(part or 0) for part in match.groups()[:3])
    if match[4]:
        hours = hours % 12 + 12 * (match[4].lower() == "p")
    return (hours + minutes / 60 + seconds / 3600) / 24
