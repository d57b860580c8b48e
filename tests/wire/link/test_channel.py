import asyncio
import os

import pytest

from kinscore.errors import ProtocolError, RefusedError
from kinscore_wire.link.channel import Channel, InterruptionError, Message
from kinscore_wire.v1.site_pb2 import Chunk, Header


class Loop:
    def __init__(self, *chunks):
        self.chunks = list(chunks)

    async def write(self, chunk):
        self.chunks.append(chunk)

    async def read(self):
        return self.chunks.pop(0) if self.chunks else await asyncio.Future()


def receive(stream, check=lambda: None):
    return asyncio.run(Channel(stream, check, 0.05).receive())


@pytest.mark.parametrize("size", [0, 1, 1 << 20, 9_000_001])
def test_a_message_travels_in_chunks_below_grpcs_limit(size):
    stream, payload = Loop(), os.urandom(size)
    asyncio.run(Channel(stream, lambda: None, 5).send(Message(Header(plain="share"), payload)))
    assert max(chunk.ByteSize() for chunk in stream.chunks) < 4 << 20
    assert receive(stream).payload == payload


@pytest.mark.parametrize(
    ("sizes", "writes"),
    [
        ([10, 0, 2_000_000, 0], 1),
        ([2_000_000, 2_000_000, 5], 2),
        ([7, 5_000_000, 7], 2),
        ([1] * 33, 3),
    ],
)
def test_messages_sent_together_share_writes_and_arrive_in_order(sizes, writes):
    stream = Loop()
    sent = [Message(Header(plain=f"kind {place}"), os.urandom(size)) for place, size in enumerate(sizes)]
    channel = Channel(stream, lambda: None, 5)
    asyncio.run(channel.send(*sent))
    assert len(stream.chunks) == writes
    assert max(chunk.ByteSize() for chunk in stream.chunks) < 4 << 20
    arrived = [asyncio.run(channel.receive()) for _ in sent]
    assert [(m.header.plain, m.payload) for m in arrived] == [(m.header.plain, m.payload) for m in sent]
    assert not channel.has_unread


@pytest.mark.parametrize("more", [[Chunk()] * 16, [Chunk(more=[Chunk()])]])
def test_a_batch_that_is_too_long_or_nested_is_refused(more):
    with pytest.raises(ProtocolError, match="too many chunks"):
        receive(Loop(Chunk(header=Header(), more=more)))


def test_waiting_for_more_loses_no_message():
    channel = Channel(
        Loop(Chunk(header=Header(plain="a"), more=[Chunk(header=Header(plain="b"))])), bool, 0.01
    )
    for kind in "ab":
        assert asyncio.run(channel.has_more())
        assert asyncio.run(channel.receive()).header.plain == kind
    assert not asyncio.run(channel.has_more())


def test_an_oversized_message_is_refused_on_its_header():
    stream = Loop(Chunk(header=Header(size=1 << 40)), Chunk(data=b"more"))
    with pytest.raises(ProtocolError, match="limit"):
        receive(stream)
    assert len(stream.chunks) == 1


@pytest.mark.parametrize(
    "chunks",
    [
        [Chunk(data=b"x")],
        [Chunk(header=Header(size=1), data=b"xx")],
        [Chunk(header=Header(size=2), data=b"x"), Chunk()],
        [Chunk(header=Header(size=2), data=b"x"), Chunk(header=Header(size=1), data=b"x")],
    ],
)
def test_chunks_that_do_not_add_up_are_refused(chunks):
    with pytest.raises(ProtocolError):
        receive(Loop(*chunks))


def test_a_stalled_stream_meets_its_deadline():
    with pytest.raises(InterruptionError, match="Nothing moved"):
        receive(Loop(Chunk(header=Header(size=2), data=b"x")))


def test_a_revocation_stops_a_message_half_way():
    stream = Loop(Chunk(header=Header(size=2), data=b"x"), Chunk(data=b"x"))

    def check():
        if not stream.chunks:
            raise RefusedError("revoked")

    with pytest.raises(RefusedError):
        receive(stream, check)
