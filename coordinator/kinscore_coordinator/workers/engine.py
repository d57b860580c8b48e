"""Score masked pairs from their sites' products. No site takes part, and no message is sent."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from typing import TypeAlias

from kinscore.errors import SolverError
from kinscore.result import PairResult
from kinscore.rows import Layout
from kinscore.score.pair import assess, pair_costs
from kinscore.score.summary import Summary
from kinscore.settings import Settings
from kinscore.smpc.reference import Product
from kinscore.study.steps import read_summary
from kinscore.transport.solve import solve
from kinscore_coordinator.metrics import Metrics
from kinscore_coordinator.storage.records import Pair, Study
from kinscore_coordinator.workers.executor import Held, Workers
from kinscore_wire.codec import unpack

_BLOCK_CELLS = 64_000_000
"""The entries of the cosine matrices of one task: about a second's work, and far more than a task costs."""
_MOST_BLOCK_PAIRS = 64
_LARGE_CELLS = 4_000_000
_CELLS_IN_MEMORY = 100_000_000
"""The matrices that this machine's threads hold at once, of a study: one of the largest size."""
_Outcome: TypeAlias = tuple[PairResult | str, float]
"""A pair's result or why it has none, and the seconds that it took."""


class _Site(Held):
    """All that a worker is told of a site, which is not its name. It is decoded where it is used."""

    def __init__(self, summary: bytes, product: bytes, layout: Layout, settings: Settings) -> None:
        self._summary, self._product, self.layout, self.settings = summary, product, layout, settings

    @cached_property
    def summary(self) -> Summary:
        return read_summary(unpack(self._summary), self.layout, self.settings)

    @property
    def product(self) -> Product:
        return Product.from_arrays(unpack(self._product))


def _score_block(pairs: Sequence[tuple[int, int]], *sites: _Site) -> list[_Outcome]:
    products, layout, settings = [site.product for site in sites], sites[0].layout, sites[0].settings
    outcomes: list[_Outcome] = []
    for i, j in pairs:
        started, a, b = time.monotonic(), sites[i].summary, sites[j].summary
        try:
            transports = solve(
                products[i].cosines(products[j]),
                products[i].classes,
                products[j].classes,
                pair_costs(a, b, layout, settings),
                regularisation=settings.regularisation,
                solver=settings.solver,
            )
            outcomes.append((assess("", "", a, b, transports, layout, settings), time.monotonic() - started))
        except SolverError as error:
            outcomes.append((str(error), time.monotonic() - started))
    return outcomes


def _blocks(pairs: Sequence[Pair], size: int) -> list[list[Pair]]:
    """Squares of the table of pairs, so that a block of many pairs needs few sites."""
    place = {site: i for i, site in enumerate(dict.fromkeys(s for pair in pairs for s in (pair.a, pair.b)))}
    side, squares = max(1, int(size**0.5)), defaultdict(list)
    for pair in pairs:
        squares[place[pair.a] // side, place[pair.b] // side].append(pair)
    return list(squares.values())


class Engine:
    """Shared by all studies."""

    def __init__(self, workers: Workers, metrics: Metrics, deadline: float) -> None:
        self._workers, self._metrics, self._deadline = workers, metrics, deadline
        self._turn = asyncio.Lock()

    async def score(
        self, study: Study, sites: Mapping[str, tuple[bytes, bytes]], pairs: Sequence[Pair]
    ) -> AsyncGenerator[list[Pair]]:
        """The pairs, a block at a time, each with its `result` or its `reason` set.

        `sites` holds each site's summary and product, packed. Close the generator if you leave it early:
        the workers then forget the products.
        """
        layout, settings = study.layout, study.settings
        held = {name: _Site(*stored, layout, settings) for name, stored in sites.items()}
        running: set[asyncio.Task[list[Pair]]] = set()
        cells = settings.rows**2
        # Studies of large samples take turns, so that memory is bounded however many of them run.
        async with self._turn if cells > _LARGE_CELLS else nullcontext():
            try:
                at_once = await self._workers.room(max(1, _CELLS_IN_MEMORY // cells))
                size = min(_BLOCK_CELLS // cells, _MOST_BLOCK_PAIRS, len(pairs) // (2 * at_once))
                waiting = _blocks(pairs, size)[::-1]
                while waiting or running:
                    while waiting and len(running) < at_once:
                        running.add(asyncio.create_task(self._score(waiting.pop(), held)))
                    done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                    yield [pair for task in done for pair in task.result()]
            finally:
                for task in running:
                    task.cancel()
                self._workers.forget(held.values())

    async def _score(self, block: list[Pair], held: Mapping[str, _Site]) -> list[Pair]:
        names = list(dict.fromkeys(site for pair in block for site in (pair.a, pair.b)))
        work = partial(_score_block, [(names.index(pair.a), names.index(pair.b)) for pair in block])
        try:
            async with asyncio.timeout(self._deadline):
                outcomes = await asyncio.wrap_future(self._workers.submit(work, *map(held.get, names)))
        except (SolverError, TimeoutError) as error:
            outcomes = [(str(error) or "The solve passed the coordinator's deadline.", 0.0)] * len(block)
        for pair, (outcome, seconds) in zip(block, outcomes, strict=True):
            if isinstance(outcome, str):
                pair.reason = outcome
            else:
                pair.result = outcome.replace(a=pair.a, b=pair.b).model_dump_json(exclude_none=True)
                self._metrics.pair_seconds.observe(seconds)
        return block
