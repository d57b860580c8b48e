"""Messages of any size over a task's stream of chunks, each wait with a deadline."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import grpc

from kinscore.errors import KinscoreError, ProtocolError
from kinscore_wire.v1.site_pb2 import Chunk, Header

CHUNK_BYTES = 2 << 20
_BATCH_BYTES, _BATCH_CHUNKS = 3 << 20, 16
MAX_MESSAGE = 256 << 20
"""Enough for the letter of a site whose sample has the most rows and features."""


class InterruptionError(KinscoreError):
    """A stream ended or stalled. The task can be run again."""


def pair_limit(rows_a: int, rows_b: int, features: int, classes: int) -> int:
    """The size that no message of a pair's protocol needs to pass."""
    return min(MAX_MESSAGE, 32 * (rows_a * rows_b + (rows_a + rows_b) * (features + classes)) + (1 << 20))


@dataclass(frozen=True)
class Message:
    header: Header
    payload: bytes = b""

    @property
    def body(self) -> str | None:
        return self.header.WhichOneof("body")


def pieces(content: bytes) -> Iterator[bytes]:
    """Each is small enough for one gRPC message."""
    return (content[start : start + CHUNK_BYTES] for start in range(0, len(content), CHUNK_BYTES))


def _batched(messages: Iterable[Message]) -> Iterator[Chunk]:
    batch, size = None, 0
    for message in messages:
        for start in range(0, len(message.payload) or 1, CHUNK_BYTES):
            data = message.payload[start : start + CHUNK_BYTES]
            added = len(data) + message.header.ByteSize()
            if batch is not None and len(batch.more) + 1 < _BATCH_CHUNKS and size + added <= _BATCH_BYTES:
                chunk, size = batch.more.add(data=data), size + added
            else:
                if batch is not None:
                    yield batch
                chunk = batch = Chunk(data=data)
                size = added
            if start == 0:
                chunk.header.CopyFrom(message.header)
                chunk.header.size = len(message.payload)
    if batch is not None:
        yield batch


class Stream(Protocol):
    """Either end of a gRPC call."""

    async def read(self) -> Any: ...

    async def write(self, message: Chunk, /) -> None: ...


class Channel:
    """At most one coroutine may send, and one receive, at a time.

    `check` raises if the other end's certificate is no longer in force. It runs for every read and write.
    Several chunks travel in one gRPC message, which costs less than one each.
    """

    def __init__(self, stream: Stream, check: Callable[[], object], deadline: float) -> None:
        self._stream, self._check, self._deadline = stream, check, deadline
        self._unread: deque[Chunk] = deque()
        self.limit = MAX_MESSAGE

    @property
    def has_unread(self) -> bool:
        """Whether the next message began in a batch that has already arrived."""
        return bool(self._unread)

    async def has_more(self) -> bool:
        """Wait until another message begins, or the stream ends or stalls."""
        with suppress(InterruptionError):
            self._unread.appendleft(await self._read(self._deadline))
        return self.has_unread

    async def send(self, *messages: Message) -> None:
        for batch in _batched(messages):
            await self._write(batch)

    async def receive(self, *, patient: bool = False) -> Message:
        """`patient` lifts the deadline for the first chunk, for a reader whose caller keeps its own."""
        first = await self._read(None if patient else self._deadline)
        if not first.HasField("header"):
            raise ProtocolError("A message began without a header.")
        size = first.header.size
        if size > self.limit:
            raise ProtocolError(f"A message of {size:,} bytes passes this task's limit of {self.limit:,}.")
        parts = [first.data]
        received = len(parts[0])
        while received < size:
            chunk = await self._read(self._deadline)
            parts.append(chunk.data)
            if chunk.HasField("header") or not parts[-1]:
                raise ProtocolError("A message is shorter than its header says.")
            received += len(parts[-1])
        if received != size:
            raise ProtocolError("A message is longer than its header says.")
        return Message(first.header, b"".join(parts))

    async def _write(self, chunk: Chunk) -> None:
        self._check()
        await self._within(self._deadline, self._stream.write(chunk))

    async def _read(self, deadline: float | None) -> Chunk:
        if self._unread:
            return self._unread.popleft()
        chunk = await self._within(deadline, self._stream.read())
        if not isinstance(chunk, Chunk):
            raise InterruptionError("The connection was lost.")
        self._check()
        if len(chunk.more) >= _BATCH_CHUNKS or any(each.more for each in chunk.more):
            raise ProtocolError("A batch holds too many chunks.")
        self._unread.extend(chunk.more)
        return chunk

    @staticmethod
    async def _within(deadline: float | None, operation: Any) -> Any:
        try:
            async with asyncio.timeout(deadline):
                return await operation
        except TimeoutError:
            raise InterruptionError(f"Nothing moved for {deadline:g} s.") from None
        except (grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError):
            raise InterruptionError("The connection was lost.") from None
