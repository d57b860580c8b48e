"""From one column's profiles at the sites to its part of a schema, or the reason to leave it out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kinscore.data.draft import codes, people
from kinscore.data.draft.bounds import fenced, loose
from kinscore.data.draft.notes import Notes
from kinscore.data.draft.profiles import Seen
from kinscore.data.draft.tally import FEWEST_ROWS, Spread
from kinscore.data.far_values import FarValue, stand_apart
from kinscore.data.groups import SQUEEZED, Groups
from kinscore.data.parse.durations import parse_duration, time_unit
from kinscore.data.parse.numerals import parse_measurement
from kinscore.data.schema.columns import CategoryColumn, Column, NumberColumn
from kinscore.data.schema.spelling import BLANK_NUMBERS, in_order, listed, quoted, unit_key, words_of
from kinscore.data.survey import naming
from kinscore.errors import InputError

NOT_MEASURED = re.compile(
    r"(not|un) ?(known|done|measured|recorded|available|applicable|assessed|reported|tested|stated|given)"
    r"|n[./]? ?[dkr]|n\.? ?b|k\.? ?a|unk|dk|don'?t know|refused|declined|pending|no (data|answer|result)|_"
)
"""Keys that can only mean "no value", though a column of categories may list them."""

MAY_BE_A_CODE = (
    'A value that lies apart is kept. If it is a code, as for "not measured" or "over 89", list it under '
    '"missing" or "values" in the mapping or the schema.'
)

_MOST_CATEGORIES = 60
_MOST_STRAYS = 30
_FEW_CODES = 10
_MOST_UNITS = 4
_RARE_SHARE, _RARE_ROWS = 0.01, 5
_MOST_OTHER = 0.5
_SPARSE = 0.05

_DATED = re.compile(r"\b(date|dob|datum|timestamp|datetime)\b|(birth|death|visit|start|end|admit|disch)date")
_SITE = re.compile(r"\b(site|hospital|centre|center|clinic|institution|region|state|city|source|dataset)\b")


def as_measurements(name: str, seen: Seen) -> Seen:
    """The column with its limits and unit read, if many numbers share one unit. Otherwise as it is."""
    if not any(column.measured for _, column in seen) or any(column.is_date for _, column in seen):
        return seen
    measured = [(site, column.measured or column) for site, column in seen]
    units, spreads = _units(measured), [column.spread for _, column in measured if column.spread]
    if len(units) > 1 or max((spread.distinct for spread in spreads), default=0) <= _FEW_CODES:
        return seen
    # Such as 1001A and 1002A.
    is_serial = any(len(unit) == 1 for unit in units) and all(
        spread.whole and spread.distinct_share > 0.9 for spread in spreads
    )
    gains = units != _units(seen) or not holds_numbers(seen)
    is_named = naming.is_named_as_identifier(name)
    return measured if gains and holds_numbers(measured) and not (is_serial or is_named) else seen


def _units(seen: Seen) -> set[str]:
    return {unit_key(unit) for _, column in seen for unit in column.units}


def reason_to_leave_out(name: str, seen: Seen, as_given: bool) -> str | None:
    words, columns = words_of(name), [column for _, column in seen]
    if role := next((column.serves_as for column in columns if column.serves_as), None):
        return role
    if not any(column.numbers or column.words or column.values for column in columns):
        return "empty"
    # As with a column that sites lack, no joint model could use it. Where half the sites have it, it counts.
    sparse = sum(
        max(column.numbers + column.words, column.values.total()) < _SPARSE * site.rows
        for site, column in seen
    )
    if not as_given and len(seen) < 2 * sparse < 2 * len(seen):
        return "all but empty at most sites"
    if any(column.is_date or (_DATED.search(words) and _counts_days(column.spread)) for column in columns):
        return "dates"
    if people.holds_identifiers(name, seen, as_given):
        return "identifiers"
    if holds_numbers(seen):
        return None
    if people.holds_names(name, seen):
        return "names or addresses of people"
    if _mixed_units(seen):
        raise _unlike_units(name, [(site, column.measured or column) for site, column in seen])
    many = any(
        (column.words and not column.values) or (column.distinct_share > 0.5 and len(column.values) > 20)
        for column in columns
    )
    if many or all(column.distinct_share > 0.9 and column.words > 5 for column in columns):
        is_prose = not naming.is_named_as_identifier(name) and any(column.is_prose for column in columns)
        return "free text" if is_prose else "identifiers"
    return None


def _mixed_units(seen: Seen) -> bool:
    measured = [(site, column.measured or column) for site, column in seen]
    units = sorted(_units(measured))
    is_diverse = any(column.spread and column.spread.distinct > 2 * _FEW_CODES for _, column in measured)
    are_units = 1 < len(units) <= _MOST_UNITS and max(map(len, units)) > 1
    return are_units and is_diverse and holds_numbers(measured)


def _unlike_units(name: str, seen: Seen) -> InputError:
    found = "; ".join(
        f"{site.origin}: {' and '.join(sorted(c.units)) or 'none'}" for site, c in seen if c.numbers
    )
    return InputError(
        f"Column {quoted(name)} has different units ({found}), so its numbers may not compare. Write them "
        'alike, use --drop, or give a schema and set the column\'s "unit" and "scale" in a mapping.'
    )


def may_be_amounts(name: str, seen: Seen) -> bool:
    """Whether a column that is left out has many numbers, and is no counter, identifier or date."""
    is_counter = all(c.spread and c.spread.most - c.spread.least < 2 * c.spread.distinct for _, c in seen)
    is_named = naming.is_named_as_identifier(name) or _DATED.search(words_of(name))
    return not (is_counter or is_named) and all(3 * c.numbers > c.words and not c.is_date for _, c in seen)


def names_the_site(name: str, seen: Seen) -> bool:
    return bool(_SITE.search(words_of(name))) and differs_only_by_site(seen)


def differs_only_by_site(seen: Seen) -> bool:
    return all(len(column.values) == 1 for _, column in seen) and len(pooled_values(seen)) > 1


def is_constant(seen: Seen) -> bool:
    return (
        all(len(column.values) == 1 and not column.blanks for _, column in seen)
        and len(pooled_values(seen)) == 1
        and not codes.clashing(seen)
    )


def _counts_days(spread: Spread | None) -> bool:
    """Whether these are a spreadsheet's serial numbers, dates such as 20240131, or Unix times."""
    ranges = ((1_000, 60_000), (19_000_000, 21_000_000), (1e8, 3e12))
    return spread is not None and any(low < spread.low and spread.high < high for low, high in ranges)


