"""The updates that balance the plan in each stage of the blind solver. docs/blind.md derives their bounds."""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import Self, TypeAlias

import numpy as np

from kinscore.arrays import Floats
from kinscore.smpc.blind.piecewise import PiecewiseLinear

ROWS, COLUMNS = 0, 1

ITERATIONS = (14, 20, 22, 22, 24, 24, 24, 40)
"""At epsilon = 0.128, 0.064, ..., 0.001, for an effort of 1. Each further unit of effort doubles them."""
_WARM_UP = (1.9, 1.9, 1.9, 1.9, 1.6, 1.6)
"""The relaxations with which a stage begins. The sums grow back to their targets, and settle there."""
_PEAK = (2.11, 2.11, 2.11, 2.07, 2.07, 2.07, 2.07, 1.92)
"""Those that follow. Above 2, what is left of the residual grows, and so a small surplus in one group of rows
crosses to another in time. If it does not, each squaring doubles what it has to make up."""
_PEAK_WITH_EFFORT = 2.0
"""With more effort there is time enough, and a higher one would overshoot."""
_COOL_DOWN, _LAST_COOL_DOWN = (1.0,), (1.7, 1.5, 1.3, 1.0)
"""Every stage ends on Newton's step, which the bound on the plan's entries rests on."""

_KNOT_GAP = 1 / 3
_LARGEST_FACTOR = 2.25
"""It keeps every sum, over its target, two gaps short of 4."""
CAP = 4096
"""Of a scaling. Among duplicate rows a small flow of mass between two groups needs a few thousand."""
_UPDATES_BELOW_CAP = 2 * math.floor(math.log(CAP, _LARGEST_FACTOR + 0.01))


@dataclass(frozen=True)
class Side:
    """The rows or the columns. Their sums are halved until the target lies between 1/2 and 1."""

    halvings: int
    target: float

    @classmethod
    def of(cls, target: float) -> Self:
        halvings = math.ceil(math.log2(target))
        return cls(halvings, target / 2**halvings)


@dataclass(frozen=True)
class Update:
    axis: int
    factor: PiecewiseLinear
    """Of a scaling, as a function of its sum over its target."""
    may_pass_cap: bool


Stage: TypeAlias = list[Update]


def stages(effort: int, sides: tuple[Side, Side], ring: int) -> list[Stage]:
    @cache
    def factor(axis: int, relaxation: float, largest: float) -> PiecewiseLinear:
        span = 4 / sides[axis].target
        return PiecewiseLinear(span, math.ceil(span / _KNOT_GAP), partial(_factor, relaxation, largest), ring)

    planned = []
    for place, iterations in enumerate(ITERATIONS):
        is_last = place == len(ITERATIONS) - 1
        peak = _PEAK[place] if effort == 1 else min(_PEAK[place], _PEAK_WITH_EFFORT)
        cool_down, length = _LAST_COOL_DOWN if is_last else _COOL_DOWN, iterations << effort - 1
        relaxations = (_WARM_UP + (peak,) * length)[: length - len(cool_down)] + cool_down
        steps = [
            (axis, relaxation, _LARGEST_FACTOR) for relaxation in relaxations for axis in (ROWS, COLUMNS)
        ]
        if not is_last:
            # It only lowers, so that no row is far past its target either when the plan is squared.
            steps[-1] = (COLUMNS, 1, 1)
        planned.append(
            [Update(step[0], factor(*step), turn >= _UPDATES_BELOW_CAP) for turn, step in enumerate(steps)]
        )
    return planned


def _factor(relaxation: float, largest: float, sums: Floats) -> Floats:
    """Straight within a gap of 1, so that 1 stays 1 wherever the knots fall."""
    line = np.minimum(1 + relaxation * (1 - sums), largest)
    return np.where(sums <= 1 + _KNOT_GAP, line, 0.75 / np.maximum(sums, 1))
