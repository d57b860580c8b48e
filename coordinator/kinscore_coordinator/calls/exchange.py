"""One task: a letter to one site, or a blind pair, in which the coordinator relays what two sites seal."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from kinscore.errors import KinscoreError, ProtocolError, RefusedError
from kinscore.smpc.party import MAX_IN_FLIGHT
from kinscore_coordinator.calls.access import AccessControl
from kinscore_coordinator.calls.presence import Presence, StreamRequest, channel_of
from kinscore_coordinator.metrics import Metrics
from kinscore_coordinator.storage.store import Store
from kinscore_wire.letters.keys import KeyRing
from kinscore_wire.link.channel import MAX_MESSAGE, Channel, InterruptionError, Message
from kinscore_wire.program.audit import AuditLog, Outflow, Outgoing
from kinscore_wire.v1.site_pb2 import Header, Notice, OpenStudies, Task

_Value = TypeVar("_Value")
_MOST_EXCHANGES = 48
_LONGEST_KIND, _LONGEST_REASON = 64, 1000


class TaskError(KinscoreError):
    """A task did not finish, because of this site."""

    def __init__(self, site: str, reason: str, kind: Literal["refused", "failed", "interrupted"]) -> None:
        super().__init__(f"{site}: {reason}")
        self.site, self.reason, self.kind = site, reason, kind


def printable(text: str, longest: int = _LONGEST_REASON) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:longest])


@dataclass
class _End:
    """Both queues are bounded, so a slow reader holds up its sender instead of filling our memory."""

    site: str
    stream_request: StreamRequest
    inbox: asyncio.Queue[Message] = field(default_factory=lambda: asyncio.Queue(MAX_IN_FLIGHT))
    outbox: asyncio.Queue[Message] = field(default_factory=lambda: asyncio.Queue(MAX_IN_FLIGHT))
    is_writing: bool = False
    is_done: bool = False


@dataclass
class Dispatcher:
    presence: Presence
    access: AccessControl
    audit: AuditLog
    metrics: Metrics
    deadline: float
    store: Store
    keys: KeyRing

    def __post_init__(self) -> None:
        self._room = asyncio.Semaphore(_MOST_EXCHANGES)

    async def ask(self, site: str, study: str, letter: bytes) -> bytes:
        """The site's reply."""
        return await self.run({site: Task(study=study)}, lambda exchange: exchange.done(site), payload=letter)

    async def announce_open_studies(self, site: str) -> None:
        """Tell a site, if it is online, what it still has a part in, so that it closes the other studies."""
        if session := self.presence.online.get(site):
            session.notices.put_nowait(
                Notice(open_studies=OpenStudies(studies=await self.store.open_to(site)))
            )

    async def run(
        self,
        tasks: Mapping[str, Task],
        script: Callable[["Exchange"], Awaitable[_Value]],
        *,
        limit: int = MAX_MESSAGE,
        payload: bytes = b"",
    ) -> _Value:
        """Run `script` while the streams are served. The first fault ends both."""
        async with self._room:
            with ExitStack() as stack:
                exchange = Exchange(self, tasks, stack, payload)
                work = asyncio.ensure_future(script(exchange))
                running: set[asyncio.Future[_Value] | asyncio.Task[None]] = {work, *exchange.start(limit)}
                try:
                    while not work.done():
                        finished, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                        for task in finished:
                            task.result()
                        running -= finished
                    exchange.release()
                    return work.result()
                except TaskError:
                    self.metrics.retries.inc()
                    raise
                finally:
                    for task in running:
                        task.cancel()
                    await asyncio.gather(*running, return_exceptions=True)


