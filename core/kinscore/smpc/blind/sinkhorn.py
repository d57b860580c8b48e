"""Sinkhorn's iteration on shares. All three parties run this same code, each with its own `Runtime`.

The plan is P = diag(u) K diag(v). K starts as exp(-cost / 0.128). Once u and v have balanced it, the plan is
squared entry by entry, which halves epsilon, and becomes the next K.

A scaling is never divided. It is multiplied by a piecewise linear function of r, its sum over its target,
which near 1 is the line 1 + w (1 - r). With w = 1 that is Newton's step towards the quotient. A larger w
over-relaxes (Thibault, Chizat, Dossal and Papadakis 2021), without which mass moves between distant groups of
rows far too slowly.

The first axis of every array is the solve, so that all solves share their round trips.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from kinscore.smpc.blind.batching import Subprotocol, in_parallel
from kinscore.smpc.blind.operations import Runtime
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
    runtime: Runtime, schedule: Schedule, left: Shared, right: Shared, offset: float, classes: int
) -> Subprotocol[Shared]:
    """Solve for the costs `offset + left @ right.T`.

    Return, for each solve, the plan's weighted sum of `left @ right.T`, the part of that which comes from the
    last `classes` columns, and the marginal error. The first two are over 2^result_halvings.
    """
    transposed = right.map(lambda part: part.swapaxes(1, 2))
    costs = left.factor().product(transposed, partial(matmul, bits=schedule.cost.needs)) + offset
    kernel = yield from _blockwise(runtime, schedule, partial(_first_kernel, runtime, schedule, costs))
    del costs
    for stage in schedule.stages:
        scalings = yield from _balance(runtime, schedule, stage, kernel)
        if stage is not schedule.stages[-1]:
            kernel = yield from _blockwise(
                runtime, schedule, partial(_next_kernel, runtime, schedule, kernel, scalings)
            )
    totals = yield from _totals(runtime, schedule, kernel, scalings, left, right, classes)
    return totals.joined((yield from _marginal_error(runtime, schedule, kernel, scalings)))


def _blockwise(
    runtime: Runtime, schedule: Schedule, compute: Callable[[Block], Subprotocol[Shared]]
) -> Subprotocol[Factor]:
    part = np.empty((schedule.solves, schedule.rows, schedule.columns), np.uint64)

    def fill(block: Block) -> Subprotocol[None]:
        (part[block],) = (yield from compute(block)).factor().parts

    yield from in_parallel(map(fill, schedule.blocks))
    return Factor(runtime.role, (part,), schedule.kernel.fraction, schedule.kernel.ring)


def _first_kernel(runtime: Runtime, schedule: Schedule, costs: Summand, block: Block) -> Subprotocol[Shared]:
    x = yield from runtime.rescale(costs[block], schedule.cost)
    y = yield from runtime.rescale(x.product(x + QUARTIC[0]) + QUARTIC[1], schedule.quadratic)
    y = yield from runtime.rescale(y.product(y + x + QUARTIC[2]) + QUARTIC[3], schedule.quartic)
    del x
    y = yield from runtime.rescale(y.squared(), schedule.root)
    return (yield from runtime.rescale(y.squared().halved(schedule.first_halvings), schedule.first_kernel))


def _next_kernel(
    runtime: Runtime, schedule: Schedule, kernel: Factor, scalings: list[Shared], block: Block
) -> Subprotocol[Shared]:
    """The plan P, squared as (P + 1/2) (P - 1/2) in units of its last place.

    So an empty entry gives exactly 0, however it is rounded. A plain square would keep its noise, and the
    scalings would raise that by millions, into a flow that ignores the cost.
    """
    unit = 2.0**-schedule.plan.fraction
    plan = yield from runtime.rescale(kernel[block].product(scalings[COLUMNS][block[0]]), schedule.half_plan)
    plan = yield from runtime.rescale(plan.product(scalings[ROWS][*block, None]) + unit / 2, schedule.plan)
    return (yield from runtime.rescale(plan.product(plan + -unit), schedule.kernel))


def _balance(runtime: Runtime, schedule: Schedule, stage: Stage, kernel: Factor) -> Subprotocol[list[Shared]]:
    scalings = [_ones(kernel, axis) for axis in (ROWS, COLUMNS)]
    yield from runtime.run_inline(enabled=True)
    for update in stage:
        sums = yield from _sums(runtime, schedule, kernel, scalings, update.axis)
        updated = yield from runtime.scale(scalings[update.axis], update.factor, sums)
        scalings[update.axis] = yield from runtime.rescale(updated, schedule.scaling_after(update))
    yield from runtime.run_inline(enabled=False)
    return scalings


def _ones(kernel: Factor, axis: int) -> Shared:
    zeros = np.zeros((kernel.shape[0], kernel.shape[1 + axis]), np.uint64)
    return Shared(kernel.role, (zeros, zeros), SCALING_FRACTION, 64) + 1


def _sums(
    runtime: Runtime, schedule: Schedule, kernel: Factor, scalings: list[Shared], axis: int
) -> Subprotocol[Summand]:
    """The plan's sum in each row or column, halved as its `Side` says. The whole ring stands for 4."""
    products = partial(weighted_sums, of_rows=axis == ROWS)
    weighted = yield from runtime.rescale(kernel.product(scalings[1 - axis], products), schedule.sums)
    sums = scalings[axis].product(weighted).halved(schedule.sides[axis].halvings)
    return sums.times(1, SUM_FRACTION - sums.fraction)