def pooled_values(seen: Seen) -> Counter[str]:
    return sum((column.values for _, column in seen), Counter())


def spelling(key: str, seen: Seen) -> str:
    """The same whatever the order of the sites."""
    return max(column.spellings[key] for _, column in seen if key in column.spellings)


def holds_numbers(seen: Seen) -> bool:
    """Numbers with a few words among them do. A few codes, some of them words, are categories."""
    columns = [column for _, column in seen]
    numbers, words = sum(column.numbers for column in columns), sum(column.words for column in columns)
    if not words or not numbers:
        return bool(numbers)
    strays = set().union(*(column.strays for column in columns))
    counted = all(column.values or not column.numbers for column in columns)
    if all(map(NOT_MEASURED.fullmatch, strays)) and strays:
        return True
    if counted and (steps := len(pooled_values(seen).keys() - strays)) <= _FEW_CODES:
        # SAS saves its missing values as bare letters.
        are_letters = steps > 2 and all(len(key) == 1 and key.isalpha() for key in strays)
        return words < (0.25 if are_letters else _RARE_SHARE) * numbers
    return numbers > 9 * words or (0 < len(strays) <= 5 and 4 * numbers > words)


def without_codes(name: str, seen: Seen, notes: Notes) -> tuple[Seen, list[str]]:
    """The profiles with their codes for "not measured" as blanks, and the codes for the schema to list."""
    spreads = [column.spread_without_codes for _, column in seen if column.spread_without_codes]
    if not spreads:
        return seen, []
    rows = Counter[str]()
    for _, column in seen:
        rows.update({each.text: each.count for each in column.far if each.is_code})
    values = {each.text: each.value for _, column in seen for each in column.far}
    # The schema's codes hold at every site, so none may have one of them among its real values.
    public = [
        text
        for text in in_order(rows)
        if rows[text] >= notes.fewest and not any(each.least < values[text] < each.most for each in spreads)
    ]
    taken = 'A value that looks like a code is taken as "not measured". If it is real, say so in a schema.'
    if public:
        notes.ask(name, taken, f"{', '.join(public)} lies apart from the other values.", safe=True)
    cleared = []
    for site, column in seen:
        codes = [each for each in column.far if each.is_code]
        if own := [each for each in codes if each.text not in public]:
            notes.keep_private(site, name, missing=[each.text for each in own])
            notes.ask(name, taken, _apart(own, notes), safe=True, site=site)
        if doubtful := [each for each in column.far if not each.is_code and each.text not in public]:
            is_safe = not _squeeze_the_rest(doubtful, column.spread_without_codes)
            notes.ask(name, MAY_BE_A_CODE, _apart(doubtful, notes), safe=is_safe, site=site)
        elif column.groups:
            notes.ask(name, two_groups_text(column.groups), safe=column.groups.widest > SQUEEZED, site=site)
        if codes:
            assert column.spread is not None
            sampled = column.spread.distinct / column.spread.distinct_share
            count = round(column.numbers * sum(each.count for each in codes) / sampled)
            left = Counter({key: n for key, n in column.values.items() if key not in [c.text for c in codes]})
            column = replace(
                column, spread=column.spread_without_codes, blanks=column.blanks + count, values=left
            )
        cleared.append((site, column))
    return cleared, public


