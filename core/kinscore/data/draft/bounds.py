"""Bounds for a draft: round, so that they give no one's value away, and loose, but not by much.

Privacy noise grows with a column's range, and no column's scale is under a twentieth of it.
"""

import math

_MARGIN = 0.05
_FENCE = 3
MOST_STEPS = 12


def fenced(least: float, most: float, low: float, high: float) -> tuple[float, float]:
    """The extremes, less wild values: those far beyond the percentiles `low` and `high`."""
    reach = _FENCE * (high - low)
    return (max(least, low - reach), min(most, high + reach)) if reach > 0 else (least, most)


def loose(least: float, most: float, whole: bool) -> tuple[float, float]:
    """Round bounds around the two. Flags and small codes keep theirs, and no sign is added."""
    span = most - least
    if (whole or least == most == 0) and span <= MOST_STEPS and abs(most) < 1e15:
        low, high = math.floor(least), math.ceil(most)
        return (0, 1) if low >= 0 and high <= 1 else (low, max(high, low + 1))
    if span <= max(1e-12 * abs(most), 1e-90):
        span = max(abs(most), 1e-90)
    exponent = math.floor(math.log10(span / 10) + 1e-9)
    step = max(digit for digit in (1, 2, 5) if digit * 10.0**exponent <= span / 10 * (1 + 1e-6))

    def rounded(steps: int) -> float:
        return float(f"{steps * step}e{exponent}")

    size = rounded(1)
    lower = rounded(math.floor((least - _MARGIN * span) / size + 1e-6))
    upper = rounded(math.ceil((most + _MARGIN * span) / size - 1e-6))
    return max(lower, 0) if least >= 0 else lower, min(upper, 0) if most <= 0 and least < 0 else upper
