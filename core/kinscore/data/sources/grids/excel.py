"""Excel and OpenDocument workbooks."""

import hashlib
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema.spelling import quoted
from kinscore.data.sources.grids.grid import Line, Row, filled, read_grid, spelt
from kinscore.data.sources.limits import MAX_SHEET_REACH, MAX_WORKBOOK_MEMORY
from kinscore.data.sources.table import Table, first_line, stated_or_only
from kinscore.data.sources.typed.columns import as_cells
from kinscore.errors import InputError

_PROGRAM = Path(__file__).with_name("workbook_process.py")
_WAY_OUT = "Delete stray cells outside the table (Ctrl+End goes to the last), or save it as CSV."


class Workbook:
    """A workbook that is open in a process of its own."""

    def __init__(self, path: Path) -> None:
        self._path = path
        command = [sys.executable, "-P", _PROGRAM, path, str(MAX_WORKBOOK_MEMORY)]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            list(map(str, command)), stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )
        self._names: list[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    @property
    def names(self) -> list[str]:
        if self._names is None:
            self._names = self._receive(self._path)
        return self._names

    def _receive(self, place: object) -> Any:
        assert self._process.stdout is not None
        try:
            answer = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise InputError(
                f"{place} takes more than the limit of {MAX_WORKBOOK_MEMORY / 1e9:g} GB of memory. {_WAY_OUT}"
            ) from None
        if isinstance(answer, ValueError):
            way_out = _WAY_OUT if "limit" in str(answer) else "Save it again, without a password."
            raise InputError(f"{self._path} cannot be read as a workbook ({first_line(answer)}). {way_out}")
        return answer

    def sheet(self, name: str, most: int | None = None) -> tuple[int, int, Iterator[Line]]:
        """Its height and width from A1 on, and its rows that hold something. All must be taken."""
        assert self._process.stdin is not None and name in self.names
        place = f"{self._path}: the sheet {quoted(name)}"
        pickle.dump((name, most), self._process.stdin)
        self._process.stdin.flush()
        height, width = self._receive(place)
        if most is None and height * width > MAX_SHEET_REACH:
            raise InputError(
                f"{place} reaches to row {height:,} and column {width:,}, which makes {height * width:,} "
                f"cells. The limit is {MAX_SHEET_REACH:,}. {_WAY_OUT}"
            )
        return height, width, (line for part in iter(lambda: self._receive(place), []) for line in part)

    def chosen(self, stated: str | None) -> str:
        names = self.names
        if stated is None and len(names) > 1:
            names = [name for name in names if list(self.sheet(name, 1)[2])]
        return stated_or_only(str(self._path), "sheet", names, stated)


def read_excel(path: Path, mapping: SiteMapping) -> Table:
    digest = hashlib.sha256()

    def lines() -> Iterator[Line]:
        """The digest runs over every row from the first on, also the empty ones. Ledgers hold it."""
        with Workbook(path) as book:
            height, width, rows = book.sheet(book.chosen(mapping.sheet))
            done, empty = 0, repr([""] * width).encode()
            for number, row in rows:
                for _ in range(number - done - 1):
                    digest.update(empty)
                digest.update(repr(list(map(spelt, row))).encode())
                done = number
                yield number, row
            for _ in range(height - done):
                digest.update(empty)

    def columns(rows: Iterator[Row], names: Sequence[str]) -> list[pl.Series]:
        return [
            as_cells([None if cell == "" else cell for cell in column], mapping.mark_of(name))
            for name, column in zip(names, zip(*rows, strict=True), strict=True)
        ]

    table = read_grid(str(path), filled(lines()), mapping, columns)
    table.fingerprint = digest.hexdigest
    if mapping.sheet is not None:
        table.notes.append(f"{path}: reading the sheet {quoted(mapping.sheet)}.")
    return table
