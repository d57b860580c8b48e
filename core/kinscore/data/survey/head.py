"""A source's first rows, held in memory so that its columns can be seen side by side."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from kinscore.arrays import Floats, Ints
from kinscore.data.mapping import ColumnMapping
from kinscore.data.parse.cells import Distinct, NumberReader, recoded
from kinscore.data.parse.numerals import readings
from kinscore.data.schema.spelling import BLANK_NUMBERS, BLANKS, value_key
from kinscore.data.sources.table import BATCH_CELLS, Batch, Table

_MOST_ROWS = 50_000


class Head:
    def __init__(self, table: Table, again: Callable[[], Table]) -> None:
        """`again` opens the source once more, which only a source too large to hold may need."""
        self.table, self._again = table, again
        self._held: list[Batch] = []
        self._rest: Iterator[Batch] | None = table.batches
        self.rows, self.is_whole = 0, True
        for batch in table.batches:
            self._held.append(batch)
            self.rows += len(batch.lines)
            if self.rows >= _MOST_ROWS or self.rows * len(batch.columns) >= BATCH_CELLS:
                self.rows, self.is_whole = min(self.rows, _MOST_ROWS), False
                break
        self.entries: dict[int, ColumnMapping] = {}
        """How the site's mapping reads some of the columns."""
        self._numbers: dict[int, Floats] = {}
        self._codes: dict[int, Ints] = {}

    def batches(self) -> Iterator[Batch]:
        """All of the source, from its first row."""
        if self.is_whole:
            return iter(self._held)
        rest, self._rest = self._rest, None
        return self._again().batches if rest is None else chain(self._held, rest)

    def cells(self, at: int) -> pl.Series:
        parts = [batch.columns[at] for batch in self._held]
        if len(parts) == 1 and self.is_whole:
            return parts[0]
        if len({part.dtype for part in parts}) != 1:
            parts = [pl.Series(dtype=pl.String), *(part.cast(pl.String) for part in parts)]
        return pl.concat(parts).head(self.rows)

    def entry(self, at: int) -> ColumnMapping:
        return self.entries.get(at) or ColumnMapping()

    def numbers(self, at: int) -> Floats:
        """As written, before any scale. NaN where a cell is none, and throughout for a column of words."""
        if at not in self._numbers:
            entry = ColumnMapping(missing=self.entry(at).missing)
            reader, cells = NumberReader(self.table.marks[at], entry), recoded(self.cells(at), self.entry(at))
            first = [
                cell
                for cell in cells.head(20).cast(pl.String)
                if cell and value_key(cell) not in BLANK_NUMBERS
            ]
            is_words = len(first) > 5 and not any(map(readings, first))
            numbers = np.full(self.rows, np.nan) if is_words else reader.read(cells).values
            self._numbers[at] = np.where(np.isfinite(numbers), numbers, np.nan)
        return self._numbers[at]

    def codes(self, at: int) -> Ints:
        """A number from 0 for each distinct value, and -1 for a blank."""
        if at not in self._codes:
            cells = Distinct.of(self.cells(at))
            blanks, known = {*BLANKS, *self.entry(at).missing}, dict[str, int]()
            texts = (text.strip() for text in cells.texts)
            codes = [-1 if text.lower() in blanks else known.setdefault(text, len(known)) for text in texts]
            self._codes[at] = np.array(codes, dtype=np.int64)[cells.index]
        return self._codes[at]

    def distinct(self, at: int) -> int:
        return int(self.codes(at).max(initial=-1)) + 1

    def keys(self, at: int) -> Distinct:
        """Each row's value in the schema's words, however it is spelt."""
        distinct = Distinct.of(recoded(self.cells(at), self.entry(at)))
        return Distinct([value_key(text) for text in distinct.texts], distinct.index)


def row_codes(columns: Sequence[Ints]) -> Ints:
    """One number from 0 for each distinct row of these codes."""
    hashes = pl.DataFrame({str(at): codes for at, codes in enumerate(columns)}).hash_rows()
    return hashes.rank("dense").to_numpy().astype(np.int64) - 1
