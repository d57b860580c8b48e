"""Which conversion brings a site's numbers to the schema's unit, and whether that is sure.

Each conversion is weighed: how likely it is beforehand, times how well the numbers then suit the bounds.
The constants were set on the tuning exports of `python -m studies.harmonising tuning`.
"""

import math
from collections.abc import Mapping

import numpy as np

from kinscore.arrays import Floats
from kinscore.data.draft.bounds import fenced
from kinscore.data.draft.tally import Spread
from kinscore.data.match.units import AS_IT_IS, Conversion
from kinscore.data.schema.columns import NumberColumn

_USUAL_MARGIN = 0.2
"""The share of a drafted range that lies beyond a site's values."""
_OUTSIDE = 0.1
"""How likely it is that no value lies within the bounds."""
_SIZE_SPREAD, _SHAPE_SPREAD = 0.2, 0.3
"""How much sites in one unit differ: in the log of their largest value, and in the least over the largest."""
_ROUND, _MOST_LIKELY = 3000, 8
"""How much likelier a conversion is if it turns odd numbers into round ones, and the limit of that."""
_SHARE = 20
"""How much likelier a factor of 100 is if one side could be shares of 1."""
_LARGEST_SHARE = 1.1
_NO_FIT = 1e-3
_CHANCE = 1e-4


def weigh(
    likely: Mapping[Conversion, float], spread: Spread, sample: Floats, rule: NumberColumn
) -> dict[Conversion, float]:
    """From 0 to about 1 for each conversion. `sample` holds some of the column's distinct numbers."""
    least, most = fenced(spread.least, spread.most, spread.low, spread.high)
    # The longer a column's tail, the more its largest value is a matter of luck.
    tail = (most - least) / (spread.mean - least) if least < spread.mean < most else 1
    tolerance = _SIZE_SPREAD * max(math.log(tail), 1)
    # One wild value moves the extreme, and the percentile falls short of a bound: take what lies between.
    ends = ((least + spread.low) / 2, (most + spread.high) / 2)
    shares = {100: max(-spread.low, spread.high), 0.01: max(-rule.low, rule.high, spread.most / 100)}
    weights = {}
    for option, prior in likely.items():
        if 0 < shares.get(option.scale, 0) <= _LARGEST_SHARE:
            prior = min(prior * _SHARE, 1)
        low, high = (end * option.scale + option.offset for end in ends)
        fit = _fit(low, high, rule, tolerance)
        if fit > _NO_FIT and _makes_round(sample, option):
            prior = min(prior * _ROUND, _MOST_LIKELY)
        weights[option] = prior * fit
    return weights


def _fit(low: float, high: float, rule: NumberColumn, tolerance: float) -> float:
    own, wanted = max(-low, high), max(-rule.low, rule.high)
    if not own:
        return float(rule.low <= 0 <= rule.high)
    size = math.log(own / (wanted - _USUAL_MARGIN * min(rule.high - rule.low, wanted)))
    shape = (low + high) / own - (rule.low + rule.high) / wanted
    is_outside = high < rule.low or rule.high < low
    return (
        _likelihood(size / tolerance) * _likelihood(shape / _SHAPE_SPREAD) * (_OUTSIDE if is_outside else 1)
    )


def _likelihood(distance: float) -> float:
    """Student's t with 3 degrees of freedom, as a share of its peak: some sites differ a great deal."""
    return 1 / (1 + distance**2 / 3) ** 2


def _makes_round(sample: Floats, option: Conversion) -> bool:
    """Whether the numbers were converted from the other unit: 16.09, 20.92 and 24.14 km are whole miles."""
    if option == AS_IT_IS or not len(sample) or (math.log10(option.scale).is_integer() and not option.offset):
        return False
    if option.scale > 1 and not (4 * sample % 1).any():
        return False  # Quarters are round already.
    places = next((at for at in range(7) if (abs(sample - sample.round(at)) <= 1e-7 * abs(sample)).all()), 7)
    converted = sample * option.scale + option.offset
    # The site has rounded its numbers, and maybe the factor too.
    slack = 0.5 * 10.0**-places * option.scale + 5e-6 * (np.abs(converted) + abs(option.offset))
    for step in (1, 0.1, 0.01)[: places + 1]:
        is_round = np.abs(converted - step * np.rint(converted / step)) <= slack
        if is_round.all() and np.minimum(2 * slack / step, 1).prod() < _CHANCE:
            return True
    return False
