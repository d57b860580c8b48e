"""A running study's members and pending pairs, and when to give up on one."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from kinscore_coordinator.calls.exchange import Dispatcher, TaskError
from kinscore_coordinator.calls.presence import Presence
from kinscore_coordinator.storage.records import Pair, Participant, Study
from kinscore_coordinator.storage.store import Store
from kinscore_coordinator.studies.states import Event, advance
from kinscore_wire.v1.site_pb2 import Notice, OpenStudies

_log = logging.getLogger(__name__)
_STRIKES = {"interrupted": 1, "failed": 4, "refused": 24}
_MOST_STRIKES = 24
"""So a refusal is final, a failure is tried 6 times, and a lost connection 24 times."""
_LEAST_SECONDS_OF_TRIES = 3.0
"""Tasks that run side by side fail together, and could use up all the tries in a moment's trouble."""


async def together(jobs: Iterable[Coroutine[Any, Any, bool]]) -> list[bool]:
    """Like `asyncio.gather`, but an error leaves nothing running."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


async def announce_open_studies(store: Store, presence: Presence, site: str) -> None:
    """Tell a site, if it is online, what still waits for it, so that nobody approves a study that is over."""
    if session := presence.online.get(site):
        session.notices.put_nowait(Notice(open_studies=OpenStudies(studies=await store.open_to(site))))


class Turns:
    """A site pays for one study at a time, so that what it has just confirmed is still there to spend."""

    def __init__(self) -> None:
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def of(self, members: Iterable[Participant]) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            # In one order, or two studies could each hold a site that the other needs.
            for site in sorted(member.site for member in members):
                await stack.enter_async_context(self._locks[site])
            yield


class StudyRun:
    """Every change is written through to the store."""

    def __init__(
        self,
        store: Store,
        dispatcher: Dispatcher,
        study: Study,
        members: list[Participant],
        pending: list[Pair],
    ) -> None:
        self.store, self.dispatcher, self.study = store, dispatcher, study
        self.members = {member.site: member for member in members}
        self.pending = {(pair.a, pair.b): pair for pair in pending}
        self._strikes: Counter[object] = Counter()
        self._first_strike: dict[object, float] = {}

    def live(self) -> list[Participant]:
        return [member for member in self.members.values() if not member.is_out]

    def is_ready(self, member: Participant) -> bool:
        return member.state == "accepted" and member.site in self.dispatcher.presence.online

    def ready(self) -> list[Participant]:
        return [member for member in self.members.values() if self.is_ready(member)]

    def is_last_try(self, subject: object, error: TaskError) -> bool:
        _log.warning(
            "task did not finish", extra={"study": self.study.id, "kind": error.kind, "cause": str(error)}
        )
        self._strikes[subject] += _STRIKES[error.kind]
        now = time.monotonic()
        has_lasted = now - self._first_strike.setdefault(subject, now) >= _LEAST_SECONDS_OF_TRIES
        return self._strikes[subject] >= _MOST_STRIKES and (has_lasted or error.kind == "refused")

    async def attempt(self, job: Awaitable[object]) -> bool:
        """Run a task that a member needs in order to go on, and say whether it finished."""
        try:
            await job
        except TaskError as error:
            member = self.members[error.site]
            if not member.is_out and self.is_last_try(error.site, error):
                await self.drop(member, "refuse" if error.kind == "refused" else "fail", error.reason)
            return False
        return True

    async def drop(self, member: Participant, event: Event, reason: str) -> None:
        """A member that is out costs its own pending pairs, and nothing else."""
        was_pending = member.state == "pending"
        advance(member, event, reason)
        self.dispatcher.audit.record(
            "site out", study=self.study.id, site=member.site, state=member.state, reason=reason
        )
        lost = [pair for pair in self.pending.values() if member.site in (pair.a, pair.b)]
        await self.settle(lost, f"{member.site}: {reason}", member)
        if was_pending:
            await announce_open_studies(self.store, self.dispatcher.presence, member.site)

    async def settle(self, pairs: list[Pair], reason: str = "", *also: Participant) -> None:
        """Take pairs off the pending list: as done, or as missing for a reason."""
        told = {member.site: member for member in also}
        for pair in pairs:
            self.pending.pop((pair.a, pair.b), None)
            advance(pair, "give up" if reason else "score", reason)
            self.dispatcher.metrics.pairs.labels(pair.state).inc()
            for member in (self.members[pair.a], self.members[pair.b]):
                if member.summary and member.delivered:
                    member.delivered = False
                    told[member.site] = member
        await self.store.save(*pairs, *told.values())
