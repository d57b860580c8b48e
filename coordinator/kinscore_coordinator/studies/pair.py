"""The coordinator's part in scoring one blind pair, for which both sites are online."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from kinscore.errors import ProtocolError
from kinscore.result import PairResult
from kinscore.score.pair import assess, pair_costs
from kinscore.score.summary import Summary
from kinscore.smpc.blind import protocol as blind
from kinscore.smpc.party import Outcome, Party, Role
from kinscore.smpc.shape import PairShape
from kinscore_coordinator.calls.exchange import Dispatcher, Exchange
from kinscore_coordinator.storage.records import Pair, Study
from kinscore_wire.link.channel import pair_limit
from kinscore_wire.link.driver import drive
from kinscore_wire.v1.site_pb2 import Task

_CELLS_A_SLOT = 2_000_000
_SLOTS_A_PAIR = 2


@dataclass
class BlindPairs:
    """Shared by all studies, so that the pairs in memory are bounded however many studies run."""

    dispatcher: Dispatcher
    slots: int
    _queue: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        self._free = asyncio.Semaphore(self.slots)

    async def score(self, study: Study, pair: Pair, a: Summary, b: Summary) -> PairResult:
        settings, layout = study.settings, study.layout
        sizes = (a.sample_rows, b.sample_rows, len(layout.features), len(layout.classes))
        weight = -(-sizes[0] * sizes[1] // _CELLS_A_SLOT) * _SLOTS_A_PAIR
        async with self._room_for(min(weight, self.slots)):
            with self.dispatcher.metrics.pair_seconds.time():
                party = blind.coordinator(
                    PairShape(*sizes), pair_costs(a, b, layout, settings), settings.effort
                )
                transports = await self._converse(study, pair, sizes, party)
                return await asyncio.to_thread(assess, pair.a, pair.b, a, b, transports, layout, settings)

    async def _converse(
        self, study: Study, pair: Pair, sizes: tuple[int, int, int, int], party: Party[Outcome]
    ) -> Outcome:
        site_of = {Role.A: pair.a, Role.B: pair.b}
        tasks = {
            site: Task(
                study=study.id,
                frame_digest=study.frame_digest,
                pair=Task.Pair(first=role is Role.A, peer_rows=sizes[role is Role.A]),
            )
            for role, site in site_of.items()
        }

        async def script(exchange: Exchange) -> Outcome:
            last_sender = pair.a

            async def receive(sender: Role, kind: str) -> bytes:
                nonlocal last_sender
                last_sender = site_of[sender]
                return await exchange.receive(last_sender, kind)

            try:
                outcome = await drive(
                    party, lambda to, *message: exchange.send(site_of[to], *message), receive
                )
            except ProtocolError:
                with exchange.blame(last_sender):
                    raise
            await exchange.done(pair.a)
            await exchange.done(pair.b)
            return outcome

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
