"""Which sites are online, and how a task gets its stream from an agent that only dials out."""

import asyncio
import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from kinscore.errors import RefusedError
from kinscore_wire.certificates import Holder
from kinscore_wire.channel import Channel, InterruptionError
from kinscore_wire.v1.site_pb2 import Notice

_ANSWER_SECONDS = 60.0


@dataclass
class StreamRequest:
    """A task that waits for its stream."""

    key: str = ""
    """The fingerprint of the site's key."""
    batches: bool = False
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    channel: Channel | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    """Set by whichever end is done with the stream first."""

    def end(self) -> None:
        self.answered.set()
        self.ended.set()


@dataclass
class Session:
    holder: Holder
    steps: Collection[str] = ()
    """The kinds of task that the agent knows. An agent of the first release does not say."""
    batches: bool = False
    notices: asyncio.Queue[Notice] = field(default_factory=asyncio.Queue)
    """The scheduler bounds how many tasks are open at once."""
    summonses: dict[str, StreamRequest] = field(default_factory=dict)

    def end(self) -> None:
        for stream_request in self.summonses.values():
            stream_request.end()


class Presence:
    def __init__(self) -> None:
        self.online: dict[str, Session] = {}
        self._left: dict[str, float] = {}
        self._arrival = asyncio.Event()

    @contextmanager
    def attend(self, holder: Holder, steps: Collection[str] = (), batches: bool = False) -> Iterator[Session]:
        """The first connection keeps its place. If it is dead, the transport's pings soon end it."""
        if holder.name in self.online:
            raise RefusedError(
                f"Another agent is connected as {holder.name}. Run only one, and never from a copy of its "
                "folder. If that agent has just lost its connection, this one gets in within a minute or two."
            )
        session = self.online[holder.name] = Session(holder, steps, batches)
        self._arrival.set()
        self._arrival = asyncio.Event()
        try:
            yield session
        finally:
            session.end()
            del self.online[holder.name]
            self._left[holder.name] = time.monotonic()

    def away_for(self, site: str, since: float) -> float:
        """Seconds offline, counted from `since` at the earliest."""
        return 0.0 if site in self.online else time.monotonic() - max(since, self._left.get(site, since))

    async def next_arrival(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._arrival.wait()

    def unanswered(self, holder: Holder, task_id: str) -> StreamRequest | None:
        session = self.online.get(holder.name)
        if session is None or session.holder.fingerprint != holder.fingerprint:
            return None
        stream_request = session.summonses.get(task_id)
        return stream_request if stream_request and not stream_request.answered.is_set() else None

    @contextmanager
    def request_stream(self, site: str) -> Iterator[StreamRequest]:
        """Ask the site for a stream. `channel_of` waits for it."""
        stream_request, task_id = StreamRequest(), secrets.token_hex(16)
        session = self.online.get(site)
        if session is None:
            stream_request.end()
            yield stream_request
            return
        session.summonses[task_id] = stream_request
        stream_request.key, stream_request.batches = session.holder.fingerprint, session.batches
        session.notices.put_nowait(Notice(task=task_id))
        try:
            yield stream_request
        finally:
            stream_request.end()
            del session.summonses[task_id]


async def channel_of(stream_request: StreamRequest) -> Channel:
    with suppress(TimeoutError):
        async with asyncio.timeout(_ANSWER_SECONDS):
            await stream_request.answered.wait()
    if stream_request.channel is None:
        raise InterruptionError("The site went offline, or did not answer.")
    return stream_request.channel
