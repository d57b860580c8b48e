"""Parts of one party's work that share their round trips.

A matrix is computed block by block, so that each block's arithmetic stays in the processor's cache. The
blocks take turns, and the messages of one turn travel as one batch.
"""

from collections import deque
from collections.abc import Generator, Iterable
from typing import TypeAlias

import numpy as np

from kinscore.arrays import Arrays
from kinscore.smpc.party import Outcome, Party, Receive, Request, Role, Send
from kinscore.smpc.ring64 import Bytes

Subprotocol: TypeAlias = Generator[Request | None, Arrays, Outcome]
"""Like a `Party`, but it may also yield None, which gives the next subprotocol its turn."""


def in_parallel(subprotocols: Iterable[Subprotocol[Outcome]]) -> Party[list[Outcome]]:
    turns = deque(enumerate(subprotocols))
    outcomes: dict[int, Outcome] = {}
    while turns:
        place, subprotocol = turns.popleft()
        try:
            request = next(subprotocol)
            while request is not None:
                request = subprotocol.send((yield request))
            turns.append((place, subprotocol))
        except StopIteration as stop:
            outcomes[place] = stop.value
    return [outcomes[place] for place in sorted(outcomes)]


class SwapBatcher:
    """Joins what parallel subprotocols swap with the other evaluator into one message each way."""

    def __init__(self, other: Role) -> None:
        self._other = other
        self._unsent: list[Bytes] = []
        self._arrived: deque[Bytes] = deque()

    def swap(self, kind: str, piece: Bytes) -> Subprotocol[Bytes]:
        """The other evaluator's piece, of the same size."""
        self._unsent.append(piece)
        del piece
        yield None
        if not self._arrived:
            sizes = [len(piece) for piece in self._unsent]
            yield Send(self._other, kind, {"words": self._gathered()})
            words = (yield Receive(self._other, kind, {"words": (np.uint8, (sum(sizes),))}))["words"]
            for size in sizes:
                self._arrived.append(words[:size])
                words = words[size:]
        return self._arrived.popleft()

    def _gathered(self) -> Bytes:
        pieces, self._unsent = self._unsent, []
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
