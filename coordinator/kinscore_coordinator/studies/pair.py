"""The coordinator's part in scoring one pair."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from kinscore.errors import ProtocolError
from kinscore.result import PairResult
from kinscore.rows import Layout
from kinscore.score.pair import assess, pair_costs
from kinscore.score.summary import Summary
from kinscore.settings import Settings
from kinscore.smpc.party import Outcome, Party, Role
from kinscore.smpc.shape import PairShape
from kinscore.study.modes import MODES, Solution
from kinscore_coordinator.calls.exchange import Dispatcher, Exchange
from kinscore_coordinator.storage.records import Pair, Study
from kinscore_wire.link.channel import pair_limit
from kinscore_wire.link.driver import drive
from kinscore_wire.v1.site_pb2 import Task

_CELLS_A_SLOT = 2_000_000


def _assessed(a: Summary, b: Summary, solution: Solution, layout: Layout, settings: Settings) -> PairResult:
    """All the arithmetic that follows a pair's last message. A worker is not told the sites' names."""
    return assess("", "", a, b, solution() if callable(solution) else solution, layout, settings)


@dataclass
class Scorer:
    """Shared by all studies, so that the pairs in memory are bounded however many studies run."""

    dispatcher: Dispatcher
    executor: Executor
    slots: int
    _queue: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        self._free = asyncio.Semaphore(self.slots)

    async def score(self, study: Study, pair: Pair, a: Summary, b: Summary) -> tuple[PairResult, bytes]:
        """The result, and the column view sealed for the operator, which may be empty."""
        settings, layout = study.settings, study.layout
        sizes = (a.sample_rows, b.sample_rows, len(layout.features), len(layout.classes))
        mode = MODES[settings.mode]
        weight = -(-sizes[0] * sizes[1] // _CELLS_A_SLOT) * mode.memory
        async with self._room_for(min(weight, self.slots)):
            with self.dispatcher.metrics.pair_seconds.time():
                party = mode.coordinator(PairShape(*sizes), pair_costs(a, b, layout, settings), settings)
                solution, columns = await self._converse(study, pair, sizes, party)
                work = partial(_assessed, a, b, solution, layout, settings)
                if callable(solution):
                    async with asyncio.timeout(self.dispatcher.deadline):
                        result = await asyncio.get_running_loop().run_in_executor(self.executor, work)
                else:
                    result = await asyncio.to_thread(work)
        return result.replace(a=pair.a, b=pair.b), columns

    async def _converse(
        self, study: Study, pair: Pair, sizes: tuple[int, int, int, int], party: Party[Outcome]
    ) -> tuple[Outcome, bytes]:
        site_of = {Role.A: pair.a, Role.B: pair.b}
        tasks = {
            site: Task(
                study=study.id,
                frame_digest=study.frame_digest,
                pair=Task.Pair(first=role is Role.A, peer_rows=sizes[role is Role.A]),
            )
            for role, site in site_of.items()
        }
        is_light = MODES[study.settings.mode].is_light(PairShape(*sizes))

        async def script(exchange: Exchange) -> tuple[Outcome, bytes]:
            last_sender = pair.a

            async def receive(sender: Role, kind: str) -> bytes:
                nonlocal last_sender
                last_sender = site_of[sender]
                return await exchange.receive(last_sender, kind)

            try:
                outcome = await drive(
                    party, lambda to, *message: exchange.send(site_of[to], *message), receive, inline=is_light
                )
            except ProtocolError:
                with exchange.blame(last_sender):
                    raise
            columns = (await exchange.done(pair.a)).columns
            await exchange.done(pair.b)
            return outcome, columns

        return await self.dispatcher.run(tasks, script, limit=pair_limit(*sizes))

    @asynccontextmanager
    async def _room_for(self, weight: int) -> AsyncIterator[None]:
        taken = 0
        try:
            # One at a time, or two large pairs could each hold half of the slots for ever.
            async with self._queue:
                while taken < weight:
                    await self._free.acquire()
                    taken += 1
            yield
        finally:
            for _ in range(taken):
                self._free.release()
