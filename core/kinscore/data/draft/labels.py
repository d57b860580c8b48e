"""The label of a draft."""

import re
from collections.abc import Sequence

from kinscore.data.draft import classes, codes, events, inference
from kinscore.data.draft.bounds import loose
from kinscore.data.draft.notes import Notes
from kinscore.data.draft.profiles import Profile, Seen
from kinscore.data.schema.columns import ClassLabel, ContinuousLabel, Label
from kinscore.data.schema.spelling import BLANK_NUMBERS, quoted, words_of
from kinscore.errors import InputError
from kinscore.limits import MAX_CLASSES

_FEW_STEPS, _MANY_STEPS, _MOST_NUMBERED_CLASSES = 5, 10, 20
_AN_AMOUNT = re.compile(
    r"\b(days|hours|weeks|months|years|nights|stay|los|duration|length|time|count|number|num|n|visits|"
    r"admissions|score|age|amount|total|points|dose|tage|dauer|verweildauer|anzahl)\b"
)
_A_CLASS = re.compile(r"\b(class|label|type|code|category|group|cluster|digit|id|dx|diag\w*|species|stage)\b")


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
    return _table_label(seen, notes)


def _mask_label(seen: Seen, notes: Notes) -> ContinuousLabel:
    spreads = inference.number_keys(seen[0][1].name, seen, notes)[1]
    most = max((spread.high for spread in spreads), default=1)
    high = min(loose(0, most, whole=most == 0)[1], 1)
    label = ContinuousLabel(kind="mask", name=seen[0][1].name, low=0, high=high)
    notes.warn(
        f"An image's class is its mask's share of foreground, cut into {label.bins} at pooled quantiles."
    )
    return label


def _table_label(seen: Seen, notes: Notes) -> ClassLabel | ContinuousLabel:
    name, origins = seen[0][1].name, ", ".join(site.origin for site, _ in seen)
    seen, unmeasured = inference.as_measurements(name, seen), list[str]()
    for site, column in seen:
        if not (column.numbers or column.words or column.values):
            raise InputError(
                f"{site.origin}: the label column {quoted(name)} is empty. Name another with --label."
            )
    counted, clashes = all(column.values for _, column in seen), codes.clashing(seen)
    is_coded = not inference.holds_numbers(seen) or codes.are_codes(name, seen, clashes)
    if is_coded:
        seen = inference.with_zeros(name, seen, clashes, notes)
    elif len(inference.pooled_values(seen)) != 2:
        seen, unmeasured = inference.without_codes(name, seen, notes)
    pooled = inference.pooled_values(seen)
    if not is_coded and (not counted or any(c.unclear for _, c in seen) or _is_amount(name, seen, notes)):
        keys, spreads = inference.number_keys(name, seen, notes)
        if not spreads:
            raise InputError(f"{origins}: the label {quoted(name)} has too few numbers to draft its bounds.")
        keys["missing"] += unmeasured
        low, high = min(spread.low for spread in spreads), max(spread.high for spread in spreads)
        low, high = loose(low, high, all(spread.whole for spread in spreads))
        label = ContinuousLabel(name=name, low=low, high=high, **keys)
        notes.warn(
            f"The label {quoted(name)} is continuous, so it is cut into {label.bins} classes at pooled "
            'quantiles. A schema can give "edges" or "classes" instead.'
        )
        return label
    if not counted or len(pooled) > MAX_CLASSES:
        raise InputError(
            f"{origins}: the label {quoted(name)} has more than {MAX_CLASSES} values that are not numbers. "
            'Name another label, or group its values under "values" in a schema.'
        )
    found = classes.class_label(seen, [key for key in pooled if not is_coded and key in BLANK_NUMBERS], notes)
    return found.model_copy(update={"missing": (*unmeasured, *found.missing)})


def _is_amount(name: str, seen: Seen, notes: Notes) -> bool:
    """Whether a label's few numbers measure something. If the name does not say, their count decides."""
    site, words = seen[0][0], words_of(name)
    strays = {key for _, column in seen for key in column.strays}
    steps = len(inference.pooled_values(seen).keys() - BLANK_NUMBERS - strays)
    if not all(column.spread.whole for _, column in seen if column.spread):
        return steps > _MANY_STEPS or (steps >= _FEW_STEPS and bool(_AN_AMOUNT.search(words)))
    if steps > (MAX_CLASSES if site.gallery else _MOST_NUMBERED_CLASSES):
        return True
    # Images and arrays number their classes.
    if steps < 3 or site.gallery or site.is_array or _A_CLASS.search(words) or codes.lie_far_apart(seen):
        return False
    if _AN_AMOUNT.search(words) and steps >= _FEW_STEPS:
        return True
    as_classes = f"Its {steps} numbers are taken as classes with no order."
    way_out = 'If they are an amount, give the label "low" and "high" in a schema, in place of "classes".'
    if steps <= _FEW_STEPS:
        notes.warn(f"The label {quoted(name)}: {as_classes} {way_out}")
    elif steps <= _MANY_STEPS:
        notes.ask(name, f"{as_classes} {way_out}", safe=True)
    else:
        text = (
            f'Its {steps} whole numbers are taken as an amount. If they are "classes", list them in a schema.'
        )
        notes.ask(name, text, safe=True)
    return steps > _MANY_STEPS
