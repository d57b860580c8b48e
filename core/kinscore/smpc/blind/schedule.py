"""The public sizes of a blind solve, and the bounds and bits of each value in it.

The smaller sample gives the n rows and the larger the m columns. A column of the plan should add up to 1, and
a row to m / n, which is its target. docs/blind.md derives the bounds.
"""

import math
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import ProtocolError
from kinscore.limits import MAX_BLIND_SAMPLE_ROWS
from kinscore.smpc.blind import piecewise
from kinscore.smpc.blind.formats import Format
from kinscore.smpc.blind.stages import CAP, Side, Update, stages
from kinscore.smpc.shape import PairShape

MAX_SOLVES = 4
MAX_EFFORT = 4

QUARTIC = (-2.6276754, 1.4145312, 1.0710990, 1.0430886)
"""With y = (x + q0) x + q1, (y + x + q2) y + q3 is a multiple of exp(-x / 0.512) to within 0.05%."""
_LARGEST_FIRST_ENTRY = 460

INPUT_FRACTION, INPUT_RING = 15, 48
SCALING_FRACTION, SUM_FRACTION = 15, 62
BLOCK_COLUMNS = 512
_BLOCK_ENTRIES = 1 << 15
"""A few arrays of this size fit in a core's own cache."""
WEIGHT_FRACTION = 19
_RESULT_FRACTION, _RESULT_RING = 15, 18
_RESIDUAL_FRACTION, _RESIDUAL_RING = 18, 41
_CLAMPS = 5


Block: TypeAlias = tuple[int, slice]


class Schedule:
    def __init__(self, shape: PairShape, solves: int, effort: int) -> None:
        self.rows, self.columns = sorted((shape.rows_a, shape.rows_b))
        for what, value, limit in (
            ("rows a sample", self.columns, MAX_BLIND_SAMPLE_ROWS),
            ("solves", solves, MAX_SOLVES),
            ("units of effort", effort, MAX_EFFORT),
        ):
            if not 1 <= value <= limit:
                raise ProtocolError(f"Blind mode takes from 1 to {limit} {what}, not {value}.")
        self.solves = solves
        self.row_target = self.columns / self.rows
        self.dealt_size = min(max(8 * self.rows * self.columns * solves, 1 << 16), 1 << 23)
        height = max(_BLOCK_ENTRIES // self.columns, 1)
        self.blocks = [
            (solve, slice(start, min(start + height, self.rows)))
            for solve in range(solves)
            for start in range(0, self.rows, height)
        ]
        """The pieces in which the kernels are computed: each a solve and some of its rows."""
        self.sides = (Side.of(self.row_target), Side.of(1))
        self.scaling = Format(
            SCALING_FRACTION + piecewise.FRACTION, SCALING_FRACTION, 64, (0, CAP - 1), to_neighbour=True
        )
        self.capped_scaling = replace(
            self.scaling, bounds=(0, 3 * CAP), index_bits=4, remap=partial(_at_most, CAP), grain_bits=2
        )
        self.stages = stages(effort, self.sides, self.capped_scaling.needs)

        # Entries shrink with the number of rows, and a small flow among duplicates must keep a few units.
        plan = max(17 - math.floor(math.log2(self.row_target) / 2), 8 + math.ceil(math.log2(self.rows)))
        # A sum of the plan is below 4 and fills the ring. The kernel is a `Factor`, which costs a bit.
        scaled = SUM_FRACTION - SCALING_FRACTION - self.sides[0].halvings
        # Rounding lifts a few of a kernel's smallest entries to one unit. Among duplicate rows those would
        # carry the mass that belongs to a small true flow, so the kernel gets twice the bits of a scaling.
        kernel = scaled - SCALING_FRACTION - 1
        self.sums = Format(scaled, scaled, 64)
        self.kernel = Format(2 * plan, kernel, 64, (0, 1.4), to_neighbour=True)
        # The noise of these two stays below half a unit of the plan, which `sinkhorn` then takes off.
        half = plan + 14
        self.plan = Format(half + SCALING_FRACTION, plan, self.kernel.needs, (-0.1, 1.2), guard_bits=4)
        self.half_plan = Format(scaled, half, self.plan.needs)

        self.first_halvings = math.ceil(math.log2(_LARGEST_FIRST_ENTRY * self.rows))
        self.first_kernel = Format(
            22 + self.first_halvings, kernel, 64, (0, 1 / self.rows), to_neighbour=True
        )
        self.root = Format(22, 11, self.first_kernel.needs, (0.3, 21.4))
        self.quartic = Format(24, 11, self.root.needs, (0.63, 4.62))
        self.quadratic = Format(24, 12, self.quartic.needs, (-0.3, 1.5))
        self.cost = Format(2 * INPUT_FRACTION + 1, 12, self.quartic.needs, (-0.005, 1.005))
        self.label_rows = Format(INPUT_FRACTION, INPUT_FRACTION, INPUT_RING)

        reach = 3.9 * self.row_target
        self.barycentres = Format(24 + SCALING_FRACTION, 14, INPUT_RING, (-reach, reach))
        reach = 1.8 * CAP * self.row_target
        self.barycentre_sums = Format(kernel + 15, 24, self.barycentres.needs, (-reach, reach))
        self.weighted = Format(
            INPUT_FRACTION + SCALING_FRACTION, 14, self.barycentre_sums.needs, (-CAP - 1, CAP + 1)
        )
        self.result_halvings = math.ceil(math.log2(self.columns))
        self.totals = Format(14 + INPUT_FRACTION + self.result_halvings, _RESULT_FRACTION, _RESULT_RING)

        self.residual = Format(
            _RESIDUAL_FRACTION + WEIGHT_FRACTION, _RESIDUAL_FRACTION, _RESIDUAL_RING, (-1.7, 1.01)
        )
        self.side_residual = Format(
            SUM_FRACTION, _RESIDUAL_FRACTION, self.residual.needs, self.residual.bounds, index_bits=2
        )
        self.clamps = _clamps(self.residual)
        self.marginal_error = Format(_RESIDUAL_FRACTION + WEIGHT_FRACTION, _RESULT_FRACTION, _RESULT_RING)

    def scaling_after(self, update: Update) -> Format:
        return self.capped_scaling if update.may_pass_cap else self.scaling


def _clamps(residual: Format) -> list[tuple[Format, Format]]:
    """Ever narrower pairs of a ceiling and a floor around 0. Neither changes a value's sign."""
    clamps = []
    bounds = residual.bounds
    for _ in range(_CLAMPS):
        form = Format(residual.fraction, residual.fraction, residual.ring, bounds, index_bits=6)
        cell = 2.0 ** (form.cell - form.fraction)
        clamps.append(
            (
                replace(form, remap=partial(_at_most, 2 * cell)),
                replace(form, remap=partial(_at_least, -2 * cell)),
            )
        )
        bounds = (-3 * cell, 2 * cell)
    return clamps


def _at_most(limit: float, start: Floats, cell: float) -> Floats:
    return np.minimum(start, limit - cell)


def _at_least(limit: float, start: Floats, cell: float) -> Floats:
    return np.maximum(start, limit)
