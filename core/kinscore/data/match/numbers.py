"""A site's column as one of the schema's numbers: its unit, its words, and its codes for "not measured"."""

from kinscore.data.draft.inference import NOT_MEASURED
from kinscore.data.draft.tally import ColumnProfile, Spread
from kinscore.data.match import names, units
from kinscore.data.match.categories import guess_codes
from kinscore.data.match.guess import Guess
from kinscore.data.match.units import Conversion
from kinscore.data.schema.columns import LARGEST, NumberColumn
from kinscore.data.schema.spelling import listed, unit_key, value_key

_MOST_STEPS = 12
_FULL_COVER = 0.45
"""The share of its bounds that a column in the right unit usually fills, at least."""
_GOOD_FIT, _POOR_FIT = 0.5, 0.15
_CLEAR_LEAD, _CLOSE_TO_UNCONVERTED = 0.6, 0.45
"""A conversion is sure if no other fits better than this share of its own fit. The second holds for none."""
_AS_IT_IS = Conversion()


def guess_number(column: ColumnProfile, name: str, rule: NumberColumn) -> Guess:
    steps = rule.high - rule.low
    is_scale = steps <= _MOST_STEPS and rule.low.is_integer() and rule.high.is_integer()
    is_measured = column.measured and column.measured.numbers > column.measured.words
    if is_scale and column.words > column.numbers and not (is_measured and len(column.values) > steps + 1):
        scale = [f"{rule.low + step:g}" for step in range(int(steps) + 1)]
        return guess_codes(column, scale, dict.fromkeys((*rule.missing, *rule.values), ""), name, 0)
    column = column.measured if is_measured and column.measured else column
    spread = column.spread_without_codes
    if spread is None:
        cause = "It is empty." if not column.words + column.numbers else "It holds no numbers."
        return Guess(doubts=[column.unclear or cause], fit=0)
    guess = _missing(column, rule)
    if len({unit_key(unit) for unit in column.units}) > 1:
        guess.doubts.append(
            f"Its cells have several units, {listed(sorted(column.units))}. Write them alike."
        )
    elif column.units and unit_key(own := min(column.units)) != unit_key(rule.unit):
        guess.keys["unit"] = own
    shift = rule.low - spread.least
    if is_scale and spread.whole and spread.most - spread.least == steps and abs(shift) == 1:
        guess.keys["offset"] = shift
        guess.doubts.append(
            f"It runs from {spread.least:g} to {spread.most:g}, and the schema from {rule.low:g} to "
            f"{rule.high:g}. It is shifted, which is wrong if the codes run the other way."
        )
        guess.fit = _GOOD_FIT
    else:
        _convert(guess, column, spread, name, rule)
    guess.fit *= column.numbers / (column.numbers + column.words) if column.words > column.numbers else 1
    return guess


def _missing(column: ColumnProfile, rule: NumberColumn) -> Guess:
    known = set(map(value_key, (*rule.missing, *rule.values)))
    far = [each for each in column.far if each.text not in known]
    codes = [each.text for each in far if each.is_code]
    words = {key: column.spellings[key] for key in column.strays if key not in known}
    guess = Guess({"missing": [*codes, *list(words.values())[:30]]})
    if codes:
        guess.reasons.append(f'{", ".join(codes)} lies far from all other values, as "not measured" does.')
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
    return guess


def _ends(spread: Spread, conversion: Conversion) -> list[float]:
    # Where nearly all values are the same, only the extremes show the unit.
    ends = (spread.low, spread.high) if spread.high > spread.low else (spread.least, spread.most)
    return [end * conversion.scale + conversion.offset for end in ends]


def _inside(spread: Spread, rule: NumberColumn, conversion: Conversion) -> float:
    low, high = _ends(spread, conversion)
    if low == high:
        return float(rule.low <= low <= rule.high)
    return max(min(high, rule.high) - max(low, rule.low), 0) / (high - low)


def _fit(spread: Spread, rule: NumberColumn, conversion: Conversion) -> float:
    """Near 1 if the converted values lie within the bounds and fill a fair part of them."""
    low, high = _ends(spread, conversion)
    cover = min((high - low) / (rule.high - rule.low) / _FULL_COVER, 1) if high > low else _GOOD_FIT
    return _inside(spread, rule, conversion) ** 2 * cover


