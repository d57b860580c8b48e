"""Numbers as people write them: either decimal mark, grouped digits, signs and units."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from kinscore.data.schema.spelling import tidy

Mark = Literal[".", ","]

_CURRENCY = "[$€£¥₹]"
_UNIT = f"(?:{_CURRENCY}|%|kg|lbs?|cm|mmhg|bpm|mg/dl|mmol/l)"
_AFFIXED = re.compile(
    rf"([-+]?) ?({_CURRENCY}?) ?([-+]?)([\d.,](?:[\d.,' ]*[\d.])?(?:e[-+]?\d+)?) ?({_UNIT}?)(-?)"
)
_ANY_UNIT = r"(?:[x*\N{MULTIPLICATION SIGN}] ?)?10[\^*e]?\d+ ?/\w+|(?:[^\W\d_]|[°%‰/])[\w°%/^*.() -]{0,19}"
_MEASUREMENT = re.compile(
    rf"([<>≤≥]=?)? ?(usd|eur|gbp|chf|cad|aud|jpy|inr|{_CURRENCY})? ?"
    rf"([-+]?[\d.,][\d.,' ]{{0,30}}?(?:e[-+]?\d+)?)(\+?) ?({_ANY_UNIT}|{_CURRENCY})?"
)
_WORDS = {"true": 1.0, "false": 0.0}


def _grammar(mark: str, group: str) -> re.Pattern[str]:
    # The third form of the whole part is the Indian one, 12,34,567.
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return re.compile(rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?", re.ASCII)


GRAMMARS: dict[Mark, tuple[re.Pattern[str], dict[int, int | None]]] = {
    ".": (_grammar(".", ","), str.maketrans("", "", ",' ")),
    ",": (_grammar(",", "."), str.maketrans(",", ".", ".' ")),
}


class Numeral(NamedTuple):
    value: float
    unit: str = ""
    is_limit: bool = False
    """Whether the cell gives only a limit, as `<2` and `90+` do."""


@lru_cache(maxsize=4096)
def readings(text: str) -> Mapping[Mark, Numeral]:
    """What the text means under each decimal mark that it fits."""
    text = tidy(text).casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if text in _WORDS:
        return dict.fromkeys(GRAMMARS, Numeral(_WORDS[text]))
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    match = _AFFIXED.fullmatch(text)
    if match is None:
        return {}
    first, before, second, digits, after, last = match.groups()
    signs = first + second + last
    if len(signs) > 1 or (before and after):
        return {}
    sign = -1 if signs == "-" else 1
    return {
        mark: Numeral(sign * float(digits.translate(plain)), before + after)
        for mark, (grammar, plain) in GRAMMARS.items()
        if grammar.fullmatch(digits)
    }


def parse(text: str, mark: Mark | None) -> Numeral | None:
    """The number, if there is one. Where the mark is not known, the text must have one meaning only."""
    found = readings(text)
    if mark is not None:
        return found.get(mark)
    meanings = set(found.values())
    return meanings.pop() if len(meanings) == 1 else None


def parse_measurement(text: str, mark: Mark | None) -> Numeral | None:
    """As `parse`, but the number may be a limit, and whatever word follows it counts as its unit.

    So `2b` and `1st` pass too: only a stated unit, or a whole column, tells a measurement from a code.
    """
    if readings(text):
        return parse(text, mark)
    match = _MEASUREMENT.fullmatch(tidy(text).casefold())
    if match is None:
        return None
    sign, before, digits, plus, after = match.groups("")
    number = None if before and after else parse(digits, mark)
    return number and Numeral(number.value, before + after, bool(sign or plus))
