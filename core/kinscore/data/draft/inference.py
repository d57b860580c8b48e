"""From one column's profiles at the sites to its part of a schema, or the reason to leave it out."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from kinscore.data.draft.bounds import fenced, loose
from kinscore.data.draft.profiles import Profile
from kinscore.data.draft.tally import ColumnProfile, Spread
from kinscore.data.parse.numerals import parse
from kinscore.data.schema.columns import CategoryColumn, ClassLabel, ContinuousLabel, NumberColumn
from kinscore.data.schema.spelling import BLANK_NUMBERS, in_order, listed, quoted
from kinscore.errors import InputError
from kinscore.limits import MAX_CLASSES

Seen = Sequence[tuple[Profile, ColumnProfile]]
"""One column, at each site."""

_MOST_CATEGORIES = 60
_MOST_STRAYS = 30
_RARE_SHARE, _RARE_ROWS = 0.01, 5
_MOST_OTHER = 0.5
_SPARSE = 0.05

_IDENTIFYING = re.compile(
    r"\b(id|ids|pid|uid|uuid|mrn|ssn|nhs|eid|identifier|accession|zip|zipcode|postcode|phone|subjid|usubjid)\b"
    r"|^(index|idx|row|no|nr|key|patient|subject|case|record|level 0)$"
    r"|(patient|subject|case|record|encounter|visit|member|customer|account|row|study|sample|pat)"
    r" ?(id|no|nr|num|nbr|number|key|code)$"
)
_PERSONAL = re.compile(r"^((first|last|full|given|family|patient|sur) ?)?name$|\b(e ?mail|address)\b")
_DATED = re.compile(r"\b(date|dob|datum|timestamp|datetime)\b|(birth|death|visit|start|end|admit|disch)date")
_SITE = re.compile(r"\b(site|hospital|centre|center|clinic|institution|region|state|city|source|dataset)\b")


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def reason_to_leave_out(name: str, seen: Seen, as_given: bool) -> str | None:
    words, columns = _words(name), [column for _, column in seen]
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
    if holds_numbers(seen):
        named = bool(_IDENTIFYING.search(words))
        # Without a telling name, unique numbers identify rows only where an index would stand.
        leads = (
            not as_given
            and len(seen[0][0].columns) > 1
            and all(column is site.columns[0] for site, column in seen)
        )
        votes = [_identifies(column, named, leads) for column in columns if column.numbers]
        return "identifiers" if 2 * sum(votes) > len(votes) or (named and any(votes)) else None
    many = any(
        (column.words and not column.values) or (column.distinct_share > 0.5 and len(column.values) > 20)
        for column in columns
    )
    unique = all(column.distinct_share > 0.9 and column.words > 5 for column in columns)
    if many or unique or _PERSONAL.search(words):
        is_named = _IDENTIFYING.search(words) or _PERSONAL.search(words)
        return "free text" if not is_named and any(column.is_prose for column in columns) else "identifiers"
    return None


def repeats_people(name: str, seen: Seen) -> bool:
    shares = (column.spread.distinct_share if column.spread else column.distinct_share for _, column in seen)
    return bool(_IDENTIFYING.search(_words(name))) and any(0 < share < 1 for share in shares)


def names_the_site(name: str, seen: Seen) -> bool:
    return bool(_SITE.search(_words(name))) and differs_only_by_site(seen)


def differs_only_by_site(seen: Seen) -> bool:
    return all(len(column.values) == 1 for _, column in seen) and len(_pooled(seen)) > 1


def is_constant(seen: Seen) -> bool:
    return (
        all(len(column.values) == 1 and not column.blanks for _, column in seen) and len(_pooled(seen)) == 1
    )


def _counts_days(spread: Spread | None) -> bool:
    """Whether these are a spreadsheet's serial numbers, dates such as 20240131, or Unix times."""
    ranges = ((1_000, 60_000), (19_000_000, 21_000_000), (1e8, 3e12))
    return spread is not None and any(low < spread.low and spread.high < high for low, high in ranges)


def _identifies(column: ColumnProfile, named: bool, leads: bool) -> bool:
    spread = column.spread
    if spread is None or not spread.whole:
        return False
    if named:
        return spread.distinct_share > 0.9 or spread.distinct_share * column.numbers > 50
    if not leads or spread.distinct_share < 1 or column.numbers < 30:
        return False
    return spread.most - spread.least + 1 == column.numbers or (
        spread.least >= 1e6 and spread.most < 10 * spread.least
    )


def _pooled(seen: Seen) -> Counter[str]:
    return sum((column.values for _, column in seen), Counter())


def _spelt(key: str, seen: Seen) -> str:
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
    if counted and len(_pooled(seen).keys() - strays) <= 10:
        return words < _RARE_SHARE * numbers
    return numbers > 9 * words or (0 < len(strays) <= 5 and 4 * numbers > words)


