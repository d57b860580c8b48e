"""CSV, TSV and their kin, read in pieces of bounded size.

One quote that is left open would swallow the rows below it. So either all quotes of a file follow RFC 4180,
under which an open one always shows, or the mapping says `stray_quotes`, and then each line is one row.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np
import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema.spelling import quoted
from kinscore.data.sources.grids.grid import NOTHING, Line, Row, Run, filled, read_grid, rows_watched
from kinscore.data.sources.grids.text import TextFile
from kinscore.data.sources.limits import MAX_LINE_LENGTH
from kinscore.data.sources.table import Batch, Table
from kinscore.errors import InputError

Piece = tuple[int, str]
"""Whole rows as text, with the number of the first line."""
_FEWEST_TO_COMPARE = 20
_BELOW_ANY_HEADER = 1000
_CELLS_AT_A_TIME = 2**14
"""As objects of Python's. With many more, its collector takes longer than the parser."""

# A long note in a column that nobody scores must not stop the reading.
csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_LENGTH))


class StrayQuoteError(InputError):
    """A quote that neither begins nor ends a cell."""


class Delimited:
    """A text file's rows, each as long as it is written. It is read once."""

    def __init__(self, path: Path, mapping: SiteMapping) -> None:
        self.file, self._origin = TextFile(path, mapping), str(path)
        self._separator, self._has_strays = mapping.separator or ",", mapping.stray_quotes
        ends = f"{re.escape(self._separator)}\n"
        self._quoted_cells = re.compile(f'(?:[^"]*[{ends}] *"(?:[^"]++|"")*+"(?= *[{ends}]))*+')

    def pieces(self) -> Iterator[Piece]:
        if self._has_strays:
            yield from self.file.pieces()
            return
        line, held = 1, ""
        for _, text in self.file.pieces():
            text = held + text
            end, is_open = len(text), text.count('"') % 2
            while is_open:  # A quoted cell runs on into the next piece.
                start = text.rfind("\n", 0, text.rfind('"', 0, end)) + 1
                end, is_open = start, 1 - text.count('"', start, end) % 2
            self._check_quotes(line, text if len(text) - end > MAX_LINE_LENGTH else text[:end])
            yield line, text[:end]
            line, held = line + text.count("\n", 0, end), text[end:]
        self._check_quotes(line, held)

    def _check_quotes(self, line: int, text: str) -> None:
        if '"' not in text:
            return
        text = "\n" + text
        sound = self._quoted_cells.match(text)
        assert sound is not None
        if (at := text.find('"', sound.end())) < 0:
            return
        line += text.count("\n", 1, at)
        alone = text[text.rfind("\n", 0, at) + 1 : text.index("\n", at) + 1]
        list(self.rows([(line, alone)], one_each=True))
        raise StrayQuoteError(
            f"{self._origin}, row {line}: a quote stands inside a cell. Quote the whole cell and double the "
            "quotes in it. Or, if no cell holds a line break, set stray_quotes = true in the mapping."
        )

    def rows(self, pieces: Iterable[Piece], *, one_each: bool = False) -> Iterator[Line]:
        """With `one_each`, no row may take more than one line."""
        separator, one_each = self._separator, one_each or self._has_strays
        for first, text in pieces:
            # A last cell that is left open runs on into the added line, and so shows.
            lines: Iterable[str] = io.StringIO(text + "\n")
            if separator == " ":
                lines = (line.strip() + "\n" for line in lines)
            reader, done = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
            for row in reader:
                if reader.line_num > done + 1 and (one_each or self._holds_a_row(row)):
                    raise InputError(
                        f"{self._origin}, row {first + done}: a quote is left open. Close it, or export the "
                        "file again if it is cut off."
                    )
                yield first + done, row
                done = reader.line_num

    def lines(self, mapping: SiteMapping) -> Iterator[Line]:
        """The rows that are not blank. Where there is nothing to parse, they are split many at a time."""
        separator, width = self._separator, 0
        for first, text in self.pieces():
            is_plain = '"' not in text and separator != " " and f"{separator} " not in text
            if (
                is_plain
                and first > _BELOW_ANY_HEADER
                and width
                and text.count("\n") > rows_watched(width, mapping)
            ):
                lines = pl.Series([text[:-1]]).str.split("\n").explode()
                alike = lines.str.count_matches(separator, literal=True) == width - 1
                sound = (
                    alike & ~lines.str.starts_with(" ") & (lines.str.strip_chars(NOTHING + separator) != "")
                )
                if sound.all():
                    many = len(lines) - rows_watched(width, mapping)
                    yield first, Run(lines[:many].str.split(separator).explode(), width)
                    first, text = first + many, "\n".join(lines[many:]) + "\n"
            for line in filled(self.rows([(first, text)])):
                width = len(line[1])
                yield line

    def _holds_a_row(self, row: Sequence[str]) -> bool:
        """Whether a cell has a whole row inside it, as when a later quote happens to close an open one."""
        later_lines = (part for cell in row for part in cell.split("\n")[1:])
        return len(row) > 2 and any(part.count(self._separator) == len(row) - 1 for part in later_lines)


def read_delimited(path: Path, mapping: SiteMapping) -> Table:
    text = Delimited(path, mapping)
    table = read_grid(str(path), text.lines(mapping), mapping, _columns)
    table.fingerprint = text.file.digest.hexdigest

    def watched(batches: Iterator[Batch]) -> Iterator[Batch]:
        ends = pl.Series(dtype=pl.String)
        for batch in batches:
            ends = batch.columns[-1].fill_null("")
            yield batch
        lengths = ends.str.len_chars().to_numpy()
        if not text.file.is_ended and len(ends) > _FEWEST_TO_COMPARE and lengths[-1] < lengths[:-1].min():
            table.notes.append(
                f"{path} may be cut off: it has no last line end, and its last cell, {quoted(ends[-1])}, is "
                "shorter than those above it."
            )

    table.batches = watched(table.batches)
    return table


def _columns(rows: Iterator[Row], names: Sequence[str]) -> list[pl.Series]:
    """By way of one long column, as Polars has a fixed cost for each that it makes."""
    width, parts = len(names), list[pl.Series]()
    for _, alike in groupby(rows, type):
        while some := list(islice(alike, 1 + _CELLS_AT_A_TIME // width)):
            runs = [row.cells for row in some if isinstance(row, Run)] if type(some[0]) is Run else []
            parts += runs or [pl.Series(list(chain.from_iterable(some)), dtype=pl.String)]
    cells = pl.concat(parts, rechunk=True).replace("", None)
    cells, count = cells.gather(np.arange(len(cells)).reshape(-1, width).T.ravel()), len(cells) // width
    return [cells.slice(at * count, count) for at in range(width)]
