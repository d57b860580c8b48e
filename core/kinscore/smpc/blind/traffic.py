"""What a blind pair will send, worked out from its public sizes before it starts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain

from kinscore.smpc.blind.dealing import message_sizes
from kinscore.smpc.blind.formats import Format
from kinscore.smpc.blind.piecewise import OPENED_BITS, PiecewiseLinear
from kinscore.smpc.blind.schedule import BLOCK_COLUMNS, INPUT_RING, Schedule
from kinscore.smpc.ring64 import packed_size
from kinscore.smpc.shape import PairShape

_OPENING_BYTES = 3 * 32 + 8
"""Two seeds, of which one takes two hops, and the features' weight."""
_HOPS_OUTSIDE_SWAPS = 4
"""A's seed takes two, its input one, and its share of the result one."""


@dataclass(frozen=True)
class Traffic:
    bytes: int
    """Of all arrays, counting each hop, without the transport's own framing."""
    round_trips: int
    """Between the coordinator and site A, one after the other."""
    largest_message: int


@dataclass(frozen=True)
class _Step:
    """The bytes of each swap in one direction, and those that the dealer deals."""

    swaps: list[int]
    dealt: int


@lru_cache(maxsize=64)
def traffic(shape: PairShape, solves: int, effort: int) -> Traffic:
    schedule = Schedule(shape, solves, effort)
    direct = [
        packed_size(solves * shape.classes**2, INPUT_RING),
        packed_size(shape.rows_a * shape.classes, INPUT_RING),
        packed_size(shape.rows_a * shape.features, INPUT_RING),
        packed_size(solves * 3, schedule.totals.ring),
    ]
    steps = list(_steps(shape, schedule))
    swaps = [size for step in steps for size in step.swaps]
    dealt = packed_size(shape.rows_b * (shape.features + shape.classes), INPUT_RING)
    dealt += sum(step.dealt for step in steps)
    filled_up = next(total for total in accumulate(message_sizes(schedule.dealt_size)) if total >= dealt)
    return Traffic(
        bytes=_OPENING_BYTES + sum(direct) + 2 * sum(swaps) + filled_up,
        round_trips=math.ceil((_HOPS_OUTSIDE_SWAPS + len(swaps)) / 2),
        largest_message=max(*direct, *swaps, schedule.dealt_size),
    )


def _steps(shape: PairShape, s: Schedule) -> Iterator[_Step]:
    """Those of `sinkhorn`, in another order."""

    def rescaled(entries: int, *forms: Format) -> list[_Step]:
        return [_rescaling([s.solves * entries], form) for form in forms]

    yield from rescaled(shape.rows_a * shape.classes, s.label_rows)
    blocks = [(rows.stop - rows.start) * s.columns for _, rows in s.blocks]
    yield from (_rescaling(blocks, form) for form in (s.cost, s.quadratic, s.quartic, s.root, s.first_kernel))
    yield from [_rescaling(blocks, form) for form in (s.half_plan, s.plan, s.kernel)] * (len(s.stages) - 1)
    sizes = (s.rows, s.columns)
    for update in chain(*s.stages):
        yield from rescaled(sizes[update.axis], s.sums, s.scaling_after(update))
        yield _scaling(s.solves * sizes[update.axis], update.factor)
    for entries in sizes:
        yield from rescaled(entries, s.sums, s.side_residual)
    width = shape.features + shape.classes
    for start in range(0, width, BLOCK_COLUMNS):
        block = min(BLOCK_COLUMNS, width - start)
        yield from rescaled(s.columns * block, s.weighted)
        yield from rescaled(s.rows * block, s.barycentre_sums, s.barycentres)
    yield from rescaled(2, s.totals)
    yield from rescaled(s.rows + s.columns, s.residual, *(form for pair in s.clamps for form in pair))
    yield from rescaled(1, s.marginal_error)


def _rescaling(blocks: list[int], form: Format) -> _Step:
    def size(bits: int, times: int = 1) -> int:
        return sum(packed_size(times * count, bits) for count in blocks)

    swaps = [size(form.opened_bits), size(form.step_bits)] if form.steps else [size(form.opened_bits)]
    return _Step(swaps, size(form.ring) + size(form.step_bits, form.steps))


def _scaling(count: int, function: PiecewiseLinear) -> _Step:
    return _Step([packed_size(count, OPENED_BITS)], packed_size(2 * function.knots * count, function.ring))
