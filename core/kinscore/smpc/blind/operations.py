"""The steps of blind mode that need messages: `share`, `rescale`, `scale` and `reveal`.

The coordinator and site A are the evaluators. Site B is the dealer: it has one seed in common with each of
them, and receives nothing. Every word that an evaluator receives, until `reveal`, has a fresh word of the
*other* evaluator's pseudorandom stream added to it.

`rescale` turns the summands of z into shares of x = z / 2^dropped:

1. The evaluators add a pad each to their summands and swap the top bits, which gives both X = x + mask modulo
   2^width. The dealer knows the pads and its own summand, so it knows the mask. This is ASTRA's
   multiplication (Chaudhari et al. 2019), with the mask truncated like the value.
2. The top bits of X name a cell t, so x = (X mod cell) + start[t], where start[t] = t * cell - mask, taken
   within x's bounds. That holds over the integers, so nothing is left to chance. The dealer does not know t,
   and deals shares of start[t] for every t: a one-time truth table (Ishai et al. 2013). With two cells this
   is the truncation of Dalskov, Escudero and Keller (2020). With more, the dealer can also move cells, which
   clamps x at no cost in rounds.
3. The evaluators swap their padded entries of the table.

`scale` gives summands of u * f(x) for a `PiecewiseLinear` f. It opens x as in step 1. The dealer deals f's
table, and the same table times its two parts of u. The evaluators know the third part, so the product takes
no message of its own.
"""

import math
from typing import TypeAlias

import numpy as np

from kinscore.arrays import Floats
from kinscore.smpc.blind import piecewise
from kinscore.smpc.blind.batching import Subprotocol, SwapBatcher
from kinscore.smpc.blind.dealing import Inbox, Outbox
from kinscore.smpc.blind.formats import Format
from kinscore.smpc.blind.piecewise import PiecewiseLinear
from kinscore.smpc.blind.shares import Shared, Summand
from kinscore.smpc.party import Party, Receive, Role, RunInline, Send
from kinscore.smpc.randomness import SEED, Stream, new_seed, round_at_random
from kinscore.smpc.ring64 import Words, pack, packed_size, signed, unpack, word

Shape: TypeAlias = tuple[int, ...]


class Evaluator:
    """The coordinator or site A."""

    def __init__(self, role: Role, stream: Stream, dealt_size: int) -> None:
        self.role = role
        self._other = Role.A if role is Role.COORDINATOR else Role.COORDINATOR
        self._stream = stream
        self._inbox = Inbox(dealt_size)
        self._batcher = SwapBatcher(self._other)

    def run_inline(self, *, enabled: bool) -> Party[None]:
        yield RunInline(enabled)

    def share(
        self, owner: Role, values: Floats | None, shape: Shape, fraction: int, ring: int
    ) -> Party[Shared]:
        """Share the `values` that only `owner` passes."""
        opened = own = np.zeros(shape, np.uint64)
        if owner is Role.B:
            own = yield from self._dealt(shape, ring)
        elif values is None:
            opened = yield from self._receive("masked input", shape, ring)
        else:
            own = self._stream.draw(shape, np.uint64)
            opened = _encode(values, fraction) - own
            yield Send(self._other, "masked input", {"words": pack(opened, ring)})
        return Shared(self.role, (opened, own), fraction, ring)

    def rescale(self, value: Summand, form: Format) -> Subprotocol[Shared]:
        assert value.fraction == form.source
        assert value.ring >= form.needs
        # Flooring two parts and one mask loses half a unit on average.
        opened = self._padded(value, form.dropped - form.dropped_late, lost=0.5)
        del value
        yield from self._swap("masked product", opened, form.opened_bits)
        if form.dropped_late:
            opened >>= word(form.dropped_late)
        own = yield from self._dealt(opened.shape, form.ring)
        if form.steps:
            step = form.step((yield from self._dealt((form.steps, *opened.shape), form.step_bits)), opened)
            opened &= word((1 << form.cell) - 1)
            pad = self._stream.draw(opened.shape, np.uint64)
            step += pad
            own -= np.left_shift(pad, word(form.grain), out=pad)
            del pad
            yield from self._swap("masked table entry", step, form.step_bits)
            opened += np.left_shift(step, word(form.grain), out=step)
        return Shared(self.role, (opened, own), form.fraction, form.ring)

    def scale(self, value: Shared, function: PiecewiseLinear, argument: Summand) -> Subprotocol[Summand]:
        assert argument.ring == 64
        # Flooring two parts loses one unit on average.
        opened = self._padded(argument, 64 - piecewise.OPENED_BITS, lost=1)
        yield from self._swap("masked product", opened, piecewise.OPENED_BITS)
        table = yield from self._dealt((function.knots, 2, *opened.shape), function.ring)
        height, product = function.interpolate(table, opened)
        product += height * value.parts[0]
        return Summand(
            self.role, (product,), value.fraction + piecewise.FRACTION, min(value.ring, function.ring)
        )

    def reveal(self, value: Shared) -> Party[Floats | None]:
        """Open a value to the coordinator alone."""
        if self.role is Role.A:
            yield Send(Role.COORDINATOR, "result share", {"words": pack(value.parts[1], value.ring)})
            return None
        missing = yield from self._receive("result share", value.shape, value.ring)
        return signed(value.parts[0] + value.parts[1] + missing, value.ring) / 2.0**value.fraction

    def _padded(self, value: Summand, dropped: int, lost: float) -> Words:
        """Site A makes up for the units that are `lost` with the dropped bits."""
        padded = self._stream.draw(value.shape, np.uint64)
        padded += value.parts[0]
        if dropped:
            if self.role is Role.A:
                padded += word(int(lost * 2**dropped))
            padded >>= word(dropped)
        return padded

    def _dealt(self, shape: Shape, bits: int) -> Party[Words]:
        if self.role is Role.A:
            return self._stream.draw(shape, np.uint64)
        packed = yield from self._inbox.take(packed_size(math.prod(shape), bits))
        return unpack(packed, shape, bits)

    def _swap(self, kind: str, words: Words, bits: int) -> Subprotocol[None]:
        """Add the other evaluator's words to these, in place."""
        words += unpack((yield from self._batcher.swap(kind, pack(words, bits))), words.shape, bits)

    def _receive(self, kind: str, shape: Shape, bits: int) -> Party[Words]:
        size = packed_size(math.prod(shape), bits)
        message = yield Receive(self._other, kind, {"words": (np.uint8, (size,))})
        return unpack(message["words"], shape, bits)