class Exchange:
    def __init__(
        self, dispatcher: Dispatcher, tasks: Mapping[str, Task], stack: ExitStack, payload: bytes
    ) -> None:
        self._dispatcher = dispatcher
        self._ends: dict[str, _End] = {}
        exchange_id, study = secrets.token_hex(16), next(iter(tasks.values())).study
        self._outflow = Outflow(dispatcher.audit, study=study)
        stack.callback(self._outflow.close)
        for site, task in tasks.items():
            stream_request = stack.enter_context(dispatcher.presence.request_stream(site))
            end = self._ends[site] = _End(site, stream_request)
            header = Header(task=task)
            header.task.exchange = exchange_id
            header.task.peer = next((other for other in tasks if other != site), "")
            end.outbox.put_nowait(Message(header, payload))

    def start(self, limit: int) -> list[asyncio.Task[None]]:
        jobs = (job for end in self._ends.values() for job in (self._read(end, limit), self._write(end)))
        return [asyncio.create_task(job) for job in jobs]

    def release(self) -> None:
        """The script has ended."""
        for end in self._ends.values():
            end.stream_request.is_clean = end.is_done and end.outbox.empty() and not end.is_writing

    async def send(self, site: str, kind: str, payload: bytes) -> None:
        await self._ends[site].outbox.put(Message(Header(plain=kind), payload))

    async def receive(self, site: str, kind: str) -> bytes:
        with self.blame(site):
            message = await self._next(site)
            if message.header.plain != kind:
                raise ProtocolError(f'Another message came where "{kind}" was due.')
        return message.payload

    async def done(self, site: str) -> bytes:
        with self.blame(site):
            message = await self._next(site)
            if message.body != "done":
                raise ProtocolError("The site sent more than its task asks for.")
        return message.payload

    @contextmanager
    def blame(self, site: str) -> Iterator[None]:
        """Put a fault down to this site, and log what we refuse."""
        try:
            yield
        except InterruptionError as error:
            raise TaskError(site, str(error), "interrupted") from None
        except (ProtocolError, RefusedError) as error:
            self._dispatcher.access.note_refusal(site, "Work", str(error))
            raise TaskError(
                site, str(error), "refused" if isinstance(error, RefusedError) else "failed"
            ) from None

    async def _next(self, site: str) -> Message:
        try:
            async with asyncio.timeout(self._dispatcher.deadline):
                return await self._ends[site].inbox.get()
        except TimeoutError:
            raise TaskError(site, f"Nothing came for {self._dispatcher.deadline:g} s.", "failed") from None

    async def _read(self, end: _End, limit: int) -> None:
        peer = self._peer_of(end)
        with self.blame(end.site):
            channel: Channel = await channel_of(end.stream_request)
            channel.limit = limit
            while True:
                message = await channel.receive(patient=True)
                header = message.header
                self._dispatcher.metrics.payload.labels("in").inc(len(message.payload))
                if header.HasField("mark"):
                    # On disk before anyone reads what the site paid for.
                    await self._dispatcher.store.raise_mark(end.stream_request.key, header.mark)
                    header.ClearField("mark")
                if message.body == "failure":
                    reason = printable(header.failure.reason)
                    raise TaskError(end.site, reason, "refused" if header.failure.refused else "failed")
                if message.body in ("offer", "sealed") and peer:
                    await peer.outbox.put(message)
                else:
                    await end.inbox.put(message)
                if message.body == "done":
                    end.is_done = not channel.has_unread
                    return

    async def _write(self, end: _End) -> None:
        with self.blame(end.site):
            channel = await channel_of(end.stream_request)
            while True:
                messages = [await end.outbox.get()]
                messages += (end.outbox.get_nowait() for _ in range(end.outbox.qsize()))
                self._outflow.note_each(self._described(end, messages))
                end.is_writing = True
                await channel.send(*messages)
                end.is_writing = False
                self._dispatcher.metrics.payload.labels("out").inc(sum(len(m.payload) for m in messages))

    def _described(self, end: _End, messages: list[Message]) -> Iterator[Outgoing]:
        for message in messages:
            if message.body == "plain":
                yield Outgoing(message.header.plain, end.site, message.payload)
            elif message.body == "sealed" and (peer := self._peer_of(end)):
                kind = printable(message.header.sealed, _LONGEST_KIND)
                yield Outgoing(kind, end.site, message.payload, True, {"relayed_from": peer.site})

    def _peer_of(self, end: _End) -> _End | None:
        return next((other for other in self._ends.values() if other is not end), None)