def _convert(guess: Guess, column: ColumnProfile, spread: Spread, name: str, rule: NumberColumn) -> None:
    (own_words, own), (words, wanted) = units.split_unit(column.name), units.split_unit(name)
    own = units.named_unit(min(column.units, default="")) or own
    wanted = units.named_unit(rule.unit) or wanted
    if own and own == wanted:
        options = [_AS_IT_IS]
    else:
        options = units.conversions(own, wanted, names.in_common_words(words + own_words))
    is_stated = bool(own and wanted and options)
    if rule.high == LARGEST:
        # A time of follow-up has no bounds to go by.
        best = options[0] if is_stated else _AS_IT_IS
        if (own or wanted) and not is_stated:
            guess.doubts.append('Only one side states its unit. Set "scale" if the other differs.')
    elif options:
        best = _choose(guess, {option: _fit(spread, rule, option) for option in options}, spread, rule)
    else:
        best = _any_unit(guess, spread, rule)
    if best != _AS_IT_IS:
        guess.keys |= {"scale": best.scale, "offset": best.offset}
        cause = "as the names or cells state" if is_stated else "as that fits the schema's bounds best"
        guess.reasons.append(f"It is converted {best.text}, {cause}.")
    elif own and wanted and not options:
        guess.doubts.append(f'It is in {own}, and the schema in {wanted}. Set "scale".')


def _choose(guess: Guess, fits: dict[Conversion, float], spread: Spread, rule: NumberColumn) -> Conversion:
    """Among the units that the column is likely to be in."""
    best = max(fits, key=lambda option: (fits[option], option == _AS_IT_IS))
    guess.fit = fits[best]

    def is_rival(option: Conversion) -> bool:
        if best == _AS_IT_IS:
            # Loose bounds hold pounds as well as kilograms, and no check would tell afterwards.
            return fits[option] > _CLOSE_TO_UNCONVERTED * fits[best]
        return fits[option] > (_CLEAR_LEAD * fits[best] if option == _AS_IT_IS else _POOR_FIT)

    if fits[best] < (_POOR_FIT if best == _AS_IT_IS or len(fits) == 1 else _GOOD_FIT):
        guess.doubts.append(f"{_extent(spread, rule)} Is it in another unit?")
        return _AS_IT_IS if _AS_IT_IS in fits and fits[best] < _POOR_FIT else best
    if rivals := [option for option in fits if option != best and is_rival(option)]:
        if _AS_IT_IS in rivals:
            best, rivals = _AS_IT_IS, [best]
        guess.doubts.append(
            f"{_extent(spread, rule)} It would also fit converted {rivals[0].text} "
            f"(scale = {rivals[0].scale:g}). Which unit does the schema mean?"
        )
    return best


def _any_unit(guess: Guess, spread: Spread, rule: NumberColumn) -> Conversion:
    """Where nothing tells the unit. A site may simply differ, so only a better fit raises the question."""
    guess.fit = fit = _fit(spread, rule, _AS_IT_IS)
    is_count = spread.whole and spread.distinct <= _MOST_STEPS and spread.most <= 2 * _MOST_STEPS
    # The extreme counts for less, as it may be one wild value.
    reach = (0.75 * spread.high + 0.25 * spread.most - rule.low) / (rule.high - rule.low)
    if (is_count and fit > 0) or (reach > _FULL_COVER and _inside(spread, rule, _AS_IT_IS) > 0.8):
        guess.fit = max(fit, _GOOD_FIT)
        return _AS_IT_IS
    fits = {option: _fit(spread, rule, option) for option in units.POWERS_OF_TEN}
    fits |= {option: _CLEAR_LEAD * _fit(spread, rule, option) for option in units.common_conversions()}
    best = max(fits, key=lambda option: fits[option])
    is_percent = (best.scale == 100 and 0.5 < spread.most <= 1 and 90 <= rule.high <= 105) or (
        best.scale == 0.01 and 50 < spread.most <= 100 and 0.9 <= rule.high <= 1.05
    )
    if fits[best] < max(_GOOD_FIT, _CLEAR_LEAD * fit) and fit > 0:
        guess.fit = max(fit, _GOOD_FIT)
        return _AS_IT_IS
    if not is_percent:
        guess.doubts.append(f"{_extent(spread, rule)} Is it in another unit?")
    if fit < _POOR_FIT and fits[best] >= _GOOD_FIT and spread.high > spread.low:
        guess.fit = _GOOD_FIT
        return best
    return _AS_IT_IS


def _extent(spread: Spread, rule: NumberColumn) -> str:
    return (
        f"Its values run from {spread.low:.4g} to {spread.high:.4g}, and the schema's bounds from "
        f"{rule.low:g} to {rule.high:g}."
    )
