"""The dealer's corrections, as one run of bytes cut into messages of public sizes.

The dealer waits for nothing, so it runs ahead and its bytes travel while the others wait for each other.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from kinscore.smpc.party import Party, Receive, Role, Send
from kinscore.smpc.randomness import Stream, new_seed
from kinscore.smpc.ring64 import Bytes

_KIND = "dealt shares"


def message_sizes(largest: int) -> Iterator[int]:
    """The first ones are small, so that the holders can start early."""
    size = 1 << 17
    while True:
        yield min(size, largest)
        size = min(2 * size, largest)


class _Queue:
    def __init__(self, largest: int) -> None:
        self._sizes = message_sizes(largest)
        self._next_size = next(self._sizes)
        self._pieces: deque[Bytes] = deque()
        self._held = 0

    def _append(self, piece: Bytes) -> None:
        self._pieces.append(piece)
        self._held += len(piece)

    def _pop(self, size: int) -> Bytes:
        self._held -= size
        taken = []
        while size:
            piece = self._pieces.popleft()
            if len(piece) > size:
                self._pieces.appendleft(piece[size:])
            taken.append(piece[:size])
            size -= len(taken[-1])
        return taken[0] if len(taken) == 1 else np.concatenate(taken)


class Outbox(_Queue):
    def put(self, piece: Bytes) -> Party[None]:
        self._append(piece)
        while self._held >= self._next_size:
            yield Send(Role.COORDINATOR, _KIND, {"words": self._pop(self._next_size)})
            self._next_size = next(self._sizes)

    def close(self) -> Party[None]:
        """Fill up the last message."""
        if self._held:
            yield from self.put(Stream(new_seed()).draw((self._next_size - self._held,), np.uint8))


class Inbox(_Queue):
    def take(self, size: int) -> Party[Bytes]:
        while self._held < size:
            message = yield Receive(Role.B, _KIND, {"words": (np.uint8, (self._next_size,))})
            self._append(message["words"])
            self._next_size = next(self._sizes)
        return self._pop(size)
