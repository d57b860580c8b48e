"""Where a masked pair's arithmetic runs: on this machine's threads, or on a Dask cluster."""

import asyncio
import logging
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, cast
from weakref import WeakSet

from kinscore.errors import KinscoreError, SolverError
from kinscore_coordinator.config import CoordinatorConfig
from kinscore_coordinator.workers import cluster

_log = logging.getLogger(__name__)
_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")
_FIRST_CONTACT_SECONDS, _OUTAGE_SECONDS, _CLOSING_SECONDS = 15.0, 120.0, 5.0
_TRIES = 3
_LEAST_THREADS = 2
"""Workers may join after a study has begun."""
_WAY_OUT = "The logs of the coordinator and the cluster say more. Then run `kinscore study resume`."


class Held:
    """An argument of many tasks. It travels to a cluster once, and stays until `Workers.forget`."""


class Workers(Executor):
    async def room(self, in_memory: int) -> int:
        """How many tasks to keep under way, where `in_memory` of them fit on one machine."""
        raise NotImplementedError

    def forget(self, held: Iterable[Held]) -> None:
        pass


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Threads(ThreadPoolExecutor, Workers):
    """Threads are enough on one machine: the solver's kernels release the interpreter's lock."""

    def __init__(self) -> None:
        self._cores = cores()
        super().__init__(self._cores, "solver")

    async def room(self, in_memory: int) -> int:
        return min(self._cores, in_memory)


@contextmanager
def solvers(folder: Path, config: CoordinatorConfig) -> Iterator[Workers]:
    pool = _Threads() if config.cluster is None else _Cluster(folder, config.cluster)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@cache
def _release() -> str:
    return version("kinscore")


@dataclass(repr=False)
class _Job(Generic[_Value]):
    """Without a repr, because Dask logs that of a task that fails, and a partial's would show cosines."""

    work: Callable[..., _Value]
    release: str

    def __call__(self, *held: Held) -> _Value:
        if self.release != _release():
            raise SolverError(
                f"A worker runs kinscore {_release()}, and the coordinator {self.release}. "
                "Install one version on both, and run `kinscore study resume`."
            )
        return self.work(*held)


@dataclass(repr=False)
class _Parcel:
    """Held as a task and not as scattered data, so that the scheduler can replace a worker that dies."""

    held: Held

    def __call__(self) -> Held:
        return self.held


class _Cluster(Workers):
    """Dask's own executor cancels its futures when the scheduler restarts, and soon stops for good."""

    def __init__(self, folder: Path, scheduler: str) -> None:
        cluster.check_scheduler(scheduler)
        self._scheduler, self._security = scheduler, cluster.security(folder)
        self._client: Any = None
        self._sent: dict[Held, Any] = {}
        self._connecting = asyncio.Lock()
        self._futures: WeakSet[Future[Any]] = WeakSet()
        # A loop of its own, so that encrypting a large product does not hold up the sites' streams.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="cluster", daemon=True)
        self._thread.start()
        try:
            asyncio.run_coroutine_threadsafe(self._connected(_FIRST_CONTACT_SECONDS), self._loop).result()
        except BaseException:
            self.shutdown()
            raise

    def submit(
        self, fn: Callable[_Arguments, _Value], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> Future[_Value]:
        """Arguments that are `Held` come last."""
        held = [argument for argument in args if isinstance(argument, Held)]
        job = _Job(partial(cast(Any, fn), *args[: len(args) - len(held)], **kwargs), _release())
        future = asyncio.run_coroutine_threadsafe(self._run(job, held), self._loop)
        self._futures.add(future)
        return future

    async def room(self, in_memory: int) -> int:
        """Twice the workers' threads, so that none waits. Each worker's `--threads` bounds its memory."""
        threads = asyncio.run_coroutine_threadsafe(self._threads(), self._loop)
        return 2 * max(await asyncio.wrap_future(threads), _LEAST_THREADS)

    def forget(self, held: Iterable[Held]) -> None:
        def release(held: list[Held]) -> None:
            for each in self._sent.keys() & held:
                self._sent.pop(each).release()

        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(release, list(held))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Always cancels what runs: an unfinished pair is scored again at the next start."""
        for future in list(self._futures):
            future.cancel()
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _threads(self) -> int:
        """0 where the scheduler is away. `_run` then waits for it, and says what is wrong."""
        with suppress(KinscoreError, OSError):
            return int(sum((await (await self._connected(0)).nthreads()).values()))
        return 0

    async def _run(self, job: _Job[_Value], held: list[Held]) -> _Value:
        """A SolverError's text reaches the pair's sites, so it names no machine."""
        from distributed.scheduler import KilledWorker, NoWorkerError

        for _ in range(_TRIES):
            try:
                client = await self._connected(_OUTAGE_SECONDS)
            except KinscoreError as error:
                _log.error("cluster unreachable", extra={"cause": str(error)})
                raise SolverError(f"The cluster's scheduler cannot be reached. {_WAY_OUT}") from None
            for each in held:
                if each not in self._sent:
                    self._sent[each] = client.submit(_Parcel(each), key=f"site-{uuid.uuid4().hex}")
            future = client.submit(job, *map(self._sent.get, held), key=f"solve-{uuid.uuid4().hex}")
            try:
                value: _Value = await future
            except KilledWorker:
                raise SolverError(
                    f"Several workers died in this solve, perhaps for want of memory. {_WAY_OUT}"
                ) from None
            except NoWorkerError:
                raise SolverError(f"The cluster has no worker. {_WAY_OUT}") from None
            except (CancelledError, OSError):
                _log.warning("scheduler lost", extra={"scheduler": self._scheduler})
            else:
                return value
            finally:
                future.release()
        raise SolverError(f"The cluster's scheduler was lost {_TRIES} times in this solve. {_WAY_OUT}")

    async def _connected(self, seconds: float) -> Any:
        from distributed import Client

        # From before the lock, so that solves which queue here do not each wait in turn.
        deadline = self._loop.time() + seconds
        async with self._connecting:
            if self._client is None or self._client.status != "running":
                await self._disconnect()
                await cluster.reach(self._scheduler, self._security, deadline - self._loop.time())
                try:
                    self._client = await Client(
                        self._scheduler, security=self._security, asynchronous=True, set_as_default=False
                    )
                except (OSError, ImportError) as error:
                    raise KinscoreError(f"Cannot use the scheduler at {self._scheduler}: {error}") from None
            return self._client

    async def _disconnect(self) -> None:
        client, self._client = self._client, None
        self._sent.clear()
        if client is not None:
            with suppress(OSError):
                async with asyncio.timeout(_CLOSING_SECONDS):
                    await client.close()

    async def _close(self) -> None:
        await self._disconnect()
        if rest := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in rest:
                task.cancel()
            await asyncio.wait(rest, timeout=_CLOSING_SECONDS)
