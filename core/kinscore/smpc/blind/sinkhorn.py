"""Sinkhorn's iteration on shares. All three parties run this same code, each from its own seat.

The plan is P = diag(u) K diag(v). K starts as exp(-cost / 0.128). Once u and v have balanced it, the plan is
squared entry by entry, which halves epsilon, and becomes the next K.

A scaling is never divided. It is multiplied by a curve of r, its sum over its target, which near 1 is the
line 1 + w (1 - r). With w = 1 that is Newton's step towards the quotient. A larger w over-relaxes (Thibault,
Chizat, Dossal and Papadakis 2021), without which mass moves between distant groups of rows far too slowly.

The first axis of every array is the solve, so that all solves share their round trips.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from kinscore.smpc.blind.lockstep import Strand, together
from kinscore.smpc.blind.operations import Seat
from kinscore.smpc.blind.schedule import (
    BLOCK_COLUMNS,
    QUARTIC,
    SCALING_FRACTION,
    SUM_FRACTION,
    WEIGHT_FRACTION,
    Block,
    Schedule,
)
from kinscore.smpc.blind.shares import Factor, Shared, Summand
from kinscore.smpc.blind.stages import COLUMNS, ROWS, Stage
from kinscore.smpc.ring64 import Words, matmul, weighted_sums


def solve(
    seat: Seat, schedule: Schedule, left: Shared, right: Shared, offset: float, classes: int
) -> Strand[Shared]:
    """Solve for the costs `offset + left @ right.T`.

    Return, for each solve, the plan's weighted sum of `left @ right.T`, the part of that which comes from the
    last `classes` columns, and the marginal error. The first two are over 2^result_halvings.
    """
    transposed = right.map(lambda part: part.swapaxes(1, 2))
    costs = left.factor().product(transposed, partial(matmul, bits=schedule.cost.needs)) + offset
    kernel = yield from _blockwise(seat, schedule, partial(_first_kernel, seat, schedule, costs))
    del costs
    for stage in schedule.stages:
        scalings = yield from _balance(seat, schedule, stage, kernel)
        if stage is not schedule.stages[-1]:
            kernel = yield from _blockwise(
                seat, schedule, partial(_next_kernel, seat, schedule, kernel, scalings)
            )
    totals = yield from _totals(seat, schedule, kernel, scalings, left, right, classes)
    return totals.joined((yield from _marginal_error(seat, schedule, kernel, scalings)))


def _blockwise(seat: Seat, schedule: Schedule, compute: Callable[[Block], Strand[Shared]]) -> Strand[Factor]:
    part = np.empty((schedule.solves, schedule.rows, schedule.columns), np.uint64)

    def fill(block: Block) -> Strand[None]:
        (part[block],) = (yield from compute(block)).factor().parts

    yield from together(map(fill, schedule.blocks))
    return Factor(seat.role, (part,), schedule.kernel.fraction, schedule.kernel.ring)


def _first_kernel(seat: Seat, schedule: Schedule, costs: Summand, block: Block) -> Strand[Shared]:
    x = yield from seat.rescale(costs[block], schedule.cost)
    y = yield from seat.rescale(x.product(x + QUARTIC[0]) + QUARTIC[1], schedule.quadratic)
    y = yield from seat.rescale(y.product(y + x + QUARTIC[2]) + QUARTIC[3], schedule.quartic)
    del x
    y = yield from seat.rescale(y.squared(), schedule.root)
    return (yield from seat.rescale(y.squared().halved(schedule.first_halvings), schedule.first_kernel))


def _next_kernel(
    seat: Seat, schedule: Schedule, kernel: Factor, scalings: list[Shared], block: Block
) -> Strand[Shared]:
    """The plan P, squared as (P + 1/2) (P - 1/2) in units of its last place.

    So an empty entry gives exactly 0, however it is rounded. A plain square would keep its noise, and the
    scalings would raise that by millions, into a route of any cost.
    """
    unit = 2.0**-schedule.plan.fraction
    plan = yield from seat.rescale(kernel[block].product(scalings[COLUMNS][block[0]]), schedule.half_plan)
    plan = yield from seat.rescale(plan.product(scalings[ROWS][*block, None]) + unit / 2, schedule.plan)
    return (yield from seat.rescale(plan.product(plan + -unit), schedule.kernel))


def _balance(seat: Seat, schedule: Schedule, stage: Stage, kernel: Factor) -> Strand[list[Shared]]:
    scalings = [_ones(kernel, axis) for axis in (ROWS, COLUMNS)]
    yield from seat.pace(brisk=True)
    for update in stage:
        sums = yield from _sums(seat, schedule, kernel, scalings, update.axis)
        updated = yield from seat.scale(scalings[update.axis], update.factor, sums)
        scalings[update.axis] = yield from seat.rescale(updated, schedule.scaling_after(update))
    yield from seat.pace(brisk=False)
    return scalings


def _ones(kernel: Factor, axis: int) -> Shared:
    zeros = np.zeros((kernel.shape[0], kernel.shape[1 + axis]), np.uint64)
    return Shared(kernel.role, (zeros, zeros), SCALING_FRACTION, 64) + 1


def _sums(
    seat: Seat, schedule: Schedule, kernel: Factor, scalings: list[Shared], axis: int
) -> Strand[Summand]:
    """The plan's sum in each row or column, halved as its `Side` says. The whole ring stands for 4."""
    products = partial(weighted_sums, of_rows=axis == ROWS)
    weighted = yield from seat.rescale(kernel.product(scalings[1 - axis], products), schedule.sums)
    sums = scalings[axis].product(weighted).halved(schedule.sides[axis].halvings)
    return sums.times(1, SUM_FRACTION - sums.fraction)