def _apart(values: Sequence[FarValue], notes: Notes) -> str:
    common = [each for each in values if each.count >= notes.fewest]
    return f"{stand_apart(common)} from the other values." if common else ""


def _squeeze_the_rest(values: Sequence[FarValue], spread: Spread | None) -> bool:
    """Whether they are frequent enough to set a bound, and so far out that the rest would not count."""
    if spread is None:
        return False
    frequent = (v.value for v in values if v.count >= FEWEST_ROWS and spread.low <= v.value <= spread.high)
    return (
        0
        < 3 * spread.quartiles
        < SQUEEZED * max((abs(value - spread.median) for value in frequent), default=0)
    )


def two_groups_text(groups: Groups) -> str:
    return (
        f"Its numbers fall into two groups far apart, with {groups.upper_share:.0%} in the upper one, so the "
        'differences within each count for little. They are read as they are. List codes under "missing" in '
        'the mapping, and convert a second unit under "other_units". If they are right, name their "unit".'
    )


def column_part(name: str, seen: Seen, as_given: bool, notes: Notes) -> Column | None:
    """None if the column has too many rare values to say anything."""
    clashes = codes.clashing(seen)
    if holds_numbers(seen) and not codes.are_codes(name, seen, clashes, as_given):
        way_out = 'list them under "categories" in a schema, or use --drop.'
        if not as_given and codes.lie_far_apart(seen):
            text = "Its few numbers lie far apart, as codes do, and are taken as categories."
            notes.ask(name, f'{text} If they are amounts, give it "low" and "high" in a schema.', safe=True)
        else:
            if clashes:
                text = f"It is read as numbers, so their zeros do not count. If they are codes, {way_out}"
                notes.ask(name, text, _differing(clashes, seen, notes), safe=True)
            return number_column(name, seen, as_given, notes)
    return _category_column(name, with_zeros(name, seen, clashes, notes), as_given, notes)


