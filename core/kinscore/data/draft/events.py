"""A time-to-event label in a draft: which code is the event, and how the times are written."""

import re

from kinscore.data.draft import inference
from kinscore.data.draft.notes import Notes
from kinscore.data.draft.profiles import Seen
from kinscore.data.schema.columns import EventLabel
from kinscore.data.schema.spelling import BLANK_NUMBERS, in_order, listed, name_key, quoted
from kinscore.errors import InputError

_HAPPENED = frozenset({"1", "yes", "y", "event", "dead", "died", "death", "deceased"})
_NOT_SEEN = frozenset({"0", "no", "n", "not", "censored", "alive", "living"})
_MARKS_CENSORING = frozenset({"cnsr", "censored", "iscensored"})
"""Names under which 1 means censored, as in CDISC's data sets. "cens" and "censor" are used both ways."""


def event_label(events: Seen, times: Seen, horizon: float, notes: Notes) -> EventLabel:
    name, time = events[0][1].name, times[0][1].name
    for site, column in times:
        if column.is_date or not inference.holds_numbers([(site, column)]):
            raise InputError(
                f"{site.origin}: the time column {quoted(time)} holds no lengths of follow-up. It needs a "
                "number for each row, such as the days from the start to the event or to the last contact."
            )
    spelt = {key: column.spellings[key] for _, column in events for key in column.values}
    missing = [spelt.pop(key) for key in in_order(spelt) if key in BLANK_NUMBERS]
    happened, censored = _sides(in_order(spelt))
    if not spelt or len(happened) + len(censored) < len(spelt) or not all(c.values for _, c in events):
        found = f"It has {listed(spelt.values())}. " if spelt else ""
        raise InputError(
            f"{', '.join(site.origin for site, _ in events)}: {quoted(name)} does not say clearly which rows "
            f"had the event. {found}Code the event as 1 and a censored row as 0, in the data or under "
            '"values" in a mapping.'
        )
    if name_key(name) in _MARKS_CENSORING:
        happened, censored = censored, happened
    # Where no row has one of the two, the schema still needs a code for it.
    spare = iter(code for code in ("1", "0")[:: -1 if happened else 1] if code not in spelt)
    event, no_event = (spelt[side[0]] if side else next(spare) for side in (happened, censored))
    values = {spelt[key]: event for key in happened[1:]} | {spelt[key]: no_event for key in censored[1:]}
    written = inference.number_column(time, inference.as_measurements(time, times), True, notes).model_dump(
        include={"unit", "missing", "values"}
    )
    notes.warn(
        f"In {quoted(name)}, {quoted(event)} is read as the event and {quoted(no_event)} as censored. "
        'If it is the other way round, swap "event" and "censored" in a schema.'
    )
    parts = {"name": name, "event": event, "censored": no_event, "missing": missing, "values": values}
    return EventLabel.checked({**parts, "time": {"name": time, **written}, "horizon": horizon}, "The label")


def _sides(codes: list[str]) -> tuple[list[str], list[str]]:
    """The codes of the event, and those of censoring. A code that could be either is in neither."""
    if codes == ["1", "2"]:
        # As R's survival package reads them.
        return ["2"], ["1"]
    words = {code: set(re.findall(r"[\w.-]+", code)) for code in codes}
    censored = [code for code in codes if words[code] & _NOT_SEEN]
    happened = [code for code in codes if code not in censored and words[code] <= _HAPPENED]
    if len(codes) == 2 and len(censored) == 1:
        happened = [code for code in codes if code not in censored]
    return happened, censored
