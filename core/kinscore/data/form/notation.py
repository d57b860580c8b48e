"""How the cells of a table are written: the decimal mark, the order of day and month, and the accents."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeVar

import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.dates import YEAR_LAST, could_be_two
from kinscore.data.parse.numerals import GRAMMARS, Mark, parse_measurement, readings
from kinscore.data.schema.spelling import quoted, tidy
from kinscore.data.sources.table import Table

_SAMPLE = 1000
_ENOUGH_VOTES = 15
_ONLY_WITH_A_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))", re.ASCII)
"""The usual cell, which needs no grammar."""
_POINT_OR_GROUPS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}", re.ASCII)
_THREE_DIGITS = re.compile(r"\d[.,]\d{3}(?!\d)")
_LIKE_A_DATE = re.compile(r"\d([-/.])\d\d?\1\d\d")
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Doubt:
    """A guess that changes what a cell means. It is a question if that cell's column is used."""

    key: str
    column: str | None
    text: str
    safe: bool


@dataclass
class _Seen:
    """What one column shows, in all its rows."""

    number: str | None = None
    """A cell such as 1,234, which has two values."""
    has_two_dates: bool = False
    """Whether it has a cell such as 01/02/2024."""
    orders: set[bool] = field(default_factory=set)
    accented: str | None = None


def notation(
    table: Table, mapping: SiteMapping, *, with_accents: bool
) -> tuple[dict[str, Any], list[Doubt], dict[str, str]]:
    """The mapping's keys, the doubts about them, and if asked for, each column's first accent."""
    first = next(table.batches, None)
    if first is None:
        return {}, [], {}
    samples = {at: _texts(column[:_SAMPLE]) for at, column in enumerate(first.columns)}
    samples = {at: texts for at, texts in samples.items() if texts or first.columns[at].dtype == pl.String}
    marks: dict[int, Mark | None] = {}
    if mapping.decimal is None:
        marks = dict(zip(samples, decimal_marks(list(samples.values()), mapping.separator), strict=True))
    dates = {at for at, texts in samples.items() if mapping.day_first is None and _has_dates(texts)}
    # With a decimal point, 1.234 is what it seems. So only a column with commas needs a closer look.
    numbers = {at for at, mark in marks.items() if mark != "." or "," in "".join(samples[at])}
    seen = {at: _Seen() for at in (samples if with_accents else numbers | dates)}
    for batch in chain([first], table.batches) if seen else ():
        for at, found in seen.items():
            texts = _texts(batch.columns[at])
            if at in numbers and not found.number:
                found.number = next(_with_two_values(texts, marks[at]), None)
            if at in dates:
                found.has_two_dates = found.has_two_dates or any(map(could_be_two, texts))
                found.orders |= day_orders(texts)
            if with_accents and not found.accented:
                found.accented = next((text for text in texts if not text.isascii()), None)

    doubts: list[Doubt] = []
    chosen_marks: dict[str, Mark] = {}
    for at, told in marks.items():
        name, mark = table.names[at], told or ("," if mapping.separator == ";" else ".")
        if cell := seen.get(at, _Seen()).number:
            doubts.append(Doubt("decimal", name, _ask_of_number(name, cell, mark), told is not None))
        if cell or (told and any(("." in text or "," in text) and _is_number(text) for text in samples[at])):
            chosen_marks[name] = mark
    orders = {at: next(iter(seen[at].orders)) for at in dates if len(seen[at].orders) == 1}
    chosen_orders = {table.names[at]: order for at, order in orders.items()}
    for at in sorted(dates):
        if seen[at].has_two_dates and len(seen[at].orders) < 2:
            name = table.names[at]
            order = chosen_orders.setdefault(name, next(iter(orders.values()), True))
            doubts.append(Doubt("day_first", name, _ask_of_date(name, order), at in orders))
    decimal = _one_or_each(chosen_marks) or ("." if mapping.separator == "," else None)
    keys = {"decimal": decimal, "day_first": _one_or_each(chosen_orders)}
    return keys, doubts, {table.names[at]: found.accented for at, found in seen.items() if found.accented}


def _texts(column: pl.Series) -> list[str]:
    return list(filter(None, dict.fromkeys(column.to_list()))) if column.dtype == pl.String else []


def _one_or_each(values: Mapping[str, _Value]) -> _Value | Mapping[str, _Value] | None:
    return values if len(set(values.values())) > 1 else next(iter(values.values()), None)


