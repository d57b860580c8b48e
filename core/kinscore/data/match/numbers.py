"""A site's column as one of the schema's numbers: its unit, its words, and its codes for "not measured"."""

import math

from kinscore.data.draft.inference import NOT_MEASURED, two_groups_text
from kinscore.data.draft.tally import ColumnProfile, Spread
from kinscore.data.match import names, scales, units
from kinscore.data.match.categories import guess_codes
from kinscore.data.match.guess import SUITS, Guess, SiteColumn
from kinscore.data.match.units import AS_IT_IS, Conversion
from kinscore.data.parse.durations import parse_duration, time_unit
from kinscore.data.schema.columns import LARGEST, NumberColumn
from kinscore.data.schema.spelling import listed, unit_key, value_key

_MOST_STEPS, _ENOUGH = 12, 20
_CLEAR_LEAD = 8
"""A conversion is sure if it weighs this many times as much as the next."""
_SLIVER = 0.12
"""Values that end below this share of the bounds are too small for loose bounds to explain."""
_FAR_BEYOND = 6
_BY_FIT_ALONE = 0.25
"""A conversion weighs more only if a stated unit or round numbers speak for it."""
_UNKNOWN_UNIT = 0.001
"""The weight of a unit that none of the conversions covers."""


def guess_number(column: SiteColumn, name: str, rule: NumberColumn) -> Guess:
    steps = rule.high - rule.low
    is_scale = steps <= _MOST_STEPS and rule.low.is_integer() and rule.high.is_integer()
    is_measured = column.measured and column.measured.numbers > column.measured.words
    if is_scale and column.words > column.numbers and not (is_measured and len(column.values) > steps + 1):
        scale = [f"{rule.low + step:g}" for step in range(int(steps) + 1)]
        return guess_codes(column, scale, dict.fromkeys((*rule.missing, *rule.values), ""), name, 0)
    column = (
        SiteColumn(**vars(column.measured), is_native=column.is_native)
        if is_measured and column.measured
        else column
    )
    spread = column.spread_without_codes
    if spread is None:
        return Guess(
            doubts=[column.unclear or "It holds no numbers."] * bool(column.words + column.numbers), fit=0
        )
    guess = _missing(column, rule)
    if time_unit(rule.unit) and all(map(time_unit, column.units)) and column.units:
        guess.reasons.append("Its cells carry their unit of time.")
        return guess
    if len({unit_key(unit) for unit in column.units}) > 1:
        guess.doubts.append(
            f"Its cells have several units, {listed(sorted(column.units))}. Write them alike."
        )
    elif column.units and unit_key(own := min(column.units)) != unit_key(rule.unit):
        guess.keys["unit"] = own
    shift = rule.low - spread.least
    if (
        is_scale
        and spread.whole
        and spread.most - spread.least == steps
        and {rule.low, spread.least} == {0, 1}
    ):
        guess.keys["offset"] = shift
        guess.doubts.append(
            f"It runs from {spread.least:g} to {spread.most:g}, and the schema from {rule.low:g} to "
            f"{rule.high:g}. It is shifted, which is wrong if the codes run the other way."
        )
        guess.fit = SUITS
    elif spread.distinct == 1 and not is_scale and not rule.low <= spread.least <= rule.high:
        guess.keys["missing"].append(code := f"{spread.least:g}")
        guess.doubts.append(f'Every number is {code}, beyond the bounds, and is taken as "not measured".')
        guess.fit = 0
    else:
        _convert(guess, column, spread, name, rule)
        is_from_one = spread.whole and (spread.least, spread.most) == (1, 2) and column.numbers >= _ENOUGH
        if is_scale and rule.low == 0 and is_from_one:
            guess.doubts.append(
                'It has no 0. If it counts from 1 where the schema counts from 0, set "offset".'
            )
    guess.fit *= column.numbers / (column.numbers + column.words) if column.words > column.numbers else 1
    return guess


def _missing(column: ColumnProfile, rule: NumberColumn) -> Guess:
    known = set(map(value_key, (*rule.missing, *rule.values)))
    far = [each for each in column.far if each.text not in known]
    codes = [each.text for each in far if each.is_code]
    words = {key: column.spellings[key] for key in column.strays if key not in known}
    words = {
        key: word for key, word in words.items() if not (time_unit(rule.unit) and parse_duration(key, None))
    }
    guess = Guess({"missing": [*codes, *list(words.values())[:30]]})
    if codes:
        guess.doubts.append(
            f'{", ".join(codes)} lies apart from the other values, and is taken as "not measured". If it is '
            'real, take it out of "missing".'
        )
    if odd := [word for key, word in words.items() if not NOT_MEASURED.fullmatch(key)]:
        guess.doubts.append(
            f'{listed(odd)} is taken as missing. If it stands for a number, move it to "values".'
        )
    elif words:
        guess.reasons.append(f'{listed(words.values())} means "not measured".')
    if doubtful := [each.text for each in far if not each.is_code]:
        guess.doubts.append(
            f'{", ".join(doubtful)} stands apart from all other values. If it is a code, add it to "missing".'
        )
    elif column.groups:
        guess.doubts.append(two_groups_text(column.groups))
    return guess


