"""A public function of a secret x, interpolated linearly between knots.

The evaluators open X = x + mask, and the knots lie evenly around the ring of X. The dealer knows the mask, so
it knows which x each knot stands for, and deals shares of the function's height there. The evaluators know
which two knots X lies between, and weigh their shares of those. This is a one-time truth table (Ishai et al.
2013), interpolated: a dozen entries do, and where the function is straight the result is exact.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats
from kinscore.smpc.ring64 import Words, entries, word

OPENED_BITS = 16
"""The top bits of X. The rest stay with the evaluators, which moves x by less than one of these."""
_WEIGHT_FRACTION = _HEIGHT_FRACTION = 11
FRACTION = _WEIGHT_FRACTION + _HEIGHT_FRACTION


@dataclass(frozen=True)
class PiecewiseLinear:
    """x must lie between 0 and a little less than two knots short of `span`, or it meets the other end."""

    span: float
    """The x that the whole ring of 64 bits stands for."""
    knots: int
    height: Callable[[Floats], Floats]
    ring: int
    """The bits of the heights' shares."""

    def heights(self, mask: Words) -> Words:
        """The dealer's table: for each knot, the height there under each mask."""
        places = np.subtract.outer(np.arange(self.knots) / self.knots, mask * 2.0**-64)
        places -= np.floor(places + (1 / self.knots + 2.0 ** (1 - OPENED_BITS)))
        heights: Floats = np.rint(self.height(places * self.span) * 2**_HEIGHT_FRACTION)
        return heights.astype(np.int64).view(np.uint64)

    def interpolate(self, table: Words, opened: Words) -> Words:
        """An evaluator's share of the height at x, with `FRACTION` fractional bits."""
        dropped = OPENED_BITS - _WEIGHT_FRACTION
        place = opened * word(self.knots) + word(1 << dropped - 1) >> word(dropped)
        place %= word(self.knots << _WEIGHT_FRACTION)
        knot, weight = place >> word(_WEIGHT_FRACTION), place & word(2**_WEIGHT_FRACTION - 1)
        before, after = entries(table, knot), entries(table, (knot + word(1)) % word(self.knots))
        height: Words = (before << word(_WEIGHT_FRACTION)) + (after - before) * weight
        return height
