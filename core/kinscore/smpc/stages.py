"""The updates that balance the plan in each stage of the blind solver. docs/blind.md derives their bounds."""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import Self, TypeAlias

import numpy as np

from kinscore.arrays import Floats
from kinscore.smpc.curves import Curve

ROWS, COLUMNS = 0, 1

ITERATIONS = (4, 9, 17, 27, 20, 26, 25, 32)
"""At epsilon = 0.128, 0.064, ..., 0.001, for an effort of 1. Each further unit of effort doubles them."""
_RELAXATIONS = (1.85, *[1.98] * 6, 1.85)
"""Highest in the middle stages, where a small surplus of one class crosses to another, or never will."""
_CALMING = (1.0,)
"""Every stage ends on Newton's step, which the bound on the plan's entries rests on."""
_LAST_CALMING = (1.65, 1.3, 1.0, 1.0)

_KNOT_GAP = 1 / 3
_LARGEST_FACTOR = 2.3
"""It keeps every sum, over its target, two gaps short of 4."""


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
    factor: Curve
    """Of a scaling, as a function of its sum over its target."""


Stage: TypeAlias = list[Update]


def stages(effort: int, sides: tuple[Side, Side], ring: int) -> list[Stage]:
    @cache
    def update(axis: int, relaxation: float, largest: float = _LARGEST_FACTOR) -> Update:
        span = 4 / sides[axis].target
        knots = math.ceil(span / _KNOT_GAP)
        return Update(axis, Curve(span, knots, partial(_factor, relaxation, largest), ring))

    planned = []
    for place, iterations in enumerate(ITERATIONS):
        is_last = place == len(ITERATIONS) - 1
        calming = _LAST_CALMING if is_last else _CALMING
        relaxations = (_RELAXATIONS[place],) * ((iterations << effort - 1) - len(calming)) + calming
        stage = [update(axis, relaxation) for relaxation in relaxations for axis in (ROWS, COLUMNS)]
        if not is_last:
            # It only lowers, so that no row is far past its target either when the plan is squared.
            stage[-1] = update(COLUMNS, 1, largest=1)
        planned.append(stage)
    return planned


def _factor(relaxation: float, largest: float, sums: Floats) -> Floats:
    """Straight within a gap of 1, so that 1 stays 1 wherever the knots fall."""
    line = np.minimum(1 + relaxation * (1 - sums), largest)
    return np.where(sums <= 1 + _KNOT_GAP, line, 0.75 / np.maximum(sums, 1))
