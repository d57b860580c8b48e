"""Numerals that are codes: by their name, their distances, or zeros as in the diagnoses 042 and 0042."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from kinscore.data.draft.profiles import Seen
from kinscore.data.schema.spelling import is_numeral, value_key, words_of
from kinscore.data.survey import naming

_NAMED_AS_CODE = re.compile(r"\b(icd\w*|cpt|drg|dx\d*|diag\w*|codes?|cd|ops|proc\w*)\b")
_MOST_FAR_APART, _ROWS_OF_A_CODE, _FAR_APART = 20, 5, 25
_UNMEASURED = re.compile(r"-\d+|(\d)\1+\d?")
_YEARS = range(1850, 2100)


def kept_apart(sites: Sequence[Collection[str]]) -> set[str]:
    """Of the sites' code keys, those whose zeros tell them from another code.

    Zeros that only fill every value of a site to one width tell nothing: its 01 is another site's 1.
    """
    spellings: dict[str, set[str]] = defaultdict(set)
    telling, unevenly_padded = set(), set()
    for codes in sites:
        numerals = [code for code in codes if is_numeral(code)]
        keys = Counter(map(value_key, numerals))
        widths = {len(code.partition(".")[0]) for code in numerals}
        decimals = {len(code.partition(".")[2]) for code in numerals}
        for code in numerals:
            key = value_key(code)
            spellings[key].add(code)
            if keys[key] > 1 or (len(decimals) > 1 and "." in code and code.endswith("0")):
                telling.add(key)
            if _has_leading_zero(code) and (len(widths) > 1 or len(numerals) < len(codes)):
                unevenly_padded.add(key)
    return {
        code
        for key, codes in spellings.items()
        if len(codes) > 1
        and (key in telling or (key in unevenly_padded and sum(map(_has_leading_zero, codes)) > 1))
        for code in codes
    }


def clashing(seen: Seen) -> set[str]:
    return kept_apart([column.by_code() for _, column in seen]) if any(c.padded for _, c in seen) else set()


def are_codes(name: str, seen: Seen, clashes: Collection[str], as_given: bool = False) -> bool:
    """Whether a column of nothing but numerals holds codes. A measurement may be 1.5 here, 1.50 there."""
    padded = Counter(value_key(code) for code in clashes if _has_leading_zero(code))
    has_zeros = clashes or any(_has_leading_zero(code) for _, column in seen for code in column.padded)
    is_named = bool(has_zeros and _NAMED_AS_CODE.search(words_of(name)))
    return (
        is_named or (not as_given and _are_named_as_codes(name, seen)) or max(padded.values(), default=0) > 1
    )


def _are_named_as_codes(name: str, seen: Seen) -> bool:
    """Such as `gender_concept_id` and `admission_type_id`. A code of 0 or 1 is a flag as well."""
    is_named = naming.names_codes(name) or words_of(name).endswith(" id")
    is_flag = {key for _, column in seen for key in column.values} <= {"0", "1"}
    return is_named and not is_flag and all(column.values or not column.numbers for _, column in seen)


def lie_far_apart(seen: Seen) -> bool:
    """Whether a few frequent whole numbers lie far apart, as 8507, 8532 and 0 do.

    Amounts with so few values are round, such as doses, or lie close, such as years.
    """
    rows = sum((column.values for _, column in seen), Counter[str]())
    del rows["0"]
    numerals = {
        key: n for key, n in rows.items() if n >= _ROWS_OF_A_CODE and re.fullmatch(r"-?\d{1,18}", key)
    }
    if len(rows) > _MOST_FAR_APART or not all(column.values or not column.numbers for _, column in seen):
        return False
    if sum(numerals.values()) < 0.9 * rows.total():
        return False
    values = sorted(map(int, numerals))
    digits = [len(str(abs(value)).rstrip("0")) for value in values if not _UNMEASURED.fullmatch(str(value))]
    is_round = len(digits) < 2 or 2 * sum(count > 2 for count in digits) <= len(digits)
    if (
        is_round
        or all(value in _YEARS for value in values)
        or all(value & (value - 1) == 0 for value in values)
    ):
        return False
    return min(digits) >= 4 or (len(values) > 2 and values[-1] - values[0] > _FAR_APART * (len(values) - 1))


def with_zeros(seen: Seen, clashes: Collection[str]) -> Seen:
    """The profiles with those codes counted apart, and others spelt with their zeros if all sites do so."""
    if not any(column.padded for _, column in seen):
        return seen
    by_code = [column.by_code() for _, column in seen]
    spelt = Counter(map(value_key, set().union(*by_code)))
    result = []
    for (site, column), codes in zip(seen, by_code, strict=True):
        is_uniform = len({(len(code), is_numeral(code)) for code in codes}) == 1 or all(
            code.endswith(".00") for code in codes if is_numeral(code)
        )
        are_meant = not is_uniform or _NAMED_AS_CODE.search(words_of(column.name))
        values, spellings = Counter[str](), dict(column.spellings)
        for code, count in codes.items():
            key = value_key(code) if code in column.padded and code not in clashes else code
            values[key] += count
            if code in clashes or (code in column.padded and spelt[key] == 1 and are_meant):
                spellings[key] = code
        result.append((site, replace(column, values=values, spellings=spellings)))
    return result


def _has_leading_zero(code: str) -> bool:
    return bool(re.match(r"0\d", code))
