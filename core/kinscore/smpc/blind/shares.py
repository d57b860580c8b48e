"""One party's share of a secret fixed-point array, and all that it can compute without a message.

A `Shared` value is the sum of three parts, each known to two parties, as in ASTRA (Chaudhari, Choudhury,
Patra and Suresh 2019):

    party          first part   second part
    coordinator    opened       c
    site A         opened       a
    site B         c            a

B deals: -(c + a) is its mask, and `opened` is the masked value. The product of two such values is a
`Summand`: a sum of three parts, each known to one party. `rescale` makes that `Shared` again.

A large matrix is kept as a `Factor`, which is one array instead of two, and so halves each pass over it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from kinscore.arrays import Floats
from kinscore.smpc.party import Role
from kinscore.smpc.ring64 import Words, word

Bilinear: TypeAlias = Callable[[Words, Words], Words]


@dataclass(eq=False)
class _Share:
    role: Role
    parts: tuple[Words, ...]
    fraction: int
    """The value is the sum of the parts, modulo 2^ring, over 2^fraction."""
    ring: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts[0].shape

    def map(self, linear: Callable[[Words], Words]) -> Self:
        return type(self)(self.role, tuple(map(linear, self.parts)), self.fraction, self.ring)

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda part: part[index])

    def __add__(self, other: Self | float) -> Self:
        if isinstance(other, _Share):
            return self._combine([other], lambda parts: parts[0] + parts[1])
        # A public number joins one part only: `opened`, or the coordinator's summand.
        if self.role is Role.COORDINATOR or (self.role is Role.A and not isinstance(self, Summand)):
            first = self.parts[0] + word(round(other * 2**self.fraction))
            return type(self)(self.role, (first, *self.parts[1:]), self.fraction, self.ring)
        return self

    def __sub__(self, other: Self) -> Self:
        return self._combine([other], lambda parts: parts[0] - parts[1])

    def times(self, factor: float | Floats, fraction: int) -> Self:
        """Multiply by a public factor, rounded to this many fractional bits."""
        words = np.rint(np.multiply(factor, 2.0**fraction)).astype(np.int64).view(np.uint64)
        return self.map(lambda part: part * words).halved(fraction)

    def halved(self, times: int) -> Self:
        """Divide by 2^times, by moving the point."""
        return type(self)(self.role, self.parts, self.fraction + times, self.ring)

    def repeated(self, times: int) -> Self:
        """Repeat along a new first axis."""
        return self.map(lambda part: np.broadcast_to(part, (times, *part.shape)))

    def joined(self, *others: Self) -> Self:
        """Concatenate along the last axis."""
        return self._combine(others, lambda parts: np.concatenate(parts, axis=-1))

    def _combine(self, others: Sequence[Self], combine: Callable[[Sequence[Words]], Words]) -> Self:
        shares = [self, *others]
        assert all(share.fraction == self.fraction for share in others)
        parts = tuple(combine(alike) for alike in zip(*(share.parts for share in shares), strict=True))
        return type(self)(self.role, parts, self.fraction, min(share.ring for share in shares))


class Summand(_Share):
    """One of three parts. It is not random, so it must never be sent as it is."""


class Shared(_Share):
    """Two of three parts."""

    def summand(self) -> Summand:
        match self.role:
            case Role.COORDINATOR:
                part = self.parts[0] + self.parts[1]
            case Role.A:
                part = self.parts[1]
            case Role.B:
                part = np.zeros(self.shape, np.uint64)
        return Summand(self.role, (part,), self.fraction, self.ring)

    def factor(self) -> "Factor":
        first, second = self.parts
        part = first - second if self.role is Role.B else first + second + second
        return Factor(self.role, (part,), self.fraction, self.ring)

    def product(self, other: "Shared", multiply: Bilinear = np.multiply) -> Summand:
        """Each of the nine products of two parts falls to one party that knows both."""
        (x, y), (other_x, other_y) = self.parts, other.parts
        if self.role is Role.COORDINATOR:
            part = multiply(x + y, other_x + other_y)
        else:
            part = multiply(x, other_y)
            part += multiply(y, other_x if self.role is Role.A else other_x + other_y)
        return Summand(self.role, (part,), self.fraction + other.fraction, min(self.ring, other.ring))

    def squared(self) -> Summand:
        return self.product(self)


class Factor(_Share):
    """The coordinator's opened + 2 c, A's opened + 2 a, or B's c - a. It serves for products only.

    As with Shamir's shares, each party multiplies once. With o for opened:

        (o + 2c)(o' + 2c') + (o + 2a)(o' + 2a') - 2 (c - a)(c' - a') = 2 (o + c + a)(o' + c' + a')

    The ring cannot divide by 2, so the product has one more fractional bit.
    """

    def product(self, other: Shared, multiply: Bilinear = np.multiply) -> Summand:
        (theirs,) = other.factor().parts
        part = multiply(self.parts[0], theirs * word(-2) if self.role is Role.B else theirs)
        return Summand(self.role, (part,), self.fraction + other.fraction + 1, min(self.ring, other.ring))
