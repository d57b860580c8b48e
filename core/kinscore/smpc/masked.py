"""The cosine matrix by the commodity-server protocol of Du, Han and Chen (2004), modulo 2^32.

A and B are the sites' shuffled unit rows in fixed point.

1. The coordinator deals a seed to each site, for the masks Ra and Rb.
2. The sites swap A + Ra and B + Rb, sealed. A also sends B the seed of a pad, sealed.
3. A sends the coordinator A (B + Rb)' + pad, and B sends (A + Ra) Rb' + pad.
4. The coordinator adds their difference to Ra Rb', which leaves A B'.

The paper deals shares of Ra Rb' to the sites. Here the dealer also receives the sum, so it adds that term
itself: it sees the same, the sites see less, and a matrix less travels. Only the top 16 bits of each padded
share travel, which moves a cosine by at most 3.1e-5.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints
from kinscore.smpc.party import Party, Receive, Role, Send
from kinscore.smpc.randomness import SEED, Seed, Stream, new_seed, round_at_random, shuffled
from kinscore.smpc.ring32 import Words, product, short_product
from kinscore.smpc.shape import PairShape, peer_of

Cosines: TypeAlias = NDArray[np.float32]

SCALE = 46_000
"""Rounding lengthens a row by at most sqrt(4096) = 64, and (46,000 + 64)^2 is 1% below 2^31."""
_BLOCK_ENTRIES = 1 << 21
"""Of one message."""
_TILE_ENTRIES = 1 << 15
"""Of a piece that stays in the cache through several steps."""
_BAND_ROWS = 128
"""Of a product that stays in the cache. With fewer, reading the other factor would dominate."""


def is_light(shape: PairShape) -> bool:
    """Up to about 1,000 rows a side of 100 features. The added terms count the work beside the product."""
    return (shape.rows_a + 64) * (shape.rows_b + 64) * (shape.features + 32) <= 150_000_000


def site(role: Role, shape: PairShape, unit: Floats, classes: Ints) -> Party[None]:
    """Give the coordinator a share of the cosines, and the classes of the shuffled rows."""
    shape.check_sample(role, unit, classes)
    order = shuffled(len(unit))
    rows = np.empty(unit.shape, np.uint32)
    for tile in _pieces(unit.shape, _TILE_ENTRIES):
        rows[tile] = round_at_random(unit[order[tile]] * SCALE, new_seed()).astype(np.int32)

    dealt = yield Receive(Role.COORDINATOR, "mask seed", {"seed": SEED})
    mask = Stream(dealt["seed"]).draw(rows.shape, np.uint32)
    if role is Role.A:
        pad_seed = new_seed()
        yield Send(Role.B, "pad seed", {"seed": pad_seed})
    else:
        pad_seed = (yield Receive(Role.A, "pad seed", {"seed": SEED}))["seed"]
    peer_rows = yield from _swap(role, shape, rows, mask)

    yield Send(Role.COORDINATOR, "sample classes", {"classes": classes[order].astype(np.int64)})
    pad = Stream(pad_seed)
    for block in _pieces((shape.rows_a, shape.rows_b), _BLOCK_ENTRIES):
        left, right = (rows[block], peer_rows) if role is Role.A else (peer_rows[block], mask)
        top = np.empty((len(left), shape.rows_b), "<u2")
        for band in _bands(len(left)):
            share = (short_product if role is Role.A else product)(left[band], right)
            share += pad.draw(share.shape, np.uint32)
            share >>= 16
            top[band] = share
        yield Send(Role.COORDINATOR, "cosine share", {"share": top.view(np.uint8)})


@dataclass(frozen=True, eq=False, repr=False)
class Shares:
    """What the coordinator holds after the last message. It tells as much as the cosines, and no more."""

    shape: PairShape
    seeds: dict[Role, Seed]
    classes: dict[Role, Ints]
    differences: list[NDArray[np.uint16]]
    """For each block of rows, A's share less B's, in which the pad has cancelled."""

    def unmask(self) -> tuple[Cosines, Ints, Ints]:
        """The cosines between the shuffled samples, and the classes of A's and of B's rows.

        It can be called once, as it frees each block of shares that it has read.
        """
        shape = self.shape
        mask_a, mask_b = (
            Stream(self.seeds[role]).draw((shape.rows(role), shape.features), np.uint32)
            for role in (Role.A, Role.B)
        )
        cosines = np.empty((shape.rows_a, shape.rows_b), np.float32)
        for block in reversed(list(_pieces(cosines.shape, _BLOCK_ENTRIES))):
            difference = self.differences.pop()
            for band in _bands(len(difference)):
                total, place = difference[band].astype(np.uint32), cosines[block][band]
                total <<= 16
                total += product(mask_a[block][band], mask_b)
                place[:] = total.view(np.int32)
                place *= np.float32(1 / SCALE**2)
                np.clip(place, -1, 1, out=place)
        return cosines, self.classes[Role.A], self.classes[Role.B]


def collect(shape: PairShape) -> Party[Shares]:
    """The coordinator's messages, without its arithmetic, which another process may do."""
    seeds, classes, differences = {}, {}, []
    for role in (Role.A, Role.B):
        seeds[role] = new_seed()
        yield Send(role, "mask seed", {"seed": seeds[role]})
    for role in (Role.A, Role.B):
        message = yield Receive(role, "sample classes", {"classes": (np.int64, (shape.rows(role),))})
        classes[role] = np.array(message["classes"])
        shape.check_classes(classes[role])
    for block in _pieces((shape.rows_a, shape.rows_b), _BLOCK_ENTRIES):
        shapes = {"share": (np.uint8, (len(range(shape.rows_a)[block]), 2 * shape.rows_b))}
        first = (yield Receive(Role.A, "cosine share", shapes))["share"]
        second = (yield Receive(Role.B, "cosine share", shapes))["share"]
        differences.append(first.view("<u2") - second.view("<u2"))
    return Shares(shape, seeds, classes, differences)


def coordinator(shape: PairShape) -> Party[tuple[Cosines, Ints, Ints]]:
    """`collect`, and then `Shares.unmask`."""
    return (yield from collect(shape)).unmask()


def _swap(role: Role, shape: PairShape, rows: Words, mask: Words) -> Party[Words]:
    """Trade masked rows block for block, so that neither site runs far ahead of the other."""
    peer = peer_of(role)
    peer_rows = np.empty((shape.rows(peer), shape.features), np.uint32)
    for mine, theirs in zip_longest(
        _pieces(rows.shape, _BLOCK_ENTRIES), _pieces(peer_rows.shape, _BLOCK_ENTRIES)
    ):
        if mine is not None:
            yield Send(peer, "masked rows", {"rows": rows[mine] + mask[mine]})
        if theirs is not None:
            message = yield Receive(peer, "masked rows", {"rows": (np.uint32, peer_rows[theirs].shape)})
            peer_rows[theirs] = message["rows"]
    return peer_rows


def _bands(rows: int) -> Iterator[slice]:
    return (slice(start, start + _BAND_ROWS) for start in range(0, rows, _BAND_ROWS))


def _pieces(shape: tuple[int, ...], entries: int) -> Iterator[slice]:
    """Runs of whole rows."""
    step = max(1, entries // shape[1])
    return (slice(start, start + step) for start in range(0, shape[0], step))
