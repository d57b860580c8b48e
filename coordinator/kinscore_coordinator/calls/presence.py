"""Which sites are online, and how a task gets its stream from an agent that only dials out."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from kinscore.errors import RefusedError
from kinscore_wire.link.channel import Channel, InterruptionError
from kinscore_wire.pki.certificates import Holder
from kinscore_wire.v1.site_pb2 import Notice

_ANSWER_SECONDS, _IDLE_SECONDS = 60.0, 20.0


@dataclass
class StreamRequest:
    """A task that waits for its stream."""

    key: str = ""
    """The fingerprint of the site's key."""
    documents: object = None
    """What the site has been sent by the time that it opens a stream for this task."""
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    channel: Channel | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    """Set by whichever end is done with the stream first."""
    is_clean: bool = False
    """Whether the task ended with nothing left on its way, so that the stream could carry another."""

    def answer(self, channel: Channel) -> None:
        self.channel = channel
        self.answered.set()

    def end(self) -> None:
        self.answered.set()
        self.ended.set()


@dataclass
class Session:
    holder: Holder
    documents: Callable[[], object] = tuple
    """The roster and the updates that the site must hold before it gets a task."""
    notices: asyncio.Queue[Notice] = field(default_factory=asyncio.Queue)
    """The scheduler bounds how many tasks are open at once."""
    requests: dict[str, StreamRequest] = field(default_factory=dict)
    _idle: dict[Channel, tuple[object, asyncio.Future[StreamRequest | None]]] = field(default_factory=dict)

    def ask(self, task_id: str) -> StreamRequest:
        request = self.requests[task_id] = StreamRequest(self.holder.fingerprint, self.documents())
        while self._idle:
            channel, (documents, waiting) = self._idle.popitem()
            if documents == request.documents:
                request.answer(channel)
                waiting.set_result(request)
                return request
            # On an older stream the task would overtake the roster, which travels with the notices.
            waiting.set_result(None)
        self.notices.put_nowait(Notice(task=task_id))
        return request

    async def serve(self, first: StreamRequest, channel: Channel) -> None:
        """Lend a stream to this task, and then to others, as a new one costs more than most tasks do."""
        request: StreamRequest | None = first
        first.answer(channel)
        while request:
            await request.ended.wait()
            request = await self._next_for(channel, first.documents) if request.is_clean else None

    async def _next_for(self, channel: Channel, documents: object) -> StreamRequest | None:
        waiting = asyncio.Future[StreamRequest | None]()
        self._idle[channel] = documents, waiting
        try:
            await asyncio.wait([waiting], timeout=_IDLE_SECONDS)
        finally:
            self._idle.pop(channel, None)
        return waiting.result() if waiting.done() else None

    def end(self) -> None:
        for request in self.requests.values():
            request.end()


class Presence:
    def __init__(self) -> None:
        self.online: dict[str, Session] = {}
        self._left: dict[str, float] = {}
        self._started = time.monotonic()
        self.by_folder: set[str] = set()
        """The sites whose letters last came in a folder."""
        self._watchers: set[asyncio.Event] = set()

    @contextmanager
    def attend(self, holder: Holder, documents: Callable[[], object] = tuple) -> Iterator[Session]:
        """The first connection keeps its place. If it is dead, the transport's pings soon end it."""
        if holder.name in self.online:
            raise RefusedError(
                f"Another agent is connected as {holder.name}. Run only one, and never from a copy of its "
                "folder. If that agent has just lost its connection, this one gets in within a minute or two."
            )
        session = self.online[holder.name] = Session(holder, documents)
        self.by_folder.discard(holder.name)
        for watcher in self._watchers:
            watcher.set()
        try:
            yield session
        finally:
            session.end()
            del self.online[holder.name]
            self._left[holder.name] = time.monotonic()

    def away_for(self, site: str) -> float:
        """Seconds offline, counted from this coordinator's start at the earliest."""
        return 0.0 if site in self.online else time.monotonic() - self._left.get(site, self._started)

    @contextmanager
    def watched(self, arrival: asyncio.Event) -> Iterator[None]:
        """Set `arrival` whenever a site connects."""
        self._watchers.add(arrival)
        try:
            yield
        finally:
            self._watchers.remove(arrival)

    def unanswered(self, holder: Holder, task_id: str) -> tuple[Session, StreamRequest] | None:
        session = self.online.get(holder.name)
        if session is None or session.holder.fingerprint != holder.fingerprint:
            return None
        request = session.requests.get(task_id)
        return (session, request) if request and not request.answered.is_set() else None

    @contextmanager
    def request_stream(self, site: str) -> Iterator[StreamRequest]:
        """Ask the site for a stream. `channel_of` waits for it."""
        session, task_id = self.online.get(site), secrets.token_hex(16)
        if session is None:
            request = StreamRequest()
            request.end()
            yield request
            return
        request = session.ask(task_id)
        try:
            yield request
        finally:
            request.end()
            del session.requests[task_id]


async def channel_of(stream_request: StreamRequest) -> Channel:
    if not stream_request.answered.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                await stream_request.answered.wait()
    if stream_request.channel is None:
        raise InterruptionError("The site went offline, or did not answer.")
    return stream_request.channel