class Dealer:
    """Site B. Each method draws from the two streams what the evaluators' methods draw, in the same order.

    So its subprotocols give up their turn wherever the evaluators' subprotocols swap.
    """

    role = Role.B

    def __init__(self, stream_c: Stream, stream_a: Stream, dealt_size: int) -> None:
        self._stream_c, self._stream_a = stream_c, stream_a
        self._outbox = Outbox(dealt_size)

    def run_inline(self, *, enabled: bool) -> Party[None]:
        """The dealer waits for nobody, so it always computes for long between two messages."""
        yield from ()

    def share(
        self, owner: Role, values: Floats | None, shape: Shape, fraction: int, ring: int
    ) -> Party[Shared]:
        part_c = part_a = np.zeros(shape, np.uint64)
        if values is not None:
            part_c, part_a = yield from self._deal(_encode(values, fraction), ring)
        elif owner is Role.A:
            part_a = self._stream_a.draw(shape, np.uint64)
        else:
            part_c = self._stream_c.draw(shape, np.uint64)
        return Shared(self.role, (part_c, part_a), fraction, ring)

    def rescale(self, value: Summand, form: Format) -> Subprotocol[Shared]:
        mask = self._mask(value)
        mask >>= word(form.dropped)
        del value
        yield None
        if not form.steps:
            parts = yield from self._deal(np.negative(mask, out=mask), form.ring)
            return Shared(self.role, parts, form.fraction, form.ring)
        first_start, steps = form.table(mask)
        parts = yield from self._deal(first_start, form.ring)
        yield from self._deal(steps, form.step_bits)
        for part, stream in zip(parts, (self._stream_c, self._stream_a), strict=True):
            pad = stream.draw(mask.shape, np.uint64)
            part -= np.left_shift(pad, word(form.grain), out=pad)
        del mask, first_start, steps, pad
        yield None
        return Shared(self.role, parts, form.fraction, form.ring)

    def scale(self, value: Shared, function: PiecewiseLinear, argument: Summand) -> Subprotocol[Summand]:
        heights = function.heights(self._mask(argument))
        yield None
        yield from self._deal(
            np.stack([heights, heights * (value.parts[0] + value.parts[1])], 1), function.ring
        )
        nothing = np.zeros(value.shape, np.uint64)
        return Summand(
            self.role, (nothing,), value.fraction + piecewise.FRACTION, min(value.ring, function.ring)
        )

    def reveal(self, value: Shared) -> Party[Floats | None]:
        """The last step, in which the dealer has no part but to send what it still holds."""
        yield from self._outbox.close()
        return None

    def _mask(self, value: Summand) -> Words:
        """What the evaluators' opening of this value adds to it."""
        mask = self._stream_c.draw(value.shape, np.uint64)
        mask += self._stream_a.draw(value.shape, np.uint64)
        mask -= value.parts[0]
        return mask

    def _deal(self, secret: Words, bits: int) -> Party[tuple[Words, Words]]:
        """A's share comes from its stream, so only the coordinator's travels. It takes the secret's place."""
        part_a = self._stream_a.draw(secret.shape, np.uint64)
        secret -= part_a
        yield from self._outbox.put(pack(secret, bits))
        return secret, part_a


Runtime: TypeAlias = Evaluator | Dealer
"""The same operations for every party, so that a computation is written once for all three."""


def set_up(role: Role, dealt_size: int) -> Party[Runtime]:
    if role is not Role.B:
        message = yield Receive(Role.B, "dealer seed", {"seed": SEED})
        return Evaluator(role, Stream(message["seed"]), dealt_size)
    seed_c, seed_a = new_seed(), new_seed()
    yield Send(Role.COORDINATOR, "dealer seed", {"seed": seed_c})
    yield Send(Role.A, "dealer seed", {"seed": seed_a})
    return Dealer(Stream(seed_c), Stream(seed_a), dealt_size)


def _encode(values: Floats, fraction: int) -> Words:
    return round_at_random(values * 2.0**fraction, new_seed()).astype(np.int64).view(np.uint64)
