"""Codes that differ only in their zeros, such as the diagnoses 042 and 0042, or 250.1 and 250.10."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from kinscore.data.draft.profiles import Seen
from kinscore.data.schema.spelling import is_numeral, value_key, words_of

_NAMED_AS_CODE = re.compile(r"\b(icd\w*|cpt|drg|dx\d*|diag\w*|codes?|cd|ops|proc\w*)\b")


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


def are_codes(name: str, seen: Seen, clashes: Collection[str]) -> bool:
    """Whether a column of nothing but numerals holds codes. A measurement may be 1.5 here, 1.50 there."""
    padded = Counter(value_key(code) for code in clashes if _has_leading_zero(code))
    has_zeros = clashes or any(_has_leading_zero(code) for _, column in seen for code in column.padded)
    return max(padded.values(), default=0) > 1 or bool(has_zeros and _NAMED_AS_CODE.search(words_of(name)))


def may_be_codes(name: str, seen: Seen) -> bool:
    """Whether many numbers stand under the name of a code."""
    is_diverse = any(column.spread and column.spread.distinct > 12 for _, column in seen)
    return is_diverse and bool(re.search(r"\b(icd ?\d*|cpt|drg|code)$", words_of(name)))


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
