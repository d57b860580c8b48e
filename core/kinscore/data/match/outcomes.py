"""A site's outcome against the schema's: its blanks, its code for the event, and its time's unit."""

from kinscore.data import flags
from kinscore.data.match import units
from kinscore.data.match.guess import Guess, SiteColumn
from kinscore.data.pace import SUSPECT, best_fit
from kinscore.data.parse.durations import unit_in_name
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import ClassLabel, EventLabel
from kinscore.data.schema.spelling import quoted, value_key

_CLEAR = 6
"""From this ratio on, another unit is likelier than other follow-up, and is the guess."""


def examine(guess: Guess, column: SiteColumn, entry: str, schema: Schema) -> None:
    """Add to the guess for an entry, if that is an outcome or the time of one."""
    for label in schema.labels:
        if isinstance(label, EventLabel) and entry == label.time.name:
            return _time(guess, column, label)
        if entry == label.name and not (column.numbers or column.words or column.values):
            guess.doubts += ["It is empty, and the study needs it."] * (label is schema.label)
        elif entry == label.name and isinstance(label, ClassLabel | EventLabel):
            _blanks(guess, column, label.as_classes if isinstance(label, EventLabel) else label)
    return None


def examine_end(guess: Guess, code_at_the_end: str | None, label: EventLabel) -> None:
    if code_at_the_end == value_key(label.event):
        guess.doubts.append(
            "All the rows that were followed longest would have the event, as censored rows usually do. "
            'If its codes are the other way round, swap them under "values".'
        )


def _blanks(guess: Guess, column: SiteColumn, label: ClassLabel) -> None:
    blanks = flags.doubtful_blanks(column.values, column.empty.total())
    if blanks is None or "" in (*label.missing, *label.values):
        return
    no = ""
    if blanks.mean_no and len(label.classes) == 2:
        mark = column.spellings[column.values.most_common(1)[0][0]]
        keys = [value_key(name) for name in label.classes]
        meant = value_key(guess.keys.get("values", {}).get(mark, mark))
        is_first = keys[0] == meant or (meant not in keys and flags.sides(keys)[0] == keys[:1])
        yes, no = label.classes[:: 1 if is_first else -1]
        values = guess.keys.get("values", {}) | dict.fromkeys(column.empty, no)
        guess.keys["values"] = values | ({} if meant in keys else {mark: yes})
    else:
        guess.keys["missing"] = [*guess.keys.get("missing", ()), ""]
    guess.doubts.append(blanks._replace(mean_no=bool(no)).question(no))


def _time(guess: Guess, column: SiteColumn, label: EventLabel) -> None:
    column, time = SiteColumn(**vars(column.measured or column)), label.time
    if column.spread is None or not column.spread.median > 0 or (column.units and time.unit):
        return
    own, wanted = unit_in_name(column.name), time.unit or unit_in_name(time.name)
    if own and wanted and "scale" not in guess.keys and (stated := units.between(own, wanted, "")):
        guess.keys |= {"scale": stated.scale} if stated.scale != 1 else {}
    scale = guess.keys.get("scale", 1)
    median = column.spread.median * scale
    if time.median:
        ratio, usual = median / time.median, f"the schema's {time.median:g}"
        is_odd = not 1 / SUSPECT < ratio < SUSPECT
    else:
        # The horizon says far less, and a name that states the unit says more.
        ratio, usual = median / label.horizon, f"the horizon is {label.horizon:g}"
        is_odd = not (own and wanted) and (
            ratio > SUSPECT**2 or SUSPECT * column.spread.most * scale < label.horizon
        )
    if not is_odd:
        return
    source, target, factor = best_fit(ratio, wanted or "")
    text = f"Its usual time is {median:.3g}, and {usual}. That fits another unit: {source} against {target}."
    if time.median and not (own and wanted) and not 1 / _CLEAR < ratio < _CLEAR:
        guess.keys["scale"] = factor * scale
        guess.doubts.append(f"{text} It is converted. If only follow-up differs, delete {quoted('scale')}.")
    else:
        guess.doubts.append(
            f"{text} It is read as it is. If the unit differs, set scale = {factor * scale:.6g}."
        )