def _convert(guess: Guess, column: SiteColumn, spread: Spread, name: str, rule: NumberColumn) -> None:
    (own_words, own), (words, wanted) = units.split_unit(column.name), units.split_unit(name)
    own = units.named_unit(min(column.units, default="")) or own
    wanted = units.named_unit(rule.unit) or wanted
    about = names.in_common_words(words + own_words)
    stated = units.stated_conversion(own, wanted, about)
    is_count = spread.whole and spread.distinct <= _MOST_STEPS + 1 and spread.most <= 2 * _MOST_STEPS
    if own and wanted and not stated:
        best = AS_IT_IS
        guess.doubts.append(f'It is in {own}, and the schema in {wanted}. Set "scale".')
    elif rule.high == LARGEST:
        # A time of follow-up has no bounds to go by.
        best = stated or AS_IT_IS
    elif stated:
        weights = scales.weigh(
            units.likely_conversions(own, wanted, about, spread.mean), spread, column.sample, rule
        )
        best, guess.fit = stated, _as_fit(weights[stated])
        as_stated = weights.pop(stated)
        other = max(weights, key=lambda each: (bool(_another_unit(each, spread, rule)), weights[each]))
        is_doubted = as_stated < _CLEAR_LEAD * max(_UNKNOWN_UNIT, weights[other])
        if is_doubted and (weights[other] > as_stated or not _is_plausible(spread, rule, stated)):
            cause = _another_unit(other, spread, rule, " than stated")
            if cause or not column.is_native or _is_of_another_size(spread, rule):
                guess.doubts.append(f"{_extent(spread, rule)} {cause or 'Is it the same measurement?'}")
    else:
        is_zero = spread.least == spread.most == 0
        is_plain = is_zero or (is_count and not (own or wanted) and rule.high <= 4 * _MOST_STEPS)
        likely = {AS_IT_IS: 1.0} if is_plain else units.likely_conversions(own, wanted, about, spread.mean)
        weights = scales.weigh(likely, spread, column.sample, rule)
        # Sites differ, so only strong evidence overrules an export that was made to the schema.
        is_trusted = column.is_native and likely[AS_IT_IS] == 1 and max(weights.values()) <= 1
        if is_trusted and _is_plausible(spread, rule, AS_IT_IS):
            best = AS_IT_IS
        else:
            best = _choose(guess, weights, spread, rule, is_trusted)
    if best != AS_IT_IS:
        guess.keys |= {"scale": best.scale, "offset": best.offset}
        if stated:
            guess.reasons.append(f"It is converted {best.text}, as the names or cells state.")
        else:
            guess.doubts.append(
                f'It is converted {best.text}, which suits the bounds best. If not, delete "scale".'
            )


def _is_plausible(spread: Spread, rule: NumberColumn, option: Conversion) -> bool:
    """Whether most values lie within the bounds, and neither fill a sliver of them nor go far beyond."""
    median, high = (value * option.scale + option.offset for value in (spread.median, spread.high))
    share = (high - rule.low) / (rule.high - rule.low)
    # Where most rows have one value, the few others say little of their size.
    is_sized = _SLIVER < share < _FAR_BEYOND if spread.quartiles else share < _FAR_BEYOND or spread.whole
    return rule.low <= median <= rule.high and is_sized


def _is_of_another_size(spread: Spread, rule: NumberColumn) -> bool:
    """Whether nearly all of it would be clipped to one value, or lie in a sliver of the bounds."""
    size = max(-spread.low, spread.high) / max(-rule.low, rule.high)
    return bool(spread.quartiles) and not 1 / 25 < size < 15


def _another_unit(option: Conversion, spread: Spread, rule: NumberColumn, than: str = "") -> str:
    """The question, if that conversion would bring the values within the bounds."""
    low, high = (value * option.scale + option.offset for value in (spread.low, spread.high))
    margin = (rule.high - rule.low) / 4
    fits = rule.low - margin <= low and rule.low + 2 * margin <= high <= rule.high + margin
    fits = fits and high - low > margin / 4
    return f"Is it in another unit{than}? It would fit {_how(option)}." if fits else ""


def _how(option: Conversion) -> str:
    return "as it is" if option == AS_IT_IS else f"converted {option.text} (scale = {option.scale:g})"


def _choose(
    guess: Guess, weights: dict[Conversion, float], spread: Spread, rule: NumberColumn, is_trusted: bool
) -> Conversion:
    best, *others = sorted(weights, key=lambda option: -weights[option])
    guess.fit = _as_fit(weights[best])
    rivals = [option for option in others if _CLEAR_LEAD * weights[option] > weights[best]]
    # Bounds may simply be loose, and a few values among zeros say little.
    is_within = (
        rule.low <= spread.low and rule.low + _SLIVER * (rule.high - rule.low) < spread.high <= rule.high
    )
    is_unproven = (is_within and weights[best] < _BY_FIT_ALONE) or spread.low == spread.high
    if best != AS_IT_IS and (is_unproven or weights[AS_IT_IS] > _BY_FIT_ALONE):
        rivals.append(AS_IT_IS)
    likeliest = best if best != AS_IT_IS else next(iter(others), None)
    question = _another_unit(likeliest, spread, rule) if likeliest else ""
    if is_trusted and not question and not _is_of_another_size(spread, rule):
        # No unit explains it. The check lists what is clipped.
        return AS_IT_IS
    if weights[best] < _CLEAR_LEAD * _UNKNOWN_UNIT:
        guess.doubts.append(f"{_extent(spread, rule)} {question or 'Is it the same measurement?'}")
        return best if weights[best] > _UNKNOWN_UNIT and AS_IT_IS not in rivals else AS_IT_IS
    if rivals:
        guess.doubts.append(
            f"{_extent(spread, rule)} It would also fit {_how(rivals[0])}. Which unit does the schema mean?"
        )
    return best


def _as_fit(weight: float) -> float:
    """0 for what weighs no more than an unknown unit, and 1 for a perfect fit as it is."""
    return 1 - math.log(min(max(weight, _UNKNOWN_UNIT), 1), _UNKNOWN_UNIT)


def _extent(spread: Spread, rule: NumberColumn) -> str:
    return (
        f"Its values run from {spread.low:.4g} to {spread.high:.4g}, and the schema's bounds from "
        f"{rule.low:g} to {rule.high:g}."
    )
