"""The dates of SAS, Stata and SPSS. Each is a number, and only its column's format says of what."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

Convert = Callable[[float], Any]
Calendar = dict[str, Convert]
"""Patterns for the whole of a format. The first that fits is taken."""

_1960, _1582 = datetime(1960, 1, 1), datetime(1582, 10, 14)
_WIDTH = r"[\d.]*"


def _day(days: float) -> date:
    return (_1960 + timedelta(int(days))).date()


def _period(per_year: int) -> Convert:
    """The first day of a week, month, quarter or half-year. Stata's years have 52 weeks, from 1 January."""

    def first_day(count: float) -> date:
        years, period = divmod(int(count), per_year)
        if per_year == 52:
            return date(1960 + years, 1, 1) + timedelta(weeks=period)
        return date(1960 + years, 1 + period * 12 // per_year, 1)

    return first_day


def _business_day(_: float) -> date:
    raise ValueError("its dates follow a business calendar, which the file does not hold")


SAS: Calendar = {
    rf"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)|([BE]|IS)8601(D[NTXZ]|LX)|NLDATM[A-Z]*"
    rf"|[A-Z]{{3}}DFDT){_WIDTH}": lambda seconds: _1960 + timedelta(seconds=seconds),
    rf"(DATE|DAY|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPSZ]?|YYMON|MONYY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH"
    rf"|QTRR?|WEEKDA(TE|TX|Y)|(YY)?WEEK[UVW]|WORDDAT[EX]|YEAR|J?NENGO[A-Z]*|MINGUO|H(EB)?DATE|PDJUL[GI]|JDATE[A-Z]+"
    rf"|NLDATE[A-Z]*|([BE]|IS)8601DA|[A-Z]{{3}}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)){_WIDTH}": _day,
    rf"(TIME|HHMM|TOD|TIMEAMPM|([BE]|IS)8601TM){_WIDTH}": lambda seconds: (
        _1960 + timedelta(seconds=seconds)
    ).time(),
}
STATA: Calendar = {
    r"%TCHH:MM(:SS)?": lambda count: (_1960 + timedelta(milliseconds=count)).time(),
    r"%-?TC.*": lambda count: _1960 + timedelta(milliseconds=count),
    r"%-?T?D.*": _day,
    **{f"%-?T{letter}.*": _period(per_year) for letter, per_year in zip("WMQH", (52, 12, 4, 2), strict=True)},
    r"%-?TB.*": _business_day,
}
SPSS: Calendar = {
    rf"(DATETIME|YMDHMS){_WIDTH}": lambda seconds: _1582 + timedelta(seconds=seconds),
    rf"([AEJS]?DATE|QYR|MOYR|WKYR){_WIDTH}": lambda seconds: (_1582 + timedelta(seconds=seconds)).date(),
    rf"D?TIME{_WIDTH}": lambda seconds: (_1582 + timedelta(seconds=seconds)).time(),
}


def converter(calendar: Calendar, declared: str | None) -> Convert | None:
    """None if the format is no date's or time's."""
    return next((way for kind, way in calendar.items() if re.fullmatch(kind, (declared or "").upper())), None)
