"""Dates in their usual spellings, as days since 1970."""

import datetime
import re

from dateutil import parser

from kinscore.data.schema.columns import EPOCH
from kinscore.data.schema.spelling import tidy

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"(?:[ t,:]+\d\d?:\d\d.*)?"
YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?:\d\d){{1,2}}{_TIME}")
_PLAIN = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?(?:st|nd|rd|th)?[-. ]*{_MONTH}[-., ]*(?:\d\d){{1,2}}"
    rf"|{_MONTH}\.? \d\d?(?:st|nd|rd|th)?,? \d{{4}}){_TIME}"
)
_COMPACT = re.compile(r"((?:19|20)\d\d(?:0\d|1[012])[0-3]\d)(?:\.0*)?")
_SERIAL = re.compile(r"(\d{5})(?:[.,]\d*)?")
SERIAL_OF_EPOCH = 25569
"""Spreadsheets count days from 30 December 1899."""


def looks_like_date(text: str) -> bool:
    text = tidy(text).casefold()
    return bool(_PLAIN.fullmatch(text) or YEAR_LAST.fullmatch(text))


def could_be_two(text: str) -> bool:
    match = YEAR_LAST.fullmatch(tidy(text).casefold())
    return bool(match and int(match[1]) != int(match[3]) and max(int(match[1]), int(match[3])) <= 12)


def parse_date(text: str, day_first: bool | None, latest: datetime.date) -> float | None:
    """None if the text is no date, or could be two. A two-digit year is the last such up to `latest`."""
    text = tidy(text).casefold()
    if match := _SERIAL.fullmatch(text):
        return float(int(match[1]) - SERIAL_OF_EPOCH)
    if match := _COMPACT.fullmatch(text):
        text, day_first = match[1], False
    elif match := YEAR_LAST.fullmatch(text):
        first, second = int(match[1]), int(match[3])
        if day_first is None and could_be_two(text):
            return None
        if day_first is not None and (second if day_first else first) > 12:
            return None
        day_first = first > 12 if day_first is None else day_first
    elif _PLAIN.fullmatch(text):
        day_first = not text[:4].isdigit()
    else:
        return None
    text = re.sub(r"[ t,:]+\d\d?:\d\d.*", "", text)
    try:
        date = parser.parse(text, dayfirst=day_first).date()
        if not re.search(r"\d{4}", text):
            date = date.replace(year=latest.year - (latest.year - date.year) % 100)
    except (ValueError, OverflowError):
        return None
    return float((date - EPOCH).days)