def _is_number(text: str) -> bool:
    return bool(
        _ONLY_WITH_A_POINT.fullmatch(text) or parse_measurement(text, ".") or parse_measurement(text, ",")
    )


def _with_two_values(texts: Sequence[str], mark: Mark | None) -> Iterator[str]:
    for text in filter(_THREE_DIGITS.search, texts):
        is_either = parse_measurement(text, ".") and parse_measurement(text, ",")
        # Among words and ranges, "5,000+" is a band.
        if (mark != "." or "," in text) and is_either and (readings(text) or _are_numbers(texts)):
            yield text


def _are_numbers(texts: Sequence[str]) -> bool:
    some = texts[:_ENOUGH_VOTES]
    return sum(map(_is_number, some)) > 0.8 * len(some)


def _ask_of_number(name: str, cell: str, mark: Mark) -> str:
    """By an example of its own, as a report may carry the question, and must quote no cell."""
    example, other = "1,234" if "," in cell else "1.234", "." if mark == "," else ","
    taken, otherwise = ("1.234", "1234") if mark in example else ("1234", "1.234")
    return (
        f'In the column {quoted(name)}, a cell such as "{example}" is read as {taken}. If it is {otherwise}, '
        f'set decimal = "{other}" in the mapping, and otherwise decimal = "{mark}".'
    )


def _ask_of_date(name: str, day_first: bool) -> str:
    taken, other = ("1 February", "false") if day_first else ("2 January", "true")
    return (
        f'In the column {quoted(name)}, a date such as "01/02/2024" is read as {taken}. If that is wrong, '
        f"set day_first = {other} in the mapping, and otherwise day_first = {str(day_first).lower()}."
    )


def _has_dates(texts: Sequence[str]) -> bool:
    return bool(_LIKE_A_DATE.search("\n".join(texts))) and any(
        YEAR_LAST.fullmatch(tidy(text).casefold()) for text in texts
    )


def day_orders(cells: Collection[str]) -> set[bool]:
    """True if a cell shows that the day comes first, as 31/01/2024 does. False for 01/31/2024."""
    matches = [match for cell in cells if (match := YEAR_LAST.fullmatch(tidy(cell).casefold()))]
    day_first = {True for match in matches if int(match[1]) > 12 or match[2] == "."}
    return day_first | {False for match in matches if int(match[3]) > 12}


def _evidence(cells: Sequence[str]) -> tuple[Counter[Mark], set[Mark]]:
    """A column's votes for each decimal mark, and the marks in its cells that fit both, such as 1,234."""
    votes: Counter[Mark] = Counter()
    unclear: set[Mark] = set()
    padded: set[Mark] = set()
    bare, voted = False, 0
    for cell in cells:
        if voted >= _ENOUGH_VOTES:
            break
        if "." not in cell and "," not in cell:
            bare = bare or (cell.strip().isdigit() and cell.strip() != "0")
            continue
        if _ONLY_WITH_A_POINT.fullmatch(cell):
            votes["."] += 1
            voted += 1
            continue
        found = GRAMMARS if _POINT_OR_GROUPS.fullmatch(cell) else readings(cell)
        if len(found) == 1:
            votes[next(iter(found))] += 1
            voted += 1
        elif found:
            mark: Mark = "," if "," in cell else "."
            unclear.add(mark)
            if cell.rstrip().endswith("0"):
                padded.add(mark)
    if bare and not votes:
        # Whatever pads decimals, as in 12,500, would not write 950 bare: that mark groups thousands.
        votes.update(["." if mark == "," else "," for mark in padded])
    return votes, unclear


def decimal_marks(columns: Sequence[Sequence[str]], separator: str | None) -> list[Mark | None]:
    """Each column's decimal mark, from some distinct cells: by its own, else by the other columns'.

    None means that nothing tells.
    """
    evidence = [_evidence(column) for column in columns]
    own = [votes.most_common(1)[0][0] if votes else None for votes, _ in evidence]
    seen = {mark for mark in own if mark is not None}
    marks: list[Mark | None] = []
    for mark, (_, unclear) in zip(own, evidence, strict=True):
        if mark is not None:
            marks.append(mark)
        elif len(seen) == 1 and (seen == {"."} or separator != "," or "." not in unclear):
            marks.append(next(iter(seen)))
        elif separator == "," and (not seen or "," not in unclear):
            # Commas part the fields where they do not mark decimals.
            marks.append(".")
        else:
            marks.append("." if not seen and separator != ";" and "," not in unclear else None)
    return marks
