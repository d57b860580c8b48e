"""Finding the table in a sheet or a text file, between its titles and its totals."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.numerals import Mark, decimal_marks, readings
from kinscore.data.schema.spelling import BLANK_NUMBERS, BLANKS, counted, name_key, tidy, value_key
from kinscore.data.sources.limits import check_columns
from kinscore.data.sources.table import Batch, Dialect, numbered
from kinscore.errors import InputError

Row = Sequence[str]

_MOST_TITLE_ROWS = 50
_MOST_HEADER_ROWS = 6
_MOST_FOOTER_ROWS = 5
_TYPED_ROWS = 20
_TOTALS = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|totaal|mean|average):?")


@dataclass(frozen=True)
class Heading:
    names: list[str]
    headed: bool
    start: int
    """How many rows stand above the first row of data."""
    marks: list[Mark | None]
    notes: list[str]
    dialect: Dialect
    """Under these keys of a mapping, nothing would be guessed. `footer` is known once the rows are read."""


def is_blank(row: Row) -> bool:
    return not any(cell.strip(" \t\x00\x1a\xa0") for cell in row)


def find_heading(
    origin: str, rows: Sequence[Row], expected: Collection[str], mapping: SiteMapping, separator: str | None
) -> Heading:
    """Read the top of a grid. `expected` are names that its header probably has."""
    check_columns(origin, max(map(len, rows), default=0))
    filled = [
        (at, row) for at, row in enumerate(rows) if at >= (mapping.skip_rows or 0) and not is_blank(row)
    ]
    if not filled:
        raise InputError(f"{origin} is empty. Export it again.")
    widths = Counter(len(row) for _, row in filled)
    width = max(widths, key=lambda size: (widths[size], size))
    body = [row for _, row in filled if len(row) == width]
    # R writes no name above its row names.
    top = [(at, row) for at, row in filled[:_MOST_TITLE_ROWS] if len(row) >= width - 1]
    header, first = _split([row for _, row in top], body, expected, mapping)
    if first >= len(top):
        raise InputError(f"{origin} has a header but no rows. Export it again.")

    notes: list[str] = []
    dialect: Dialect = {"header": header is not None, "footer": False}
    names, start = numbered(width), top[first][0]
    if header is not None:
        names = [tidy(cell) for cell in top[header][1]]
        if len(names) < width:
            ends_empty = not any(cells[-1].strip() for cells in body)
            names = [*names, ""] if ends_empty else ["", *names]
        while len(names) > width and not names[-1]:
            names.pop()
        # A short row under the header is a fault to report, not a title to skip.
        start = top[first - 1][0] + 1
        if first - header > 1 and not mapping.header_rows:
            dialect["header_rows"] = first - header
            notes += [
                f"{origin}: row {at + 1}, under the header, holds no data and is skipped."
                for at, _ in top[header + 1 : first]
            ]
    elif width > 1 and not any(cells[-1].strip() for cells in body):
        names[-1] = ""
        notes.append(f"{origin}: its rows end in an empty cell, which is given no number.")
    skipped = top[first if header is None else header][0]
    if above := sum(at < skipped for at, _ in filled):
        notes.append(f"{origin}: skipped {counted(above, 'row')} above the table.")
    if not above or skipped <= _MOST_TITLE_ROWS:
        dialect["skip_rows"] = skipped if above else 0

    if mapping.decimal:
        return Heading(names, header is not None, start, [mapping.decimal] * len(names), notes, dialect)
    data = [row for row in rows[start:] if len(row) == len(names)]
    columns = list(zip(*data, strict=True)) or [() for _ in names]
    return Heading(names, header is not None, start, decimal_marks(columns, separator), notes, dialect)


def _split(
    top: Sequence[Row], body: Sequence[Row], expected: Collection[str], mapping: SiteMapping
) -> tuple[int | None, int]:
    """Which of the `top` rows is the header, if any, and which is the first row of data."""
    if mapping.header is False:
        return None, 0
    headed = mapping.header or mapping.header_rows
    if headed and mapping.skip_rows is not None:
        return 0, mapping.header_rows or 1
    late = body[len(body) // 2 :][-_TYPED_ROWS:]
    width = len(body[0])
    numeric = [index for index in range(min(width, 200)) if _mostly_numbers([row[index] for row in late])]
    usual = sorted(map(_filled, late))[len(late) // 2]

    def is_words(row: Row) -> bool:
        cells = [row[index] for index in numeric if index < len(row)]
        return sum(map(_is_word, cells)) > sum(bool(readings(cell)) for cell in cells)

    def is_full(row: Row) -> bool:
        return 2 * _filled(row) > usual

    def recurs(row: Row) -> bool:
        places = range(min(len(row), width, 200))
        again = sum(any(other[at] == row[at] for other in body if other is not row) for at in places)
        return 2 * again > len(places)

    keys = {name_key(name) for name in expected if not readings(name)}
    hits: list[int] = []
    for row in top:
        hits.append(len(keys.intersection(map(name_key, row))) if keys and is_full(row) else 0)
        if hits[-1] == len(keys):
            break
    header: int | None
    if any(hits):
        header = hits.index(max(hits))
    else:
        titles = 0
        while numeric and titles < len(top) and (is_words(top[titles]) or not is_full(top[titles])):
            titles += 1
        full = [at for at, row in enumerate(top) if is_full(row)] or [0]
        named = [at for at in full if at < titles and is_words(top[at])]
        if named:
            header = max(named, key=lambda at: len(set(map(tidy, top[at])) - {""}))
        elif headed or _counts_up(top[full[0]]) or not (numeric or recurs(top[full[0]])):
            header = full[0]
        else:
            # A sparse first row is still data if it holds a number where numbers stand.
            return None, next((at for at in range(full[0]) if not _is_title(top[at], numeric)), full[0])
    if mapping.header_rows:
        return header, header + mapping.header_rows
    below = top[header + 1] if header + 1 < len(top) else []
    # Units, or a rule. Only a row with no number, where several should stand, is safe to skip.
    cells = [below[index] for index in numeric if index < len(below)]
    units = len(cells) > 2 and not BLANKS.issuperset(map(value_key, cells)) and not any(map(readings, cells))
    first = header + 1 + units
    few = [at for at in range(min(width, 200)) if 2 * len({row[at] for row in late}) <= len(late)]
    while first < min(header + _MOST_HEADER_ROWS, len(top) - 1) and _describes(
        top[first],
        {*numeric, *few},
        [row for row in body if all(row is not other for other in top[: first + 1])],
    ):
        first += 1
    return header, first


def _describes(row: Row, places: Collection[int], below: Sequence[Row]) -> bool:
    """Whether a row has only words of its own in the columns of numbers and categories, as questions do."""
    cells = {at: row[at] for at in places if at < len(row) and row[at].strip()}
    return len(cells) > 1 and all(
        _is_word(cell) and all(other[at] != cell for other in below) for at, cell in cells.items()
    )


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _is_word(cell: str) -> bool:
    return not readings(cell) and tidy(cell).casefold() not in BLANK_NUMBERS


def _is_title(row: Row, numeric: Sequence[int]) -> bool:
    cells = [row[index] for index in numeric if index < len(row)]
    return any(map(_is_word, cells)) or not any(map(readings, cells))


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return sum(bool(readings(cell)) for cell in cells) > 2 * sum(map(_is_word, cells))


def _counts_up(row: Row) -> bool:
    """Whether this is the header that pandas gives to unnamed columns."""
    cells = [cell.strip() for cell in row if cell.strip()]
    return len(cells) > 2 and cells == [str(number) for number in range(len(cells))]


def data_rows(
    origin: str, batches: Iterator[Batch], heading: Heading, mapping: SiteMapping, notes: list[str]
) -> Iterator[Batch]:
    """The batches less repeated headers, as where files were joined, and last rows of totals or notes."""
    held = None
    for batch in batches:
        if heading.headed:
            batch = _without_headers(batch, heading.names)
        if len(batch.lines):
            if held is not None:
                yield held
            held = batch
    if held is None:
        return
    for _ in range(min(_MOST_FOOTER_ROWS, len(held.lines) - 1)):
        if mapping.footer is False or not _ends_in_footer(held):
            break
        notes.append(f"{origin}: row {held.lines[-1]} holds totals or a note, and is skipped.")
        heading.dialect["footer"] = True
        held = Batch([column[:-1] for column in held.columns], held.lines[:-1])
    yield held


def _ends_in_footer(batch: Batch) -> bool:
    filled = [column for column in batch.columns if column[-1] is not None and str(column[-1]).strip()]
    if not filled or filled[0].dtype != pl.String or (filled[0] == filled[0][-1]).sum() > 1:
        return False
    lead = tidy(filled[0][-1]).casefold()
    is_note = len(filled) == 1 and len(batch.columns) > 3 and filled[0] is batch.columns[0] and " " in lead
    return is_note or bool(_TOTALS.fullmatch(lead))


def _without_headers(batch: Batch, names: Sequence[str]) -> Batch:
    repeated = pl.repeat(True, len(batch.lines), eager=True)
    words = [(name, column) for name, column in zip(names, batch.columns, strict=True) if _is_word(name)]
    for name, column in words:
        repeated &= column.cast(pl.String).str.strip_chars(" \ufeff").eq_missing(name)
        if not repeated.any():
            return batch
    if not words:
        return batch
    return Batch([column.filter(~repeated) for column in batch.columns], batch.lines[~repeated.to_numpy()])