def _totals(
    runtime: Runtime,
    schedule: Schedule,
    kernel: Factor,
    scalings: list[Shared],
    left: Shared,
    right: Shared,
    classes: int,
) -> Subprotocol[Shared]:
    """sum(P * (left @ right.T)) = sum(left * (P @ right)), so the plan itself is never formed."""
    products = partial(matmul, bits=schedule.barycentre_sums.needs)
    blocks = []
    for start in range(0, left.shape[-1], BLOCK_COLUMNS):
        block = np.s_[..., start : start + BLOCK_COLUMNS]
        weighted = yield from runtime.rescale(
            right[block].product(scalings[COLUMNS][..., None]), schedule.weighted
        )
        sums = yield from runtime.rescale(kernel.product(weighted, products), schedule.barycentre_sums)
        barycentres = yield from runtime.rescale(
            sums.product(scalings[ROWS][..., None]), schedule.barycentres
        )
        blocks.append(left[block].product(barycentres).map(lambda part: part.sum(axis=1)))
    by_column = blocks[0].joined(*blocks[1:])
    totals = by_column.map(_total).joined(by_column[:, -classes:].map(_total))
    return (yield from runtime.rescale(totals.halved(schedule.result_halvings), schedule.totals))


def _marginal_error(
    runtime: Runtime, schedule: Schedule, kernel: Factor, scalings: list[Shared]
) -> Subprotocol[Shared]:
    """A residual's size is the sum of what ever narrower clamps cut off it. The last leaves under 1e-4."""
    residuals, weights = [], []
    for axis, side in enumerate(schedule.sides):
        sums = yield from _sums(runtime, schedule, kernel, scalings, axis)
        halved = yield from runtime.rescale(sums.map(np.negative) + side.target, schedule.side_residual)
        residuals.append(halved.summand().times(1 / side.target, WEIGHT_FRACTION))
        weights += [1 / sums.shape[1]] * sums.shape[1]
    residual = yield from runtime.rescale(residuals[ROWS].joined(residuals[COLUMNS]), schedule.residual)
    size = residual - residual
    for ceiling, floor in schedule.clamps:
        lowered = yield from runtime.rescale(residual.summand(), ceiling)
        raised = yield from runtime.rescale(lowered.summand(), floor)
        size += (residual - lowered) + (raised - lowered)
        residual = raised
    error = size.summand().times(np.array(weights), WEIGHT_FRACTION).map(_total)
    return (yield from runtime.rescale(error, schedule.marginal_error))


def _total(part: Words) -> Words:
    total: Words = part.sum(axis=1, keepdims=True)
    return total
