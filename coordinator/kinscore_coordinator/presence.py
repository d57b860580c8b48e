"""Which sites are online, and how a task gets its stream from an agent that only dials out."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from kinscore_wire.certificates import Holder
from kinscore_wire.channel import Channel, InterruptionError

_ANSWER_SECONDS = 60.0


@dataclass
class StreamRequest:
    """A task that waits for its stream."""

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
    notices: asyncio.Queue[str] = field(default_factory=asyncio.Queue)
    """Ids of tasks. The scheduler bounds how many are open at once."""
    summonses: dict[str, StreamRequest] = field(default_factory=dict)
    replaced: bool = False

    def end(self) -> None:
        for stream_request in self.summonses.values():
            stream_request.end()


class Presence:
    def __init__(self) -> None:
        self.online: dict[str, Session] = {}
        self._left: dict[str, float] = {}
        self._arrival = asyncio.Event()

    @contextmanager
    def attend(self, holder: Holder) -> Iterator[Session]:
        """A new connection takes over from an old one, which may be dead without having said so."""
        if old := self.online.get(holder.name):
            old.replaced = True
            old.end()
        session = self.online[holder.name] = Session(holder)
        self._arrival.set()
        self._arrival = asyncio.Event()
        try:
            yield session
        finally:
            session.end()
            if not session.replaced:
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
        session.notices.put_nowait(task_id)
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
