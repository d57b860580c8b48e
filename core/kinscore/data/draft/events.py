"""A time-to-event label in a draft: which code is the event, and how the times are written."""

import re
import statistics
from collections import Counter

from kinscore.data import flags
from kinscore.data.draft import classes, inference
from kinscore.data.draft.notes import Notes
from kinscore.data.draft.profiles import Seen
from kinscore.data.parse.durations import time_unit, unit_in_name
from kinscore.data.schema.columns import EventLabel, TimeColumn
from kinscore.data.schema.spelling import BLANK_NUMBERS, in_order, listed, quoted, words_of
from kinscore.data.survey import naming
from kinscore.errors import InputError

_SAYS_CENSORED = re.compile(r"cnsr|(?<!un)censored|zensiert|\b(alive|living|survived|survivor)\b")
"""Names under which 1 means censored, as in CDISC's data sets."""
_SAYS_EITHER = re.compile(r"(\b|is|os|fs)[cz]ens(?!us|ored|iert)|free\b|\b(lost|ltfu)\b")
"""Used both ways: in R's GBSG2, "cens" is 1 for the event."""
_MOSTLY_CENSORED = re.compile(r"censor(ship|ing)|[cz]ensur|free|lost|ltfu")
_NEGATED = re.compile(r"\b(no|not|non|without)\b")


def event_label(events: Seen, times: Seen, horizon: float, notes: Notes) -> EventLabel:
    name, time = events[0][1].name, _time_column(times, notes)
    events = classes.with_blanks_read(events, notes)
    rows = inference.pooled_values(events)
    codes = [key for key in in_order(rows) if key not in BLANK_NUMBERS]
    happened, censored = flags.sides(codes)
    if not codes or len(happened) + len(censored) < len(codes) or not all(c.values for _, c in events):
        raise InputError(
            f"{quoted(name)} does not say clearly which rows had the event. {classes.by_site(events)} "
            'Code the event as 1 and a censored row as 0, in the data or under "values" in a mapping.'
        )
    doubt, is_safe = "", True
    if set(codes) <= {*flags.ANSWERS, "2", "-1"}:
        is_reversed, doubt, is_safe = _direction(events, happened, censored)
        happened, censored = (censored, happened) if is_reversed else (happened, censored)
    event, no_event = _two_codes(events, happened, censored, notes)
    meant = dict.fromkeys(happened, event) | dict.fromkeys(censored, no_event)
    values = {}
    for key, code in meant.items():
        if (word := inference.spelling(key, events)) != code and rows[key] >= notes.fewest:
            values[word] = code
        elif word != code:
            for site in (site for site, column in events if key in column.values):
                notes.keep_private(site, name, values={word: code})
    missing = [key for key in in_order(rows) if key in BLANK_NUMBERS]
    reading = f"{quoted(event)} is read as the event and {quoted(no_event)} as censored."
    way_out = 'If it is the other way round, swap "event" and "censored" in a schema.'
    if doubt:
        notes.ask(name, f"{doubt} {reading} {way_out}", safe=is_safe)
    else:
        notes.warn(f"In {quoted(name)}, {reading} {way_out}")
    parts = {"name": name, "event": event, "censored": no_event, "values": values, "horizon": horizon}
    missing = inference.listed_as_missing(name, events, missing, notes)
    return EventLabel.checked({**parts, "missing": missing, "time": time}, "The label")


def _direction(events: Seen, happened: list[str], censored: list[str]) -> tuple[bool, str, bool]:
    """Whether the code that says yes marks a censored row, any doubt of that, and whether that is safe."""
    name = events[0][1].name
    words, at_the_end = words_of(name), {site.code_at_the_end for site, _ in events} - {None}
    evidence = None
    if at_the_end and (at_the_end <= set(happened) or at_the_end <= set(censored)):
        evidence = at_the_end <= set(happened)
    by_the_end = "The rows that were followed longest have one code, which must mean censored."
    is_answer = "2" not in happened
    if _SAYS_EITHER.search(words) or (not is_answer and _SAYS_CENSORED.search(words)):
        if evidence is not None:
            return evidence, by_the_end, True
        guess = is_answer and bool(_MOSTLY_CENSORED.search(words))
        lasting = {site.lasting_code for site, _ in events} - {None}
        if lasting and lasting <= set(happened if guess else censored):
            return guess, "Its name is used both ways, so the rows that were followed longest decide.", True
        return (
            guess,
            "Under this name, some mark the censored rows and some the events. Which is it here?",
            False,
        )
    if _SAYS_CENSORED.search(words) or naming.endpoint(name):
        if is_answer:
            return bool(_SAYS_CENSORED.search(words)) != bool(_NEGATED.search(words)), "", True
    elif evidence:
        return True, by_the_end, False
    if is_answer:
        return False, "", True
    return bool(evidence), by_the_end if evidence is not None else "Its codes are 1 and 2.", not evidence


def _two_codes(events: Seen, happened: list[str], censored: list[str], notes: Notes) -> tuple[str, str]:
    """Where no row, or too few, have one of the two, the schema still needs a code for it."""
    rows = inference.pooled_values(events)
    named = [
        next((key for key in side if rows[key] >= notes.fewest or flags.opposite(key) or key == "2"), None)
        for side in (happened, censored)
    ]
    spare = iter(code for code in ("1", "0")[:: -1 if named[0] else 1] if code not in named)
    event, no_event = (inference.spelling(key, events) if key else next(spare) for key in named)
    return event, no_event


def _time_column(times: Seen, notes: Notes) -> TimeColumn:
    name = times[0][1].name
    times = [(site, column.measured or column) for site, column in times]
    for site, column in times:
        if column.is_date or not inference.holds_numbers([(site, column)]):
            raise InputError(
                f"{site.origin}: the time column {quoted(name)} holds no lengths of follow-up. It needs a "
                "number for each row, such as the days from the start to the event or to the last contact."
            )
    carried = Counter[str]()
    for site, column in times:
        for word, cells in column.units.items() if site.mapping.of(name).scale == 1 else ():
            carried[time_unit(word) or ""] += cells
    del carried[""]
    unit = unit_in_name(name) or ""
    if carried and unit not in carried:
        unit = carried.most_common(1)[0][0]
        if len(carried) > 1:
            notes.ask(
                name, f'Its cells are in {listed(carried)}. Is the horizon in {unit}? If not, set "unit".'
            )
    keys, spreads = inference.number_keys(name, times, notes, time=bool(carried))
    if unit and not keys["unit"]:
        keys["unit"] = unit
    median = statistics.median([spread.median for spread in spreads] or [0]) * (len(carried) < 2)
    return TimeColumn(name=name, median=float(f"{median:.1g}") if median > 0 else None, **keys)
