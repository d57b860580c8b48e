"""The public description of one rescaling: what it drops, what it may assume, and what it costs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinscore.arrays import Floats
from kinscore.smpc.ring64 import Words, entries, word

_ROUNDING = 2
"""More than a rescaling can move a value, in units of its last place."""


@dataclass(frozen=True)
class Format:
    """Takes a value with `source` fractional bits to `fraction` of them, modulo 2^ring."""

    source: int
    fraction: int
    ring: int
    bounds: tuple[float, float] | None = None
    """Where the value is proved to lie, which lets it be opened in a narrow ring and widened afterwards.
    Without bounds, the source's ring must be wide enough for the result."""
    to_neighbour: bool = False
    """Round to one of the two neighbours, so that nothing turns negative. The dropped bits then travel too.
    Otherwise the error is below 1.5 units. Neither way has a bias."""
    guard_bits: int = 0
    """Without `to_neighbour`, this many dropped bits travel. Each halves the chance that a zero moves."""
    index_bits: int = 1
    """The narrow ring is cut into 2^index_bits cells."""
    remap: Callable[[Floats, float], Floats] | None = None
    """Given the start of the cell that holds the value, and its length, where the cell shall start instead.
    The move is rounded down to a whole number of grains."""
    grain_bits: int = 0
    """A cell has 2^grain_bits grains."""

    @cached_property
    def dropped(self) -> int:
        return self.source - self.fraction

    @cached_property
    def width(self) -> int:
        """The bits of the narrow ring, which has one cell to spare."""
        if self.bounds is None:
            return self.ring
        span = (self.bounds[1] - self.bounds[0]) * 2**self.fraction + 2 * _ROUNDING + 1
        return math.ceil(math.log2(span / (1 - 2**-self.index_bits)))

    @cached_property
    def needs(self) -> int:
        """The bits of the ring that the source must be right in."""
        return self.dropped + self.width

    @cached_property
    def dropped_late(self) -> int:
        """The bits that are dropped only after the opening."""
        return self.dropped if self.to_neighbour else self.guard_bits

    @cached_property
    def opened_bits(self) -> int:
        return self.width + self.dropped_late

    @cached_property
    def cell(self) -> int:
        """The length of a cell is 2^cell units."""
        return self.width - self.index_bits

    @cached_property
    def grain(self) -> int:
        return self.cell - self.grain_bits

    @cached_property
    def step_bits(self) -> int:
        """The bits of a number of grains."""
        return self.ring - self.grain

    @cached_property
    def steps(self) -> int:
        """The entries of the dealt table: one for each cell but the first."""
        return 0 if self.bounds is None else (1 << self.index_bits) - 1

    @cached_property
    def lowest_start(self) -> int:
        """The lowest start of a cell that can hold the value."""
        assert self.bounds is not None
        return math.floor(self.bounds[0] * 2.0**self.fraction) - _ROUNDING - (1 << self.cell) + 1

    def table(self, mask: Words) -> tuple[Words, Words]:
        """The dealer's: the value at which the first cell starts, and the grains from there to each other."""
        cells = np.arange(self.steps + 1, dtype=np.uint64) << word(self.cell)
        starts = np.subtract.outer(cells - word(self.lowest_start), mask)
        starts &= word((1 << self.width) - 1)
        starts += word(self.lowest_start)
        if self.remap is not None:
            unit = 2.0**-self.fraction
            before = np.multiply(starts.view(np.int64), unit, dtype=np.float64)
            moves = (self.remap(before, unit * 2**self.cell) - before) / (unit * 2**self.grain)
            starts += np.floor(moves).astype(np.int64).view(np.uint64) << word(self.grain)
        steps = (starts[1:] - starts[0]).view(np.int64)
        steps >>= self.grain
        return starts[0].copy(), steps.view(np.uint64)

    def step(self, steps: Words, opened: Words) -> Words:
        """An evaluator's share of the grains to the cell that the opening fell in."""
        cell = opened >> word(self.cell)
        cell &= word(self.steps)
        if self.steps == 1:
            cell *= steps[0]
            return cell
        step = entries(steps, cell - word(1))
        step[cell == 0] = 0
        return step
