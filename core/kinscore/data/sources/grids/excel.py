"""Excel and OpenDocument workbooks."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema.spelling import quoted
from kinscore.data.sources.grids.grid import data_rows, find_heading, is_blank
from kinscore.data.sources.grids.sheet_extents import Extent, Gaps
from kinscore.data.sources.grids.sheet_sizes import bounded, check_sheet
from kinscore.data.sources.table import Batch, Table, batch_rows, choose, first_line
from kinscore.data.sources.typed.columns import as_cells, text_marks
from kinscore.errors import InputError

_TOP_ROWS, _NAME_ROWS = 1000, 50


@contextmanager
def _reading(origin: str) -> Iterator[None]:
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # On some damaged files calamine panics, which is no Exception.
        raise InputError(
            f"{origin} cannot be read as a workbook ({first_line(error)}). Save it again, without a password."
        ) from None


@dataclass(frozen=True)
class _Sheet:
    origin: str
    cells: CalamineSheet
    gaps: Gaps

    def rows(self) -> Iterator[list[Any]]:
        """From the cell A1 on, as in the file. calamine leaves out the empty columns at the left."""
        margin: list[Any] = [""] * (self.cells.start[1] if self.cells.start else 0)
        with _reading(self.origin):
            for at, row in enumerate(self.cells.iter_rows()):
                if at in self.gaps:
                    yield from repeat(margin + [""] * len(row), self.gaps[at])
                yield margin + row


def read_excel(path: Path, expected: Collection[str], mapping: SiteMapping) -> Table:
    origin = str(path)
    name, sheet, is_one_of_many = _sheet(path, expected, mapping)
    top = list(islice(sheet.rows(), _TOP_ROWS))
    spelt = [[_text(cell) for cell in row] for row in top]
    heading = find_heading(origin, spelt, expected, mapping, None)
    notes, dialect, width = list(heading.notes), heading.dialect, len(heading.names)
    if is_one_of_many:
        dialect["sheet"] = name
        notes.append(f"{origin}: reading the sheet {quoted(name)}.")
    samples, texts = (list(zip(*rows[heading.start :], strict=True)) for rows in (top, spelt))
    marks = text_marks(origin, heading.names, samples, texts, mapping, notes)
    digest = hashlib.sha256()

    def filled() -> Iterator[tuple[int, list[Any]]]:
        empty = [""] * width
        recorded_empty = repr(empty).encode()
        for at, row in enumerate(sheet.rows()):
            if row == empty:
                digest.update(recorded_empty)
                continue
            text = list(map(_text, row))
            digest.update(repr(text).encode())
            if at >= heading.start and not is_blank(text):
                yield at + 1, [None if cell == "" else cell for cell in row]

    def pieces() -> Iterator[Batch]:
        rows = filled()
        while part := list(islice(rows, batch_rows(width))):
            columns = zip(*(row for _, row in part), strict=True)
            cells = [as_cells(column, mark, None) for column, mark in zip(columns, marks, strict=True)]
            yield Batch(cells, np.array([line for line, _ in part], dtype=np.int64))

    return Table(
        origin,
        heading.names,
        data_rows(origin, pieces(), heading, mapping, notes),
        marks,
        sheet.cells.height,
        heading.headed,
        notes=notes,
        fingerprint=digest.hexdigest,
        dialect=dialect,
    )


def _sheet(path: Path, expected: Collection[str], mapping: SiteMapping) -> tuple[str, _Sheet, bool]:
    origin = str(path)
    with _reading(origin), path.open("rb") as file:
        content, gaps = bounded(origin, file, mapping.sheet)
        content.seek(0)
        with CalamineWorkbook.from_filelike(content) as book:

            def load(name: str) -> _Sheet:
                return _Sheet(origin, book.get_sheet_by_name(name), gaps.get(name, {}))

            names = book.sheet_names
            if mapping.sheet is not None:
                names = [choose(origin, "sheet", dict.fromkeys(names, ()), mapping.sheet, ())]
            tops = {}
            for name in names:
                sheet = load(name)
                if end := sheet.cells.end:
                    check_sheet(origin, name, Extent(end[0] + 1, end[1] + 1))
                    tops[name] = [list(map(_text, row)) for row in islice(sheet.rows(), _NAME_ROWS)]
                if len(names) > 1:
                    del sheet  # So that only one is in memory at a time.
            name = choose(origin, "sheet", tops, None, expected)
            return name, load(name) if len(names) > 1 else sheet, len(tops) > 1


def _text(cell: object) -> str:
    """The form in which cells are digested. Ledgers hold these digests, so it must not change."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    return str(cell)
