"""The dealer's corrections, as one run of bytes cut into messages of public sizes.

The dealer waits for nothing, so it runs ahead and its bytes travel while the others wait for each other.
"""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from kinscore.smpc.party import Party, Receive, Role, Send
from kinscore.smpc.randomness import Stream, new_seed
from kinscore.smpc.ring64 import Bytes

_KIND = "dealt shares"


def message_sizes(largest: int) -> Iterator[int]:
    """The first ones are small, so that the evaluators can start early."""
    size = 1 << 17
    while size < largest:
        yield size
        size *= 2
    yield from repeat(largest)


class Outbox:
    def __init__(self, largest: int) -> None:
        self._sizes = message_sizes(largest)
        self._buffer = np.empty(largest, np.uint8)
        self._size, self._held = next(self._sizes), 0

    def put(self, piece: Bytes) -> Party[None]:
        while len(piece):
            fits = min(len(piece), self._size - self._held)
            self._buffer[self._held : self._held + fits] = piece[:fits]
            piece, self._held = piece[fits:], self._held + fits
            if self._held == self._size:
                yield Send(Role.COORDINATOR, _KIND, {"words": self._buffer[: self._size]})
                self._size, self._held = next(self._sizes), 0

    def close(self) -> Party[None]:
        """Fill up the last message."""
        if self._held:
            yield from self.put(Stream(new_seed()).draw((self._size - self._held,), np.uint8))


class Inbox:
    def __init__(self, largest: int) -> None:
        self._sizes = message_sizes(largest)
        self._held: Bytes = np.empty(0, np.uint8)

    def take(self, size: int) -> Party[Bytes]:
        pieces = []
        while size > len(self._held):
            pieces.append(self._held)
            size -= len(self._held)
            self._held = (yield Receive(Role.B, _KIND, {"words": (np.uint8, (next(self._sizes),))}))["words"]
        last, self._held = self._held[:size], self._held[size:]
        return np.concatenate([*pieces, last]) if pieces else last
