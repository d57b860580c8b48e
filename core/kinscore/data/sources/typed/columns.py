"""Columns whose cells have types, as the numbers and the text of a table."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.numerals import Mark
from kinscore.data.schema.spelling import tidy
from kinscore.data.sources.limits import check_columns
from kinscore.data.sources.table import Batch, Table, batch_rows, first_line
from kinscore.errors import InputError

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_MOST_UNREADABLE = 20
"""With more such columns, it is the file that is damaged."""
_FRACTIONS = (float, Decimal, np.floating, timedelta)
_BYTES = (bytes, bytearray)
_EXACT_BELOW = 2**53


@dataclass(frozen=True)
class Unreadable:
    """Stands for the cells of a column that cannot be read, which matters only if the column is wanted."""

    cause: str


Values: TypeAlias = pl.Series | Sequence[Any]
"""A Polars column, or Python values of any mix of types."""
Column: TypeAlias = Values | Unreadable


def typed_table(
    origin: str, names: Sequence[str], pieces: Iterable[Sequence[Column]], mapping: SiteMapping
) -> Table:
    """A table from pieces of typed columns. Its fingerprint is that of the cells."""
    check_columns(origin, len(names))
    digest, unreadable = hashlib.sha256(repr(list(names)).encode()), dict[int, str]()
    plain = (_readable(piece, unreadable) for piece in pieces)
    first = next(plain, None)
    if not first or not len(first[0]):
        raise InputError(f"{origin} has no rows.")
    names, undecodable = [tidy(name) for name in names], dict[int, bytes]()
    marks, encoding = list(map(mapping.mark_of, names)), mapping.encoding or "utf-8"

    def as_text(at: int, column: Values, done: int) -> Values:
        cells: list[Any] = []
        try:
            for cell in column:
                cells.append(cell.decode(encoding) if isinstance(cell, _BYTES) else cell)
        except UnicodeError:
            unreadable.setdefault(at, f"row {done + len(cells) + 1} is not text in {encoding}")
            undecodable.setdefault(at, b"\n".join(map(_as_bytes, column)))
            return [None] * len(column)
        return cells

    def batches() -> Iterator[Batch]:
        done = 0
        for columns in chain([first], plain):
            cells = []
            for at, (column, mark) in enumerate(zip(columns, marks, strict=True)):
                kinds = set() if isinstance(column, pl.Series) else _kinds(column)
                recorded = _recorded(column, kinds)
                digest.update(_content(recorded))
                if any(issubclass(kind, _BYTES) for kind in kinds):
                    column = as_text(at, column, done)
                as_it_is = recorded.dtype != pl.String or _is_plain(kinds)
                cells.append(recorded if as_it_is else as_cells(column, mark))
            count = len(columns[0])
            yield Batch(cells, np.arange(done, done + count, dtype=np.int64) + 1)
            done += count

    return Table(
        origin,
        names,
        batches(),
        marks,
        fingerprint=digest.hexdigest,
        unreadable=unreadable,
        undecodable=undecodable,
    )


def _as_bytes(cell: object) -> bytes:
    return bytes(cell) if isinstance(cell, _BYTES) else str(cell).encode(errors="replace")


def sliced(columns: Sequence[Column]) -> Iterator[list[Column]]:
    step = batch_rows(len(columns))
    for start in range(0, _length(columns), step):
        yield [each if isinstance(each, Unreadable) else each[start : start + step] for each in columns]


def _length(columns: Sequence[Column]) -> int:
    return next((len(column) for column in columns if not isinstance(column, Unreadable)), 0)


def _readable(piece: Sequence[Column], unreadable: dict[int, str]) -> list[Values]:
    columns: list[Values] = []
    for at, column in enumerate(piece):
        if isinstance(column, pl.Series):
            kind = column.dtype
            try:
                column = _plain(column)
            except (*POLARS_ERRORS, ValueError, OverflowError):
                column = Unreadable(f"it holds values of the type {kind} that are no number, text or date")
        if isinstance(column, Unreadable):
            unreadable[at] = column.cause
            column = [None] * _length(piece)
        columns.append(column)
    return columns


def _plain(column: pl.Series) -> Values:
    """The column as text, numbers or Python values. A duration is a number of days."""
    kind = column.dtype
    if isinstance(kind, pl.Decimal) and kind.scale:
        return column.cast(pl.Float64)
    if kind.is_numeric() or kind == pl.String:
        return column
    if kind == pl.Duration:
        return column.dt.total_milliseconds() / 86_400_000
    if kind.is_nested() or kind in (pl.Object, pl.Binary):
        return column.to_list()
    if isinstance(kind, pl.Datetime):
        # Polars gives the last of its times, in 2262, for an INT96 time that is out of its range.
        column = column.set((column.to_physical() == 2**63 - 1).fill_null(False), None)
    if isinstance(kind, pl.Datetime) and (
        zone := re.fullmatch(r"([-+])(\d\d):?(\d\d)", kind.time_zone or "")
    ):
        # Polars knows no zone such as +05:30, so the local time is worked out here.
        offset = timedelta(hours=int(zone[2]), minutes=int(zone[3])) * int(f"{zone[1]}1")
        column = column.to_physical().cast(pl.Datetime(kind.time_unit)) + offset
    return column.cast(pl.String)


def _recorded(column: Values, kinds: set[type] | None = None) -> pl.Series:
    """The form in which cells are digested. Ledgers hold these digests, so it must not change."""
    if isinstance(column, pl.Series):
        return column
    if (kinds or _kinds(column)) == {float}:
        return pl.Series(column, dtype=pl.Float64)
    return _text_column([None if value is None else str(value) for value in column])


def _kinds(values: Values) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _is_plain(kinds: set[type]) -> bool:
    """Whether such values are safe to write out as text."""
    return not any(issubclass(kind, _FRACTIONS + _BYTES) for kind in kinds)


def _text_column(texts: Sequence[str | None]) -> pl.Series:
    try:
        return pl.Series(texts, dtype=pl.String)
    except UnicodeError:  # Python's strings can hold half of a surrogate pair.
        return pl.Series([text and text.encode(errors="replace").decode() for text in texts], dtype=pl.String)


def _content(column: pl.Series) -> bytes:
    if column.dtype == pl.String:
        text: str = column.fill_null("").str.join("\0")[0]
        return text.encode()
    return column.cast(pl.Float64).to_numpy().tobytes()


def as_cells(values: Values, mark: Mark | None) -> pl.Series:
    """Python values as one column, in which a number means the same whatever the decimal mark of its text."""
    kinds = _kinds(values)
    if kinds == {float} or _is_plain(kinds):
        return _recorded(values, kinds)
    if all(kind is int or issubclass(kind, _FRACTIONS) for kind in kinds):
        numbers = pl.Series([None if value is None else float(_numeral(value)) for value in values])
        # An identifier can have more digits than a float keeps.
        if not (numbers.abs() >= _EXACT_BELOW).any():
            return numbers

    def text(value: Any) -> str:
        if not isinstance(value, _FRACTIONS):
            return str(value)
        numeral = _numeral(value)
        if mark == "." or "." not in numeral:
            return numeral
        sign, digits, exponent = Decimal(numeral).as_tuple()
        return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"

    return _text_column([None if value is None else text(value) for value in values])


def _numeral(value: Any) -> str:
    text = str(value / timedelta(days=1) if isinstance(value, timedelta) else value)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text.lower() else text


def each_readable(
    names: Sequence[str],
    read: Callable[[Sequence[str]], Sequence[Values]],
    errors: tuple[type[BaseException], ...],
) -> list[Column]:
    """The named columns. Where reading them fails, halves are read until the faulty columns stand alone."""
    failures: list[BaseException] = []

    def halves(part: Sequence[str]) -> list[Column]:
        try:
            return list(read(part))
        except errors as error:
            if len(part) > 1:
                return halves(part[: len(part) // 2]) + halves(part[len(part) // 2 :])
            failures.append(error)
            if len(failures) >= min(len(names), _MOST_UNREADABLE):
                raise
            return [Unreadable(first_line(error))]

    return halves(names)
