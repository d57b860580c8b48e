"""Where the table starts and ends in a sheet or a text file, between its titles and its totals."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.numerals import readings
from kinscore.data.schema.spelling import BLANKS, name_key, tidy, value_key
from kinscore.data.sources.grids.grid import Line, Row, is_footer, is_word, opening, ragged, spelt
from kinscore.errors import InputError

TOP_ROWS = 1000
_MOST_TITLE_ROWS = 50
_MOST_HEADER_ROWS = 6
_MOST_TOTALS = 5
_TYPED_ROWS = 20


def bounds(
    origin: str,
    head: Sequence[Line],
    tail: Sequence[Line],
    expected: Collection[str],
    mapping: SiteMapping,
    *,
    is_ended: bool = True,
) -> dict[str, Any]:
    """The mapping's keys, from a grid's first and last rows. Its header may have `expected` names."""
    lines = [(number, list(map(spelt, row))) for number, row in head if number > (mapping.skip_rows or 0)]
    if not lines:
        raise InputError(f"{origin} is empty. Export it again.")
    widths = Counter(len(row) for _, row in lines)
    width = max(widths, key=lambda size: (widths[size], size))
    body = [row for _, row in lines if len(row) == width]
    # R writes no name above its row names.
    top = [at for at, (_, row) in enumerate(lines[:_MOST_TITLE_ROWS]) if len(row) >= width - 1]
    header, first = _split([lines[at][1] for at in top], body, expected, mapping)
    if first >= len(top):
        raise InputError(f"{origin} has a header but no rows. Export it again.")
    start = top[first if header is None else header]
    if header is None and len(lines[start][1]) != width:
        raise ragged(width, origin, *lines[start])
    keys: dict[str, Any] = {"header": header is not None, "skip_rows": lines[start][0] - 1 if start else 0}
    ends_empty = width > 1 and not any(row[-1].strip() for row in body)
    if header is not None:
        # A short row under the header is a fault to report, not one to skip.
        keys["header_rows"] = top[first - 1] - start + 1
        if len(lines[start][1]) < width and not ends_empty:
            keys["row_names"] = True
    elif ends_empty:
        keys["trailing_separator"] = True
    if mapping.footer is False or mapping.footer_rows is not None:
        return keys
    begin = lines[top[first]][0]
    sample = [row for number, row in lines if number >= begin and len(row) == width]
    footer = _footer([line for line in tail if line[0] >= begin], sample, begin, is_ended)
    return keys | {"footer_rows": list(map(opening, footer))}


def _footer(tail: Sequence[Line], sample: Sequence[Row], begin: int, is_ended: bool) -> list[Row]:
    """Totals and notes, and then short lines. `begin` is the number of the first row of data."""
    rows, width = [row for _, row in tail], max(map(len, sample), default=0)
    end = len(rows)
    while end > 1 and (len(rows[end - 1]) == 1 < width or (len(rows[end - 1]) == 2 and width > 4)):
        end -= 1
    if end < len(rows):
        cells, is_whole = list(map(tidy, rows[end])), is_ended or end < len(rows) - 1
        is_count = is_whole and cells == [str(tail[end - 1][0] - begin + 1)]
        if not is_count and all(
            _starts_like(cell, {tidy(row[at]) for row in sample}, is_whole) for at, cell in enumerate(cells)
        ):
            return []  # It is half a row of data, which the reader refuses.
    for _ in range(min(_MOST_TOTALS, end - 1)):
        end -= is_footer(rows[end - 1], rows[: end - 1])
    return rows[end:]


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell))


def _starts_like(cell: str, column: Collection[str], is_whole: bool) -> bool:
    """Whether a cell could be the start of one of this column's, and not of a note below the table."""
    if not is_whole and readings(cell):
        return True
    has_digit = any(map(str.isdigit, cell))
    if is_whole and not has_digit:
        return any(other.startswith(cell) for other in column)
    shape, initial = _shape(cell), "" if has_digit else cell[:1]
    return any(other.startswith(initial) and _shape(other).startswith(shape) for other in column)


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
        return sum(map(is_word, cells)) > sum(bool(readings(cell)) for cell in cells)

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
        is_word(cell) and all(other[at] != cell for other in below) for at, cell in cells.items()
    )


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _is_title(row: Row, numeric: Sequence[int]) -> bool:
    cells = [row[index] for index in numeric if index < len(row)]
    return any(map(is_word, cells)) or not any(map(readings, cells))


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return sum(bool(readings(cell)) for cell in cells) > 2 * sum(map(is_word, cells))


def _counts_up(row: Row) -> bool:
    """Whether this is the header that pandas gives to unnamed columns."""
    cells = [cell.strip() for cell in row if cell.strip()]
    return len(cells) > 2 and cells == [str(number) for number in range(len(cells))]
