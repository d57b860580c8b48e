"""A column in two units: named in its cells, named in another column, or only to be seen in its numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from kinscore.arrays import Floats
from kinscore.data.counting import occurrences
from kinscore.data.far_values import far_values
from kinscore.data.groups import APART, two_groups
from kinscore.data.mapping import ColumnMapping
from kinscore.data.match import units
from kinscore.data.parse.cells import Distinct, NumberReader
from kinscore.data.parse.numerals import parse_measurement
from kinscore.data.questions import Question
from kinscore.data.schema.spelling import BLANKS, listed, quoted, tidy, unit_key, words_of
from kinscore.data.survey.head import Head

_MOST_UNITS, _FEW_VALUES = 4, 10
_UNIT_WORD = re.compile(r"\b(units?|uom|einheit|unité)\b|(?<=\w{3})units?$")
_WAY_OUT = 'If all are in one unit, name it under "unit" in the mapping.'


@dataclass(frozen=True)
class SecondUnit:
    keys: dict[str, Any]
    """For the column's entry in the mapping."""
    question: Question | None = None
    """It names no entry yet."""
    unit_at: int | None = None
    """The column that names the units, which is no feature."""


def find_second_units(head: Head, places: Sequence[int]) -> dict[int, SecondUnit]:
    """For those of these columns whose mapping says nothing of units."""
    places = [at for at in places if not ((e := head.entry(at)).unit or e.unit_column or e.other_units)]
    found = _named_in_columns(head, places)
    for at in places:
        if at not in found and (second := _named_in_cells(head, at) or _unnamed(head, at)):
            found[at] = second
    return found


def _converting(name: str, words: Sequence[str]) -> SecondUnit:
    """To the unit that the name states, or else to one that every site would choose."""
    main = units.preferred(name, words)
    others = [word for word in words if word != main]
    conversions = [units.between(word, main, name) for word in others]
    seen = f"Its numbers are in {listed(words)}."
    if not all(conversions):
        way_out = 'Write them in one unit, or convert them under "other_units" in the mapping.'
        return SecondUnit({}, Question(None, f"{seen} {way_out}"))
    listing = [
        {"unit": word, "scale": each.scale, "offset": each.offset}
        for word, each in zip(others, conversions, strict=True)
        if each
    ]
    question = Question(None, f"{seen} All are converted to {quoted(main)}.", safe=True) if others else None
    return SecondUnit({"unit": main, "other_units": listing}, question)


def _named_in_cells(head: Head, at: int) -> SecondUnit | None:
    cells, mark = head.cells(at), head.table.marks[at]
    if cells.dtype != pl.String or cells.cast(pl.Float64, strict=False).null_count() == cells.null_count():
        return None
    if not cells.str.contains(r"\d ?[^\d\s.,:/eE-]").any():
        return None
    first = cells.filter(cells.str.len_bytes() > 0).head(50).to_list()
    if 2 * sum(parse_measurement(cell, mark) is None for cell in first) > len(first):
        return None
    numbers = NumberReader(mark, ColumnMapping()).read(cells)
    words = list({unit_key(unit): unit for unit in sorted(numbers.units)}.values())
    if not 1 < len(words) <= _MOST_UNITS or len(occurrences(numbers.values)[0]) <= _FEW_VALUES:
        return None
    second = _converting(head.table.names[at], words)
    # Words that are no units may as well be codes, or notes.
    return second if second.keys else None


