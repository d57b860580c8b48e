"""From one column's profiles at the sites to its part of a schema, or the reason to leave it out."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from kinscore.data.draft import codes, people
from kinscore.data.draft.bounds import fenced, loose
from kinscore.data.draft.notes import Notes
from kinscore.data.draft.profiles import Seen
from kinscore.data.draft.tally import Spread
from kinscore.data.far_values import advice
from kinscore.data.parse.numerals import parse_measurement
from kinscore.data.schema.columns import CategoryColumn, Column, NumberColumn
from kinscore.data.schema.spelling import in_order, listed, quoted, unit_key, words_of
from kinscore.errors import InputError

NOT_MEASURED = re.compile(
    r"(not|un) ?(known|done|measured|recorded|available|applicable|assessed|reported|tested|stated|given)"
    r"|n[./]? ?[dkr]|n\.? ?b|k\.? ?a|unk|dk|don'?t know|refused|declined|pending|no (data|answer|result)|_"
)
"""Keys that can only mean "no value", though a column of categories may list them."""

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
    is_named = people.is_named_as_identifier(name)
    return measured if gains and holds_numbers(measured) and not (is_serial or is_named) else seen


def _units(seen: Seen) -> set[str]:
    return {unit_key(unit) for _, column in seen for unit in column.units}


def reason_to_leave_out(name: str, seen: Seen, as_given: bool) -> str | None:
    words, columns = words_of(name), [column for _, column in seen]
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
    if units := _mixed_units(seen):
        return f"numbers in different units ({listed(units)})"
    many = any(
        (column.words and not column.values) or (column.distinct_share > 0.5 and len(column.values) > 20)
        for column in columns
    )
    if many or all(column.distinct_share > 0.9 and column.words > 5 for column in columns):
        is_prose = not people.is_named_as_identifier(name) and any(column.is_prose for column in columns)
        return "free text" if is_prose else "identifiers"
    return None


def _mixed_units(seen: Seen) -> list[str]:
    measured = [(site, column.measured or column) for site, column in seen]
    units = sorted(_units(measured))
    is_diverse = any(column.spread and column.spread.distinct > 2 * _FEW_CODES for _, column in measured)
    are_units = 1 < len(units) <= _MOST_UNITS and max(map(len, units)) > 1
    return units if are_units and is_diverse and holds_numbers(measured) else []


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
    found = {each.text: each.value for _, column in seen for each in column.far if each.is_code}
    # The schema's codes hold at every site, so none may have one of them among its real values.
    if not spreads or any(each.least < value < each.most for each in spreads for value in found.values()):
        found = {}
    cleared = []
    for site, column in seen:
        if doubtful := [each for each in column.far if each.text not in found]:
            notes.warn(f"{site.origin}, column {quoted(name)}: {advice(doubtful)}")
        if taken := [each for each in column.far if each.text in found]:
            notes.warn(
                f"{site.origin}, column {quoted(name)}: {', '.join(each.text for each in taken)} lies far "
                'from all other values, and is taken as "not measured". A schema can say otherwise.'
            )
            assert column.spread is not None
            sampled = column.spread.distinct / column.spread.distinct_share
            count = round(column.numbers * sum(each.count for each in taken) / sampled)
            values = Counter({key: rows for key, rows in column.values.items() if key not in found})
            column = replace(
                column, spread=column.spread_without_codes, blanks=column.blanks + count, values=values
            )
        cleared.append((site, column))
    return cleared, in_order(found)


def column_part(name: str, seen: Seen, as_given: bool, notes: Notes) -> Column | None:
    """None if the column has too many rare values to say anything."""
    clashes = codes.clashing(seen)
    if holds_numbers(seen) and not codes.are_codes(name, seen, clashes):
        if clashes:
            notes.warn(
                f"Column {quoted(name)}: {listed(in_order(clashes))} are read as numbers, so their zeros do "
                'not count. If they are codes, list them under "categories" in a schema.'
            )
        elif codes.may_be_codes(name, seen):
            notes.warn(
                f"Column {quoted(name)} is read as numbers. If they are codes, list them under "
                '"categories" in a schema, or use --drop.'
            )
        return number_column(name, seen, as_given, notes)
    return _category_column(name, with_zeros(name, seen, clashes, notes), as_given, notes)


def with_zeros(name: str, seen: Seen, clashes: set[str], notes: Notes) -> Seen:
    if clashes:
        notes.warn(
            f"Column {quoted(name)}: {listed(in_order(clashes))} differ only in zeros, and are kept apart. "
            "If they are one code, list only one in a schema."
        )
    return codes.with_zeros(seen, clashes)


def number_keys(name: str, seen: Seen, notes: Notes) -> tuple[dict[str, Any], list[Spread]]:
    """The unit and the stray words of a column of numbers, and its spread at each site that has any."""
    for _, column in seen:
        if column.unclear:
            raise InputError(column.unclear)
    units = {site.origin: " and ".join(sorted(column.units)) for site, column in seen if column.numbers}
    signs = set().union(*(column.units for _, column in seen))
    if len(_units(seen)) > 1 or (signs == {"%"} and not all(units.values())):
        found = "; ".join(f"{origin}: {unit or 'none'}" for origin, unit in units.items())
        raise InputError(
            f"Column {quoted(name)} has different units ({found}), so its numbers may not compare. "
            'Write them alike, or give a schema and set the column\'s "unit" and "scale" in a mapping.'
        )
    strays = [spelling(key, seen) for key in sorted(set().union(*(column.strays for _, column in seen)))]
    where = ", ".join(site.origin for site, column in seen if column.strays)
    limits = {
        text: limit.value
        for text in strays
        if (limit := parse_measurement(text, None))
        and limit.is_limit
        and (not limit.unit or _units(seen) <= {unit_key(limit.unit)})
    }
    missing = [text for text in strays if text not in limits]
    if len(missing) > _MOST_STRAYS:
        raise InputError(
            f"{where}: column {quoted(name)} mixes numbers with words such as {listed(missing, 3)}. "
            "Correct them, or leave the column out with --drop."
        )
    if missing:
        notes.warn(
            f"{where}, column {quoted(name)}: {listed(missing)} is no number, and is taken as missing. "
            'To read a word as a number, list it under "values" in a schema.'
        )
    if limits:
        notes.warn(f"{where}, column {quoted(name)}: {listed(limits)} is read as the limit itself.")
    keys = {"unit": min(signs, default=""), "missing": missing, "values": limits}
    return keys, [column.spread for _, column in seen if column.spread]


def number_column(name: str, seen: Seen, as_given: bool, notes: Notes) -> NumberColumn:
    seen, unmeasured = (seen, []) if as_given else without_codes(name, seen, notes)
    keys, spreads = number_keys(name, seen, notes)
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
        }
        kept = set(sorted(kept, key=lambda key: (-pooled[key], key))[:_MOST_CATEGORIES])
    if not kept or sum(pooled[key] for key in kept) < _MOST_OTHER * pooled.total():
        return None
    if not differs_only_by_site(seen):
        notes.warnings += strangers(f"category of {quoted(name)}", seen)
    absent = [1 - column.values.total() / site.rows for site, column in seen]
    return CategoryColumn(
        categories=tuple(spelling(key, seen) for key in in_order(kept)),
        other=len(kept) < len(pooled),
        optional=not as_given and max(absent) >= _RARE_SHARE,
    )


def strangers(what: str, seen: Seen) -> list[str]:
    """Warnings for sites that seem to code a column in their own way."""
    sites_with = Counter(key for _, column in seen for key in column.values)
    filled = [(site, column) for site, column in seen if column.values]
    return [
        f"{site.origin} shares no {what} with another site: it has "
        f"{listed((column.spellings[key] for key in column.values), 3)}. "
        'If it only codes them otherwise, translate them under "values" in its mapping.'
        for site, column in filled
        if len(filled) > 1 and all(sites_with[key] == 1 for key in column.values)
    ]