def with_zeros(name: str, seen: Seen, clashes: set[str], notes: Notes) -> Seen:
    if clashes:
        notes.warn(
            f"Column {quoted(name)}: codes that differ only in zeros are kept apart. If they are one code, "
            "list only one in a schema.",
            _differing(clashes, seen, notes),
        )
    return codes.with_zeros(seen, clashes)


def _differing(clashes: set[str], seen: Seen, notes: Notes) -> str:
    rows = sum((column.by_code() for _, column in seen), Counter[str]())
    return notes.quoting("{} differ in zeros.", ((code, rows[code]) for code in in_order(clashes)))


def listed_as_missing(name: str, seen: Seen, keys: Sequence[str], notes: Notes) -> list[str]:
    """Those of the words that the schema may list. The rest go into their sites' mappings."""
    if notes.fewest == 1:
        return [spelling(key, seen) for key in keys]
    rows = sum((column.strays | column.values for _, column in seen), Counter[str]())
    is_usual = [key in BLANK_NUMBERS or NOT_MEASURED.fullmatch(key) for key in keys]
    public = [key for key, usual in zip(keys, is_usual, strict=True) if usual and rows[key] >= notes.fewest]
    for site, column in seen:
        if own := [column.spellings[key] for key in keys if key in column.spellings and key not in public]:
            notes.keep_private(site, name, missing=own)
    return [spelling(key, seen) for key in public]


def number_keys(
    name: str, seen: Seen, notes: Notes, time: bool = False
) -> tuple[dict[str, Any], list[Spread]]:
    """The unit and the stray words of a column of numbers, and its spread at each site that has enough.

    With `time`, the reader converts between units of time, so the cells may have several.
    """
    for _, column in seen:
        if column.unclear:
            raise InputError(column.unclear)
    signs = sum((column.units for _, column in seen), Counter[str]())
    signs = Counter({sign: cells for sign, cells in signs.items() if not (time and time_unit(sign))})
    is_mixed = len(set(map(unit_key, signs))) > 1
    if is_mixed or (signs.keys() == {"%"} and not all(c.units for _, c in seen if c.numbers)):
        raise _unlike_units(name, seen)
    unit = min(signs, default="")
    if 0 < signs.total() < notes.fewest:
        for site in (site for site, column in seen if column.units):
            notes.keep_private(site, name, unit=unit)
    rows = sum((column.strays for _, column in seen), Counter[str]())
    limits = {
        key: limit.value
        for key in sorted(rows)
        if (limit := parse_measurement(spelling(key, seen), None))
        and limit.is_limit
        and (not limit.unit or _units(seen) <= {unit_key(limit.unit)})
    }
    missing = [key for key in sorted(rows) if key not in limits and not (time and parse_duration(key, None))]
    where = ", ".join(site.origin for site, column in seen if column.strays)
    if len(missing) > _MOST_STRAYS:
        raise InputError(
            f"{where}: column {quoted(name)} mixes numbers with words such as "
            f"{listed((spelling(key, seen) for key in missing), 3)}. Correct them, or leave the column out "
            "with --drop."
        )
    for site, column in seen:
        if odd := [key for key in missing if key in column.strays and not NOT_MEASURED.fullmatch(key)]:
            text = 'Words in it are taken as missing. To read one as a number, list it under "values".'
            cells = notes.quoting("{} is no number.", ((column.spellings[key], rows[key]) for key in odd))
            notes.ask(name, text, cells, safe=True, site=site)
    if limits:
        notes.warn(
            f"{where}, column {quoted(name)}: a limit is read as the limit itself.",
            notes.quoting("It has {}.", ((spelling(key, seen), rows[key]) for key in limits)),
        )
    keys = {
        "unit": unit if signs.total() >= notes.fewest else "",
        "missing": listed_as_missing(name, seen, missing, notes),
        "values": {spelling(key, seen): value for key, value in limits.items() if rows[key] >= notes.fewest},
    }
    spreads = (column.spread for _, column in seen if column.spread)
    return keys, list(filter(None, (spread.shared if notes.fewest > 1 else spread for spread in spreads)))