def _named_in_columns(head: Head, places: Sequence[int]) -> dict[int, SecondUnit]:
    names, found = head.table.names, {}
    for unit_at, own in enumerate(names):
        says_unit = bool(_UNIT_WORD.search(words_of(own)))
        if head.cells(unit_at).dtype != pl.String or not (says_unit or unit_at - 1 in places):
            continue
        first = (cell.strip(" []") for cell in head.cells(unit_at).head(20) if cell)
        if not (says_unit or any(map(units.named_unit, first))):
            continue
        if not np.isnan(head.numbers(unit_at)).all() or head.distinct(unit_at) > 2 * _MOST_UNITS:
            continue
        distinct = Distinct.of(head.cells(unit_at))
        texts = [tidy(text).strip("[]") for text in distinct.texts]
        words = list({unit_key(t): t for t in sorted(texts) if t.casefold() not in BLANKS}.values())
        if not (any if says_unit else all)(map(units.named_unit, words)) or len(words) < 2 - says_unit:
            continue
        stem = set(_UNIT_WORD.sub("", words_of(own)).split())
        alike = [at for at in places if at != unit_at and stem and stem <= set(words_of(names[at]).split())]
        alike.sort(key=lambda at: (len(names[at]), abs(at - unit_at)))
        by_row = np.array([unit_key(text) for text in texts])[distinct.index]
        near = sorted(set(places) - {unit_at}, key=lambda at: (abs(at - unit_at), at))
        partners = alike or near[: None if says_unit and len(words) > 1 else 1]
        measured = [at for at in partners if len(occurrences(head.numbers(at))[0]) > _FEW_VALUES]
        seconds = {at: _converting(names[at], words) for at in measured}
        fitting = [
            at for at, each in seconds.items() if each.keys and _explains(head.numbers(at), by_row, each.keys)
        ]
        if (at := next(iter(fitting or measured * says_unit), None)) is not None:
            keys = seconds[at].keys and seconds[at].keys | {"unit_column": own}
            found[at] = SecondUnit(keys, seconds[at].question, unit_at)
    return found


def _explains(numbers: Floats, by_row: Any, keys: dict[str, Any]) -> bool:
    """Whether each unit's numbers, once converted, are like the main one's. A billing period's are not."""
    main = numbers[(by_row == unit_key(keys["unit"])) & ~np.isnan(numbers)]
    others = ((numbers[(by_row == unit_key(o["unit"])) & ~np.isnan(numbers)], o) for o in keys["other_units"])
    return all(_is_like(main, values * other["scale"] + other["offset"]) for values, other in others)


def _is_like(first: Floats, second: Floats) -> bool:
    if not len(first) or not len(second):
        return False
    if min(first.min(), second.min()) > 0:
        first, second = np.log(first), np.log(second)
    narrow, wide = sorted((first.std(), second.std()))
    return bool(abs(np.median(first) - np.median(second)) <= max(wide, 0.03) and wide <= 3 * narrow + 0.02)


def _unnamed(head: Head, at: int) -> SecondUnit | None:
    numbers = head.numbers(at)
    distinct, counts = occurrences(numbers)
    if len(distinct) <= _FEW_VALUES:
        return None
    real = ~np.isin(distinct, [each.value for each in far_values(distinct, counts, ColumnMapping())])
    groups = two_groups(distinct[real], counts[real])
    if groups is None:
        return None
    name, numbers = head.table.names[at], numbers[np.isin(numbers, distinct[real]) & (numbers != 0)]
    lower, upper = numbers[numbers < groups.cut], numbers[numbers > groups.cut]
    is_known, is_apart = units.is_known_measurement(name), groups.distance >= APART
    for small, large in units.pairs_for(name) if is_known or is_apart else ():
        down, up = units.between(large, small, name), units.between(small, large, name)
        # Groups touch only where the units are close, as kilograms and pounds are.
        if not down or not up or not (is_apart or (1 / 3 < down.scale < 3 and not down.offset)):
            continue
        if not _is_like(lower, upper * down.scale + down.offset):
            continue
        stated = units.split_unit(name)[1]
        keeps_upper = stated == large or (stated != small and groups.upper_share > 0.5)
        main, other, conversion = (large, small, up) if keeps_upper else (small, large, down)
        side, share = ("below", 1 - groups.upper_share) if keeps_upper else ("above", groups.upper_share)
        text = (
            f"It seems to hold two units, {units.shown(main)} and {units.shown(other)}. The {share:.0%} "
            f"of its numbers {side} {groups.cut:g} are converted to {units.shown(main)}. "
            + "The two overlap, so some rows will be wrong: correct the export if you can. "
            * (not is_apart)
        )
        listing = [{side: groups.cut, "scale": conversion.scale, "offset": conversion.offset}]
        return SecondUnit({"other_units": listing}, Question(None, text + _WAY_OUT, is_known and is_apart))
    return None
