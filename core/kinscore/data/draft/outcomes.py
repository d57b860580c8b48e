"""Columns that look like further outcomes, or their times. None of them may be a feature."""

from collections import Counter
from collections.abc import Mapping, Sequence

from kinscore.data import flags
from kinscore.data.draft import classes, events, inference
from kinscore.data.draft.notes import Notes
from kinscore.data.draft.profiles import Profile, Seen
from kinscore.data.parse.durations import unit_in_name
from kinscore.data.schema.columns import ClassLabel, EventLabel, Label
from kinscore.data.schema.spelling import BLANK_NUMBERS, quoted, words_of
from kinscore.data.survey import naming
from kinscore.errors import InputError

_OF_SEVERAL_CLASSES = ("outcome", "endpoint", "vital status", "death")
_MOST_CLASSES = 10
_IF_A_FEATURE = "If it is known when a prediction is made, list it among the columns of a schema."


def further_outcomes(
    profiles: Sequence[Profile], columns: Mapping[str, Seen], label: Label, notes: Notes
) -> tuple[list[Label], set[str]]:
    """The outcomes for the schema, and the names of all columns that are no features."""
    votes = Counter(pair for site in profiles for pair in site.endpoints.items())
    by_rows = {time: event for (time, event), _ in votes.most_common()[::-1] if time in columns}
    is_timed = isinstance(label, EventLabel)
    ends = [
        name for name, seen in columns.items() if _is_outcome(name, seen, label, name in by_rows.values())
    ]
    times = [name for name, seen in columns.items() if name not in ends and _is_time(name, seen, is_timed)]
    times += [name for name in by_rows if name not in (*ends, *times)]
    if len(ends) + len(times) == len(columns):
        return [], set()
    outcomes, paired = [], set()
    for name in ends:
        time = _time_of(name, times, by_rows)
        if (
            isinstance(label, EventLabel)
            and time
            and (time in by_rows or unit_in_name(time) == label.time.unit)
        ):
            outcome = _as_label(columns[name], notes, columns[time], label.horizon)
        else:
            outcome = _as_label(columns[name], notes)
        outcomes += [outcome] if outcome else []
        paired.add(time)
        its_time = f", with {quoted(time)} as its time" if time else ""
        notes.ask(
            name,
            f"It looks like a further outcome{its_time}, so it is no feature. {_IF_A_FEATURE}",
            safe=True,
        )
    for name in (name for name in times if name not in paired):
        if_timed = " If it is the label's, give --time and --horizon." * (not is_timed)
        text = f"It looks like the time to an outcome, so it is no feature.{if_timed} {_IF_A_FEATURE}"
        notes.ask(name, text, safe=True)
    if isinstance(label, ClassLabel) and words_of(label.name) in ("event", "status", "cens", "censor"):
        for name in (name for name in columns if words_of(name) in ("time", "days", "months", "years")):
            text = f"It is a feature. If it is the time to {quoted(label.name)}, give --time and --horizon."
            notes.ask(name, text, safe=True)
    return outcomes, {*ends, *times}


def _is_outcome(name: str, seen: Seen, label: Label, by_rows: bool) -> bool:
    codes = inference.pooled_values(seen).keys() - BLANK_NUMBERS
    if not codes or not all(column.values or column.empty for _, column in seen):
        return False
    word = naming.endpoint(name)
    is_marked = len(codes) == 1 and any(column.empty for _, column in seen)
    if by_rows or (
        (is_marked or flags.is_flag(codes)) and (word or naming.is_at_another_time(name, label.name))
    ):
        return True
    return word in _OF_SEVERAL_CLASSES and 1 < len(codes) <= _MOST_CLASSES and not naming.names_a_length(name)


def _is_time(name: str, seen: Seen, is_timed: bool) -> bool:
    repeats_time = is_timed and naming.names_a_length(name) and all(c.gives_label_away for _, c in seen)
    is_diverse = any(column.spread and column.spread.distinct > _MOST_CLASSES for _, column in seen)
    return is_diverse and inference.holds_numbers(seen) and (repeats_time or naming.names_follow_up(name))


def _time_of(event: str, times: Sequence[str], by_rows: Mapping[str, str | None]) -> str | None:
    word = naming.endpoint(event)
    alike = (time for time in times if by_rows.get(time) == event or (word and naming.endpoint(time) == word))
    return next(alike, None)


def _as_label(seen: Seen, notes: Notes, times: Seen = (), horizon: float = 0) -> Label | None:
    """Nothing about an outcome that is not the label stops a draft. A mapping settles the rest."""
    aside = Notes(notes.fewest)
    try:
        unknown = list(inference.pooled_values(seen).keys() & BLANK_NUMBERS)
        outcome = (
            events.event_label(seen, times, horizon, aside)
            if times
            else classes.class_label(seen, unknown, aside)
        )
    except InputError:
        return None
    for question in aside.questions if notes.fewest > 1 else ():
        notes.ask(question.entry, question.text, question.cells, safe=True)
    return outcome