def number_column(name: str, seen: Seen, as_given: bool, notes: Notes) -> NumberColumn | None:
    seen, unmeasured = (seen, []) if as_given else without_codes(name, seen, notes)
    keys, spreads = number_keys(name, seen, notes)
    if not spreads:
        return None
    _ask_of_unlike_main_units(name, seen, notes)
    keys["missing"] += unmeasured
    ends = [
        (spread.least, spread.most)
        if as_given
        else fenced(spread.least, spread.most, spread.low, spread.high)
        for spread in spreads
    ]
    values = [*(end for pair in ends for end in pair), *keys["values"].values()]
    low, high = loose(min(values), max(values), all(spread.whole for spread in spreads))
    if people.is_issued_by_site(seen):
        notes.warn(
            f"The sites' values of {quoted(name)} do not overlap. If it numbers people or rows, use --drop."
        )
    optional = not as_given and any(
        column.blanks + column.words >= _RARE_SHARE * site.rows for site, column in seen
    )
    return NumberColumn(low=low, high=high, optional=optional, **keys)


def _ask_of_unlike_main_units(name: str, seen: Seen, notes: Notes) -> None:
    """A site with two units is brought to one of them, and another site may have only the other."""
    for site, _ in seen:
        for second in (each for each in site.mapping.of(name).other_units if not each.unit):
            for other, column in seen:
                is_plain = (
                    other is not site and other.mapping.of(name).scale == site.mapping.of(name).scale == 1
                )
                if is_plain and column.spread and second.ends[0] < column.spread.median < second.ends[1]:
                    text = (
                        f"Its numbers fit the unit from which {site.origin} is converted. Set scale = "
                        f"{second.scale:.6g} and offset = {second.offset:.6g} for it in the mapping."
                    )
                    notes.ask(name, text, site=other)


def _category_column(name: str, seen: Seen, as_given: bool, notes: Notes) -> CategoryColumn | None:
    pooled = pooled_values(seen)
    kept = set(pooled)
    if not as_given:
        # Judged site by site, so that merging the sites' own drafts gives the same list.
        kept = {
            key
            for site, column in seen
            for key, count in column.values.items()
            if count >= max(_RARE_SHARE * site.rows, min(_RARE_ROWS, site.rows / 10))
            and pooled[key] >= notes.fewest
        }
        kept = set(sorted(kept, key=lambda key: (-pooled[key], key))[:_MOST_CATEGORIES])
    if not kept or sum(pooled[key] for key in kept) < _MOST_OTHER * pooled.total():
        return None
    if not differs_only_by_site(seen):
        warn_of_strangers(f"category of {quoted(name)}", seen, notes)
    absent = [1 - column.values.total() / site.rows for site, column in seen]
    return CategoryColumn(
        categories=tuple(spelling(key, seen) for key in in_order(kept)),
        other=len(kept) < len(pooled),
        optional=not as_given and max(absent) >= _RARE_SHARE,
    )


def warn_of_strangers(what: str, seen: Seen, notes: Notes) -> None:
    """Of sites that seem to code a column in their own way."""
    sites_with = Counter(key for _, column in seen for key in column.values)
    filled = [(site, column) for site, column in seen if column.values]
    for site, column in filled:
        if len(filled) > 1 and all(sites_with[key] == 1 for key in column.values):
            notes.warn(
                f"{site.origin} shares no {what} with another site. If it only codes them otherwise, "
                'translate them under "values" in its mapping.',
                notes.quoting("It has {}.", ((column.spellings[key], n) for key, n in column.values.items())),
            )
