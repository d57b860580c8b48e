"""Score the pairs that are ready: masked ones on the workers, blind ones with their two sites."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass, replace

from kinscore.errors import SolverError
from kinscore_coordinator.calls.exchange import TaskError
from kinscore_coordinator.storage.records import Pair
from kinscore_coordinator.studies import hub
from kinscore_coordinator.studies.pair import BlindPairs
from kinscore_coordinator.studies.results import read_summary
from kinscore_coordinator.studies.study_run import Place, StudyRun
from kinscore_coordinator.workers.engine import Engine

_PAUSE_AFTER_FAILURE = 0.5


@dataclass
class Scoring:
    engine: Engine
    blind: BlindPairs

    async def start(self, run: StudyRun, stir: Callable[[], object]) -> asyncio.Task[None]:
        """Pairs are settled as they finish, with a call of `stir`. One that a crash takes is scored again."""
        ready = hub.with_products(run)
        # Copies, as a site may drop out while its pair is being scored.
        pairs = [replace(pair) for names, pair in run.pending.items() if ready.issuperset(names)]
        if run.study.settings.mode == "blind":
            task = asyncio.create_task(self._blind(run, pairs, stir))
        else:
            held = {
                site: (
                    run.members[site].summary or b"",
                    run.secret.unlock(await run.content(Place("product", site))),
                )
                for site in ready
                if not run.partners[site].isdisjoint(ready)
            }
            task = asyncio.create_task(self._masked(run, held, pairs, stir))
        task.add_done_callback(lambda _: stir())
        return task

    async def _masked(
        self,
        run: StudyRun,
        held: dict[str, tuple[bytes, bytes]],
        pairs: list[Pair],
        stir: Callable[[], object],
    ) -> None:
        async with aclosing(self.engine.score(run.study, held, pairs)) as blocks:
            async for block in blocks:
                run.settle(block)
                stir()

    async def _blind(self, run: StudyRun, pairs: list[Pair], stir: Callable[[], object]) -> None:
        def spread(pair: Pair) -> tuple[int, int]:
            """Pairs that run side by side should share no site, so neighbours in this order seldom do."""
            a, b = run.members[pair.a].position, run.members[pair.b].position
            return (a + b) % len(run.members), a

        queue = iter(sorted(pairs, key=spread))
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self.blind.slots):
                    group.create_task(self._blind_from(run, queue, stir))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _blind_from(self, run: StudyRun, queue: Iterator[Pair], stir: Callable[[], object]) -> None:
        for pair in queue:
            names = pair.a, pair.b
            if names not in run.pending or not all(name in run.presence.online for name in names):
                continue
            a, b = (read_summary(run.study, run.members[name].summary or b"") for name in names)
            try:
                pair.result = (await self.blind.score(run.study, pair, a, b)).model_dump_json(
                    exclude_none=True
                )
            except SolverError as error:
                pair.reason = str(error)
            except TaskError as error:
                if not run.is_last_try(names, error):
                    await asyncio.sleep(_PAUSE_AFTER_FAILURE)
                    continue
                pair.reason = str(error)
            run.settle([pair])
            stir()
