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
_FULL_COVER = 0.35
"""The share of its bounds that a column in the right unit usually fills, at least."""
_GOOD_FIT, _POOR_FIT = 0.5, 0.15
_CLEAR_LEAD = 0.7
"""A conversion is sure if no other fits better than this share of its own fit."""
_FACTORS = (10, 100, 1000, 1e6, 12, 60, 24, 7, 365.25)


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


def _fit(spread: Spread, rule: NumberColumn, conversion: Conversion) -> float:
    """Near 1 if the converted values lie within the bounds and fill a fair part of them."""
    # Where nearly all values are the same, only the extremes show the unit.
    ends = (spread.low, spread.high) if spread.high > spread.low else (spread.least, spread.most)
    low, high = (end * conversion.scale + conversion.offset for end in ends)
    if low == high:
        return _GOOD_FIT * (rule.low <= low <= rule.high)
    inside = max(min(high, rule.high) - max(low, rule.low), 0) / (high - low)
    return inside**2 * min((high - low) / (rule.high - rule.low) / _FULL_COVER, 1)


def _convert(guess: Guess, column: ColumnProfile, spread: Spread, name: str, rule: NumberColumn) -> None:
    (own_words, own), (words, wanted) = units.split_unit(column.name), units.split_unit(name)
    own = units.named_unit(min(column.units, default="")) or own
    wanted = units.named_unit(rule.unit) or wanted
    if own and own == wanted:
        options = [Conversion()]
    else:
        options = units.conversions(own, wanted, names.in_common_words(words + own_words))
    is_stated = bool(own and wanted and options)
    if rule.high == LARGEST:
        # A time of follow-up has no bounds to go by.
        best, fits = options[0] if is_stated else Conversion(), {}
        if (own or wanted) and not is_stated:
            guess.doubts.append('Only one side states its unit. Set "scale" if the other differs.')
    else:
        fits = {option: _fit(spread, rule, option) for option in options or [Conversion()]}
        best = _choose(guess, fits, spread, rule, is_stated)
    if best != Conversion():
        guess.keys |= {"scale": best.scale, "offset": best.offset}
        cause = "as the names or cells state" if is_stated else "as that fits the schema's bounds best"
        guess.reasons.append(f"It is converted {best.text}, {cause}.")
    elif own and wanted and not options:
        guess.doubts.append(f'It is in {own}, and the schema in {wanted}. Set "scale".')


def _choose(
    guess: Guess, fits: dict[Conversion, float], spread: Spread, rule: NumberColumn, is_stated: bool
) -> Conversion:
    as_it_is = Conversion()
    best = max(fits, key=lambda option: (fits[option], option == as_it_is))
    extent = (
        f"Its values run from {spread.low:.4g} to {spread.high:.4g}, and the schema's bounds from "
        f"{rule.low:g} to {rule.high:g}."
    )
    guess.fit = fits[best]
    if fits[best] < _GOOD_FIT and not (is_stated and fits[best] >= _POOR_FIT):
        guess.doubts.append(f"{extent} Is it in another unit?")
        if is_stated or fits[best] >= _POOR_FIT:
            return best if is_stated or fits.get(as_it_is, 0) < _POOR_FIT else as_it_is
        scales = [float(f"{factor**power:.9g}") for factor in _FACTORS for power in (1, -1)]
        others = {Conversion(scale, 0, f"by {scale:g}"): 0.0 for scale in scales}
        best = max(others, key=lambda option: _fit(spread, rule, option))
        return best if _fit(spread, rule, best) >= _GOOD_FIT and spread.high > spread.low else as_it_is
    # Loose bounds hold pounds as well as kilograms, and no check would tell afterwards.
    enough = _GOOD_FIT if best == as_it_is else _CLEAR_LEAD * fits[best]
    if rivals := [option for option in fits if option != best and fits[option] > enough]:
        if as_it_is in rivals:
            best, rivals = as_it_is, [best]
        other = (
            "unconverted"
            if rivals[0] == as_it_is
            else f"converted {rivals[0].text} (scale = {rivals[0].scale:g})"
        )
        guess.doubts.append(f"{extent} It would also fit {other}. Which unit does the schema mean?")
    return best
