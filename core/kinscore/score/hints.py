"""Guesses at why a column differs: a unit, a coding, or a site that did not record it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints
from kinscore.rows import Feature, Layout

_LEAST_UNIT_RATIO = 1.7
_GLARING_RATIO = 4
_CONVERSIONS = (2.2, 2.54, 3.28, 4.18)
"""Pounds, inches, feet and joules. From 6 upwards, nearly every ratio is close to some conversion."""
_SHORT_SCALE = 15


@dataclass(frozen=True, eq=False)
class SiteColumns:
    """One site's features, in ranges. An `error` is a standard deviation, from noise and sampling."""

    name: str
    absent: NDArray[np.bool_]
    """As the site declares."""
    present: Floats
    mean: Floats
    mean_error: Floats
    spread: Floats
    spread_error: Floats


@dataclass(frozen=True)
class Hint:
    text: str | None
    is_unit: bool = False
    """Whether the gap is too glaring for a difference between populations."""


def hint_for(layout: Layout, features: Ints, a: SiteColumns, b: SiteColumns) -> Hint:
    """For the column that these features encode."""
    for site in (a, b):
        if site.absent[features[0]]:
            return Hint(f"{site.name} does not record it")
    for i in features:
        feature = layout.features[i]
        if feature.kind == "missing" or feature.name == f"{feature.column} (missing)":
            seldom, often = sorted((a, b), key=lambda site: site.mean[i])
            if often.mean[i] - seldom.mean[i] > max(0.4, 2 * math.hypot(a.mean_error[i], b.mean_error[i])):
                how = "nearly always" if often.mean[i] > 0.85 else "far more often"
                return Hint(f"{often.name} leaves it out {how}")
    numbers = [int(i) for i in features if layout.features[i].kind == "number"]
    if not numbers:
        return Hint(_coding(a.mean[features], b.mean[features]))
    if len(numbers) > 1:
        return Hint(None)
    i, feature = numbers[0], layout.features[numbers[0]]
    if _is_flag(feature, i, a, b):
        mirrored = abs(a.mean[i] + b.mean[i] - 1) < abs(a.mean[i] - b.mean[i]) / 4
        return Hint("its two shares are mirrored: swapped codes?" if mirrored else None)
    unit = _at_bound(i, a, b) or _unit(feature, i, a, b)
    span = feature.high - feature.low
    # A short scale or a few codes have no unit. A measurement with such bounds can be off by a large factor.
    if unit and float(span).is_integer() and span <= _SHORT_SCALE and (span <= 3 or not unit.is_unit):
        unit = None
    return unit or Hint(_constant(i, a, b))


def _is_flag(feature: Feature, i: int, a: SiteColumns, b: SiteColumns) -> bool:
    """Only a number with two values, one at each bound, reaches the variance m (1 - m)."""
    slack = 2 if feature.high - feature.low == 1 else 0
    return all(
        (site.spread[i] + slack * site.spread_error[i]) ** 2 >= 0.8 * site.mean[i] * (1 - site.mean[i]) - 1e-9
        for site in (a, b)
    )


def _at_bound(i: int, a: SiteColumns, b: SiteColumns) -> Hint | None:
    low, high = sorted((a, b), key=lambda site: site.mean[i])
    # Clipped values are far tighter than real ones that happen to be high.
    tight = high.spread[i] < max(low.spread[i], 1 - low.mean[i]) / 2 + high.spread_error[i]
    if tight and high.mean[i] > 0.9 and high.mean[i] - low.mean[i] > 0.1:
        return Hint(f"at {high.name} it lies at the schema's upper bound: another unit?", is_unit=True)
    return None


def _constant(i: int, a: SiteColumns, b: SiteColumns) -> str | None:
    flat, other = sorted((a, b), key=lambda site: site.spread[i])
    if flat.spread[i] < other.spread[i] / 50 and flat.spread_error[i] < other.spread[i] / 4:
        return f"{flat.name} has one value throughout: not recorded, or cut off at a bound?"
    return None


def _unit(feature: Feature, i: int, a: SiteColumns, b: SiteColumns) -> Hint | None:
    zero = -feature.low / (feature.high - feature.low)
    small, large = sorted((a, b), key=lambda site: abs(site.mean[i] - zero))
    low, high = small.mean[i] - zero, large.mean[i] - zero
    error = small.mean_error[i]
    if abs(high) <= _LEAST_UNIT_RATIO * (abs(low) + error) or low * np.sign(high) < -2 * error:
        return None
    if small.spread[i] < 1e-6 * large.spread[i] and small.spread_error[i] < large.spread[i] / 4:
        return None
    # A change of unit multiplies the mean and the spread alike.
    expected = large.spread[i] * abs(low / high)
    # The root of a small, noised variance has a long tail, so the allowance is generous.
    doubt = 4 * (small.spread_error[i] + error * large.spread[i] / abs(high))
    if abs(small.spread[i] - expected) > 0.35 * expected + doubt:
        return None
    ratio, slack = abs(high) / max(abs(low), 1e-12), 0.12 + error / max(abs(low), 1e-12)
    if ratio < 6 and all(abs(math.log(ratio / each)) > slack for each in _CONVERSIONS):
        return None
    factor = f"about {float(f'{abs(high / low):.2g}'):g}" if abs(low) > 4 * error else "several"
    glaring = abs(high) > _GLARING_RATIO * abs(low)
    return Hint(f"{factor} times as large at {large.name}: another unit?", is_unit=bool(glaring))


def _coding(first: Floats, second: Floats) -> str | None:
    """From the two sites' shares of each category."""
    apart = np.abs(first - second).sum() / 2
    if np.minimum(first, second).sum() < 0.15:
        return "the sites share almost no value: a coding mismatch?"
    if apart > 0.25 and np.abs(np.sort(first) - np.sort(second)).sum() / 2 < apart / 4:
        return "the same shares under other codes: a coding mismatch?"
    return None