def _totals(
    seat: Seat,
    schedule: Schedule,
    kernel: Factor,
    scalings: list[Shared],
    left: Shared,
    right: Shared,
    classes: int,
) -> Strand[Shared]:
    """sum(P * (left @ right.T)) = sum(left * (P @ right)), so the plan itself is never formed."""
    products = partial(matmul, bits=schedule.partner_sums.needs)
    blocks = []
    for start in range(0, left.shape[-1], BLOCK_COLUMNS):
        block = np.s_[..., start : start + BLOCK_COLUMNS]
        weighted = yield from seat.rescale(
            right[block].product(scalings[COLUMNS][..., None]), schedule.weighted
        )
        sums = yield from seat.rescale(kernel.product(weighted, products), schedule.partner_sums)
        partners = yield from seat.rescale(sums.product(scalings[ROWS][..., None]), schedule.partners)
        blocks.append(left[block].product(partners).map(lambda part: part.sum(axis=1)))
    by_column = blocks[0].joined(*blocks[1:])
    totals = by_column.map(_total).joined(by_column[:, -classes:].map(_total))
    return (yield from seat.rescale(totals.halved(schedule.result_halvings), schedule.totals))


def _marginal_error(seat: Seat, schedule: Schedule, kernel: Factor, scalings: list[Shared]) -> Strand[Shared]:
    """A miss's size is the sum of all that ever narrower clamps cut off it. The last leaves under 1e-4."""
    misses, weights = [], []
    for axis, side in enumerate(schedule.sides):
        sums = yield from _sums(seat, schedule, kernel, scalings, axis)
        halved = yield from seat.rescale(sums.map(np.negative) + side.target, schedule.side_miss)
        misses.append(halved.summand().times(1 / side.target, WEIGHT_FRACTION))
        weights += [1 / sums.shape[1]] * sums.shape[1]
    miss = yield from seat.rescale(misses[ROWS].joined(misses[COLUMNS]), schedule.miss)
    size = miss - miss
    for ceiling, floor in schedule.clamps:
        lowered = yield from seat.rescale(miss.summand(), ceiling)
        raised = yield from seat.rescale(lowered.summand(), floor)
        size += (miss - lowered) + (raised - lowered)
        miss = raised
    error = size.summand().times(np.array(weights), WEIGHT_FRACTION).map(_total)
    return (yield from seat.rescale(error, schedule.marginal_error))


def _total(part: Words) -> Words:
    total: Words = part.sum(axis=1, keepdims=True)
    return total
