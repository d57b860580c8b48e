"""Lengths of time that carry their unit: `13 months`, `412 days 03:00:00`, `1 year 2 mons`, `P412D`."""

import re

from kinscore.data.parse.numerals import Mark, Numeral, parse, parse_measurement
from kinscore.data.schema.spelling import tidy, unit_key, words_of

DAYS_IN = {"minutes": 1 / 1440, "hours": 1 / 24, "days": 1, "weeks": 7, "months": 30.4375, "years": 365.25}
_SPELLINGS = {
    "minutes": "min minute minuten",
    "hours": "h hr hour std stunde stunden heure",
    "days": "d day tag tage jour dia día",
    "weeks": "w wk week woche wochen semaine semana",
    "months": "mo mon mth month monat monate mois mese",
    "years": "y yr year jahr jahre an año",
}
_UNITS = {unit_key(word): unit for unit, words in _SPELLINGS.items() for word in words.split()}
_TERM = re.compile(r"(-?\d[\d.,]*) ?([^\W\d_]+)\.?,? ?")
_WITH_CLOCK = re.compile(r"(.*?)(?:\+?(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
_ISO = re.compile(r"p(?:(\d+)y)?(?:(\d+)m)?(?:(\d+)w)?(?:(\d+)d)?(?:t(?:(\d+)h)?(?:(\d+)m)?(?:([\d.]+)s)?)?")
_ISO_DAYS = (*(DAYS_IN[unit] for unit in ("years", "months", "weeks", "days", "hours", "minutes")), 1 / 86400)


def time_unit(word: str) -> str | None:
    """As `DAYS_IN` spells it."""
    return _UNITS.get(unit_key(word))


def unit_in_name(name: str) -> str | None:
    """Such as in `os_months` and `Follow-up (days)`."""
    words = words_of(name).split()
    found = {unit for word in words if len(word) > 2 and word != "min" and (unit := time_unit(word))}
    return found.pop() if len(found) == 1 and not any(word.isdigit() for word in words) else None


def parse_quantity(text: str, mark: Mark | None) -> Numeral | None:
    """A number with any unit. A bare time of day is none."""
    return parse_measurement(text, mark) or (parse_duration(text, mark) if text.lower().islower() else None)


def parse_duration(text: str, mark: Mark | None) -> Numeral | None:
    """In its own unit if it has one term, and otherwise in days."""
    text = tidy(text).casefold()
    if (iso := _ISO.fullmatch(text)) and any(iso.groups()):
        amounts = [parse(amount or "0", ".") for amount in iso.groups()]
        parts = [amount.value * days for amount, days in zip(amounts, _ISO_DAYS, strict=True) if amount]
        return Numeral(sum(parts), "days") if all(amounts) else None
    match = _WITH_CLOCK.fullmatch(text)
    if match is None or not text or _TERM.sub("", match[1]):
        return None
    terms = []
    for digits, word in _TERM.findall(match[1]):
        amount, unit = parse(digits, mark), time_unit(word)
        if amount is None or unit is None:
            return None
        terms.append(Numeral(amount.value, unit))
    if match[2] is None and len(terms) == 1:
        return terms[0]
    hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
    days = sum(term.value * DAYS_IN[term.unit] for term in terms)
    return Numeral(days + (hours + minutes / 60 + seconds / 3600) / 24, "days")