def _number_keys(name: str, seen: Seen, warnings: list[str]) -> tuple[dict[str, Any], list[Spread]]:
    """The unit and the stray words of a column of numbers, and its spread at each site that has any."""
    for _, column in seen:
        if column.unclear:
            raise InputError(column.unclear)
    units = {site.origin: " and ".join(sorted(column.units)) for site, column in seen if column.numbers}
    signs = set().union(*(column.units for _, column in seen))
    if len(signs) > 1 or (signs == {"%"} and not all(units.values())):
        found = "; ".join(f"{origin}: {unit or 'none'}" for origin, unit in units.items())
        raise InputError(
            f"Column {quoted(name)} has different units ({found}), so its numbers may not compare. "
            'Write them alike, or give a schema and set the column\'s "unit" and "scale" in a mapping.'
        )
    strays = [_spelt(key, seen) for key in sorted(set().union(*(column.strays for _, column in seen)))]
    where = ", ".join(site.origin for site, column in seen if column.strays)
    limits = {
        text: limit.value for text in strays if (limit := parse(text.lstrip("<>≤≥=").removesuffix("+"), None))
    }
    missing = [text for text in strays if text not in limits]
    if len(missing) > _MOST_STRAYS:
        raise InputError(
            f"{where}: column {quoted(name)} mixes numbers with words such as {listed(missing, 3)}. "
            "Correct them, or leave the column out with --drop."
        )
    if missing:
        warnings.append(
            f"{where}, column {quoted(name)}: {listed(missing)} is no number, and is taken as missing. "
            'To read a word as a number, list it under "values" in a schema.'
        )
    if limits:
        warnings.append(f"{where}, column {quoted(name)}: {listed(limits)} is read as the limit itself.")
    keys = {"unit": "".join(signs), "missing": missing, "values": limits}
    return keys, [column.spread for _, column in seen if column.spread]


def number_column(name: str, seen: Seen, as_given: bool, warnings: list[str]) -> NumberColumn:
    keys, spreads = _number_keys(name, seen, warnings)
    ends = [
        (spread.least, spread.most)
        if as_given
        else fenced(spread.least, spread.most, spread.low, spread.high)
        for spread in spreads
    ]
    values = [*(end for pair in ends for end in pair), *keys["values"].values()]
    low, high = loose(min(values), max(values), all(spread.whole for spread in spreads))
    for site, column in seen:
        if column.spread and column.spread.stand_in is not None:
            warnings.append(
                f"{site.origin}, column {quoted(name)}: {column.spread.stand_in:g} is frequent and far "
                'from the other values. If it means "not measured", list it under "missing" in a schema.'
            )
    optional = not as_given and any(
        column.blanks + column.words >= _RARE_SHARE * site.rows for site, column in seen
    )
    return NumberColumn(low=low, high=high, optional=optional, **keys)


def category_column(name: str, seen: Seen, as_given: bool, warnings: list[str]) -> CategoryColumn | None:
    """None if the categories are too many and too rare to say anything."""
    pooled = _pooled(seen)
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
        warnings += _strangers(f"category of {quoted(name)}", seen)
    absent = [1 - column.values.total() / site.rows for site, column in seen]
    return CategoryColumn(
        categories=tuple(_spelt(key, seen) for key in in_order(kept)),
        other=len(kept) < len(pooled),
        optional=not as_given and max(absent) >= _RARE_SHARE,
    )


def _strangers(what: str, seen: Seen) -> list[str]:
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


def mask_label(seen: Seen, warnings: list[str]) -> ContinuousLabel:
    most = max(column.spread.high for _, column in seen if column.spread)
    high = min(loose(0, most, whole=most == 0)[1], 1)
    label = ContinuousLabel(kind="mask", name=seen[0][1].name, low=0, high=high)
    warnings.append(
        f"An image's class is its mask's share of foreground, cut into {label.bins} at pooled quantiles."
    )
    return label


def label_part(seen: Seen, most_numbered: int, warnings: list[str]) -> ClassLabel | ContinuousLabel:
    name, pooled = seen[0][1].name, _pooled(seen)
    for site, column in seen:
        if not (column.numbers or column.words or column.values):
            raise InputError(
                f"{site.origin}: the label column {quoted(name)} is empty. Name another with --label."
            )
    counted = all(column.values for _, column in seen)
    if holds_numbers(seen):
        keys, spreads = _number_keys(name, seen, notes := list[str]())
        whole = all(spread.whole for spread in spreads)
        if not counted or len(pooled) > (most_numbered if whole else 10):
            low, high = min(spread.low for spread in spreads), max(spread.high for spread in spreads)
            low, high = loose(low, high, whole)
            label = ContinuousLabel(name=name, low=low, high=high, **keys)
            warnings += notes
            warnings.append(
                f"The label {quoted(name)} is continuous, so it is cut into {label.bins} classes at pooled "
                'quantiles. A schema can give "edges" or "classes" instead.'
            )
            return label
    origins = ", ".join(site.origin for site, _ in seen)
    if not counted or len(pooled) > MAX_CLASSES:
        raise InputError(
            f"{origins}: the label {quoted(name)} has more than {MAX_CLASSES} values that are not numbers. "
            'Name another label, or group its values under "values" in a schema.'
        )
    if len(pooled) == 1 and len(seen) > 1:
        raise InputError(
            f"{origins}: the label {quoted(name)} has one class only, {listed(pooled)}. "
            "Name another label, or score features alone with --no-label."
        )
    numbered = holds_numbers(seen)
    missing = [key for key in pooled if numbered and key in BLANK_NUMBERS]
    warnings += _strangers(f"class of {quoted(name)}", seen)
    classes = in_order(pooled.keys() - set(missing))
    if rare := [_spelt(key, seen) for key in classes if pooled[key] < 3]:
        warnings.append(f"The label {quoted(name)} is {listed(rare)} in only a row or two. Is that a slip?")
    for site, column in seen:
        if lacking := [_spelt(key, seen) for key in classes if key not in column.values]:
            warnings.append(f"{site.origin} has no row whose label {quoted(name)} is {listed(lacking)}.")
    return ClassLabel(name=name, classes=tuple(_spelt(key, seen) for key in classes), missing=tuple(missing))
