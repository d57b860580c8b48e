"""The table in a sheet or a text file, from where the mapping says it starts to where it says it ends."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.numerals import readings
from kinscore.data.schema.spelling import BLANK_NUMBERS, counted, quoted, tidy
from kinscore.data.sources.limits import check_columns
from kinscore.data.sources.table import Batch, Table, batch_rows, numbered
from kinscore.errors import InputError

Row = Sequence[Any]
Line = tuple[int, Row]
"""A row, after the number by which a person would find it."""

NOTHING = " \t\x00\x1a\xa0"
_TOTALS = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|totaal|mean|average):?")
MOST_CELLS = 2**22
"""Of a batch."""
_COMPARED_CELLS = 4000


class Run(list[str]):
    """Many rows of one width, none blank, as one long column. As a list, it is the first of them."""

    def __init__(self, cells: pl.Series, width: int) -> None:
        super().__init__(cells[:width])
        self.cells, self.rows = cells, len(cells) // width


def rows_watched(width: int, mapping: SiteMapping) -> int:
    """How many of a table's last rows are looked at one by one."""
    return 2 + _COMPARED_CELLS // width + len(mapping.footer_rows or ())


def spelt(cell: object) -> str:
    """A sheet's cell as text. Ledgers hold digests of these texts, so they must not change."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    return str(cell)


def is_blank(row: Row) -> bool:
    return not any(str(cell).strip(NOTHING) for cell in row)


def is_word(cell: str) -> bool:
    return not readings(cell) and tidy(cell).casefold() not in BLANK_NUMBERS


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    # The first cell mostly tells, and is quicker to ask.
    return (line for line in lines if line[1] and (str(line[1][0]).strip(NOTHING) or not is_blank(line[1])))


def opening(row: Row) -> str:
    """How a row starts, up to the end of its first word. A number reads 0, as the next export's differs."""
    text = re.sub(r"\d[\d.,]*", "0", tidy(" ".join(map(spelt, row))))
    return re.sub(r"^([\W\d_]*+\S*).*", r"\1", text)


def is_footer(row: Row, above: Iterable[Row]) -> bool:
    """Whether a row seems to hold totals or a note. That never decides how it is read."""
    places = [at for at, cell in enumerate(row) if spelt(cell).strip()]
    if not places:
        return False
    at, lead = places[0], tidy(spelt(row[places[0]])).casefold()
    is_note = places == [0] and len(row) > 3 and " " in lead
    return (is_note or bool(_TOTALS.fullmatch(lead))) and all(
        other[at : at + 1] != row[at : at + 1] for other in above
    )


def read_grid(
    origin: str,
    lines: Iterator[Line],
    mapping: SiteMapping,
    columns: Callable[[Iterator[Row], Sequence[str]], list[pl.Series]],
) -> Table:
    """`lines` hold no blank row. `columns` turns all the rows that it is given into a batch's columns."""
    notes: list[str] = []
    first, titles = next(lines, None), 0
    while first and first[0] <= (mapping.skip_rows or 0):
        first, titles = next(lines, None), titles + 1
    if first is None:
        raise InputError(f"{origin} is empty. Export it again.")
    check_columns(origin, len(first[1]))
    if titles:
        notes.append(f"{origin}: skipped {counted(titles, 'row')} above the table.")
    if headed := mapping.header is not False:
        names = [""] * mapping.row_names + [tidy(spelt(cell)) for cell in first[1]]
        for number, _ in islice(lines, (mapping.header_rows or 1) - 1):
            notes.append(f"{origin}: row {number}, under the header, holds no data and is skipped.")
        if (first := next(lines, None)) is None:
            raise InputError(f"{origin} has a header but no rows. Export it again.")
        while len(names) > len(first[1]) and not names[-1]:
            names.pop()
    else:
        names = numbered(len(first[1]) - mapping.trailing_separator) + [""] * mapping.trailing_separator
    body: Iterator[Line] = chain([first], lines)
    if mapping.footer_rows:
        body = _above_footer(origin, body, mapping.footer_rows, notes)

    width = len(names)
    last = deque[Line](maxlen=rows_watched(width, mapping))
    most = min(batch_rows(3 * width), MOST_CELLS // width)

    def rows(part: Iterable[Line], numbers: list[int]) -> Iterator[Row]:
        for line in part:
            number, row = line
            if type(row) is Run:
                numbers += range(number, number + row.rows)
            else:
                numbers.append(number)
                last.append(line)
            if len(row) == width:
                yield row
            else:
                singly = row.cells.reshape((-1, len(row))).to_list() if type(row) is Run else [row]
                yield from (_cut_to(width, origin, number + at, each) for at, each in enumerate(singly))
            if len(numbers) >= most:
                return

    def batches() -> Iterator[Batch]:
        for line in body:
            numbers: list[int] = []
            cells = columns(rows(chain([line], body), numbers), names)
            batch = Batch(cells, np.array(numbers, dtype=np.int64))
            if len((kept := _without_headers(batch, names) if headed else batch).lines):
                yield kept
        if len(last) > 1:
            number, row = last.pop()
            if is_footer(row, (other for _, other in last)):
                _doubt_last_row(f"{origin}, row {number}", row, mapping, notes)

    return Table(origin, names, batches(), list(map(mapping.mark_of, names)), headed=headed, notes=notes)


def _above_footer(
    origin: str, lines: Iterator[Line], footer: Sequence[str], notes: list[str]
) -> Iterator[Line]:
    held = deque(islice(lines, len(footer)))
    for line in lines:
        held.append(line)
        yield held.popleft()
    for (number, row), start in zip(held, footer, strict=False):
        # Otherwise an export that comes without its footer would lose its last people.
        if opening(row) != opening([start]):
            raise InputError(
                f'{origin}, row {number} does not start with {quoted(start)}, as "footer_rows" in the '
                "mapping says. If the table now ends in another way, correct or delete that line."
            )
    notes.append(f"{origin}: skipped {counted(len(held), 'row')} below the table.")


def _doubt_last_row(place: str, row: Row, mapping: SiteMapping, notes: list[str]) -> None:
    text = f"{place} seems to hold totals or a note. If so, add {quoted(opening(row))} to footer_rows = [...]"
    if mapping.footer is not False:
        raise InputError(f"{text} in the mapping. If not, set footer = false.")
    notes.append(f"{text} in the mapping.")


def _cut_to(width: int, origin: str, line: int, row: Row) -> Row:
    if len(row) < width or not is_blank(row[width:]):
        raise ragged(width, origin, line, row)
    return row[:width]


def ragged(width: int, origin: str, line: int, row: Row) -> InputError:
    way_out = (
        "If the file is cut off there, export it again. Otherwise complete the row or delete it"
        if len(row) < width
        else "Quote cells that hold the separator"
    )
    return InputError(
        f"{origin}, row {line}: {counted(len(row), 'cell')}, where the table has {width}. "
        f'{way_out}, or set "separator" in the mapping.'
    )


def _without_headers(batch: Batch, names: Sequence[str]) -> Batch:
    """Less the rows that repeat the header, as where files were joined."""
    repeated = None
    for name, column in zip(names, batch.columns, strict=True):
        if is_word(name):
            same = column.cast(pl.String).str.strip_chars(" \ufeff").eq_missing(name)
            if not (repeated := same if repeated is None else repeated & same).any():
                return batch
    if repeated is None:
        return batch
    return Batch([column.filter(~repeated) for column in batch.columns], batch.lines[~repeated.to_numpy()])
