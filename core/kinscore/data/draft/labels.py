"""The label of a draft."""

from collections.abc import Sequence

from kinscore.data.draft import codes, events
from kinscore.data.draft.bounds import loose
from kinscore.data.draft.inference import (
    as_measurements,
    holds_numbers,
    number_keys,
    pooled_values,
    spelling,
    strangers,
    with_zeros,
    without_codes,
)
from kinscore.data.draft.notes import Notes
from kinscore.data.draft.profiles import Profile, Seen
from kinscore.data.schema.columns import ClassLabel, ContinuousLabel, Label
from kinscore.data.schema.spelling import BLANK_NUMBERS, in_order, listed, quoted
from kinscore.errors import InputError
from kinscore.limits import MAX_CLASSES

_MOST_NUMBERED_CLASSES = 20


def label_part(profiles: Sequence[Profile], notes: Notes) -> Label | None:
    seen = [(site, site.label) for site in profiles if site.label]
    if not seen:
        return None
    if horizon := profiles[0].horizon:
        times = [(site, site.time) for site in profiles if site.time]
        return events.event_label(seen, times, horizon, notes)
    masked = [site.origin for site in profiles if site.gallery and site.gallery.by_masks]
    if 0 < len(masked) < len(profiles):
        raise InputError(
            f"Only {', '.join(masked)} has masks. Give every site masks, or name a label with --label."
        )
    if masked:
        return _mask_label(seen, notes)
    # Sets of images often number their many classes; a table's many numbers are a measurement.
    return _table_label(seen, MAX_CLASSES if profiles[0].gallery else _MOST_NUMBERED_CLASSES, notes)


def _mask_label(seen: Seen, notes: Notes) -> ContinuousLabel:
    most = max(column.spread.high for _, column in seen if column.spread)
    high = min(loose(0, most, whole=most == 0)[1], 1)
    label = ContinuousLabel(kind="mask", name=seen[0][1].name, low=0, high=high)
    notes.warn(
        f"An image's class is its mask's share of foreground, cut into {label.bins} at pooled quantiles."
    )
    return label


def _table_label(seen: Seen, most_numbered: int, notes: Notes) -> ClassLabel | ContinuousLabel:
    name = seen[0][1].name
    seen, unmeasured = as_measurements(name, seen), list[str]()
    for site, column in seen:
        if not (column.numbers or column.words or column.values):
            raise InputError(
                f"{site.origin}: the label column {quoted(name)} is empty. Name another with --label."
            )
    counted, clashes = all(column.values for _, column in seen), codes.clashing(seen)
    is_coded = not holds_numbers(seen) or codes.are_codes(name, seen, clashes)
    if is_coded:
        seen = with_zeros(name, seen, clashes, notes)
    elif len(pooled_values(seen)) != 2:
        seen, unmeasured = without_codes(name, seen, notes)
    pooled = pooled_values(seen)
    if not is_coded:
        keys, spreads = number_keys(name, seen, aside := Notes(notes.fewest))
        keys["missing"] += unmeasured
        whole = all(spread.whole for spread in spreads)
        if not counted or len(pooled) > (most_numbered if whole else 10):
            low, high = min(spread.low for spread in spreads), max(spread.high for spread in spreads)
            low, high = loose(low, high, whole)
            label = ContinuousLabel(name=name, low=low, high=high, **keys)
            notes.warnings += aside.warnings
            notes.warn(
                f"The label {quoted(name)} is continuous, so it is cut into {label.bins} classes at pooled "
                'quantiles. A schema can give "edges" or "classes" instead.'
            )
            return label
    origins = ", ".join(site.origin for site, _ in seen)
    if not counted or len(pooled) > MAX_CLASSES:
        raise InputError(
            f"{origins}: the label {quoted(name)} has more than {MAX_CLASSES} values that are not numbers. "
            'Name another label, or group its values under "values" in a schema.'
        )
    if len(pooled) == 1 and len(seen) > 1:
        raise InputError(
            f"{origins}: the label {quoted(name)} has one class only, {listed(pooled)}. "
            "Name another label, or score features alone with --no-label."
        )
    missing = unmeasured + [key for key in pooled if not is_coded and key in BLANK_NUMBERS]
    notes.warnings += strangers(f"class of {quoted(name)}", seen)
    classes = in_order(pooled.keys() - set(missing))
    if rare := [spelling(key, seen) for key in classes if pooled[key] < 3]:
        notes.warn(f"The label {quoted(name)} is {listed(rare)} in only a row or two. Is that a slip?")
    for site, column in seen:
        if lacking := [spelling(key, seen) for key in classes if key not in column.values]:
            notes.warn(f"{site.origin} has no row whose label {quoted(name)} is {listed(lacking)}.")
    return ClassLabel(
        name=name, classes=tuple(spelling(key, seen) for key in classes), missing=tuple(missing)
    )
