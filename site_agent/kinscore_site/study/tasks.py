"""What the agent does for each kind of task, and what it says when it cannot."""

import asyncio
import hashlib
import logging
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import TypeVar

from kinscore.errors import InputError, KinscoreError, ProtocolError, RefusedError
from kinscore.privacy.release import FRAME_ROUNDS, Moments
from kinscore.result import Result
from kinscore.study import disclosures
from kinscore.study.steps import pool_round
from kinscore_site.config import UnfitDataError
from kinscore_site.policy.catalogue import Catalogue, Opened, QueryRunningError, Question
from kinscore_site.policy.participation import agreed_terms, confirm, consider
from kinscore_site.site import Site
from kinscore_site.study.exchange import Exchange
from kinscore_site.study.pair import score_pair
from kinscore_site.study.releases import Releases
from kinscore_wire.codec import pack
from kinscore_wire.link.channel import SMALL_MESSAGE, Channel, InterruptionError, Message
from kinscore_wire.v1.site_pb2 import Done, Failure, Header, Task

_log = logging.getLogger(__name__)
_Value = TypeVar("_Value")
_UNFIT = (
    "The site's data or settings did not pass its checks. `kinscore site check` shows its administrator why."
)
"""One sentence for every cause, since a cause that depends on the data would tell of it outside rho."""


class Tasks:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.catalogue = Catalogue(site.folder, site.name)
        # One thread reads data and makes releases, so two tasks never make the same one.
        self._reader = ThreadPoolExecutor(1, "reader")
        self.running = 0
        self._taken: dict[str, dict[tuple[int, str], Moments]] = {}

    def close(self) -> None:
        self.catalogue.closing.set()
        self._reader.shutdown(wait=False, cancel_futures=True)

    def forget(self) -> None:
        """Drop the moments taken for frames that were never pooled. The coordinator sends them again."""
        self._taken.clear()

    async def read(self, work: Callable[[], _Value]) -> _Value:
        """Other tasks take their turns while this one waits for a database."""
        loop, answers = asyncio.get_running_loop(), dict[Question, Opened]()
        while True:
            try:
                return await loop.run_in_executor(self._reader, self.catalogue.without_waiting, work, answers)
            except QueryRunningError as query:
                answers[query.question] = await asyncio.wrap_future(query.answer)

    async def answer(self, channel: Channel) -> bool:
        """Says whether the task was done. If not, messages for it may still be on their way."""
        self.running += 1
        try:
            return await self._answer(channel)
        finally:
            self.running -= 1

    async def _answer(self, channel: Channel) -> bool:
        task, channel.limit = Task(), SMALL_MESSAGE
        try:
            message = await channel.receive()
            task = message.header.task
            last = await self._run(task, message.payload, channel)
        except InterruptionError:
            raise
        except Exception as error:
            last = [Message(Header(failure=self._failure(task, error)))]
        await channel.send(*last)
        return last[-1].body == "done"

    async def _run(self, task: Task, payload: bytes, channel: Channel) -> list[Message]:
        """Returns the task's last messages, which are logged and yet to be sent."""
        site, step = self._site, task.WhichOneof("step")
        steps = {
            "moments": self._moments,
            "pool": self._pool,
            "frame": self._frame,
            "summarise": self._summarise,
            "pair": score_pair,
        }
        if step not in steps:
            return [Message(Header(done=await self._reply(task, payload)))]
        terms = agreed_terms(site, task.study)
        with closing(Exchange(site, terms, task, channel)) as exchange:
            done = await steps[step](Releases(site, self.catalogue, terms), task, exchange)
            return [*exchange.logged(), Message(Header(done=done))]

    async def _reply(self, task: Task, payload: bytes) -> Done:
        """To a task in which no release leaves."""
        site, step = self._site, task.WhichOneof("step")
        if step == "invite":
            state = await self.read(lambda: consider(site, self.catalogue, task.invite))
            return Done(awaits_approval=state == "pending")
        if step == "confirm":
            return await self.read(lambda: confirm(site, self.catalogue, task))
        if step == "deliver":
            return self._keep_result(task, payload)
        raise RefusedError("This agent does not know the task. It may need an upgrade.")

    async def _moments(self, releases: Releases, task: Task, exchange: Exchange) -> Done:
        round_ = task.moments.round
        if round_ >= FRAME_ROUNDS:
            raise RefusedError("The frame has no such round.")
        await exchange.link("moments", str(round_), answering=task.moments.send)
        if task.moments.send:
            content = await self.read(lambda: releases.moments(round_, task.frame_digest))
            exchange.put(disclosures.ROUND, content)
        else:
            moments = releases.read_round(await exchange.receive("noised moments", from_peer=True), round_)
            self._taken.setdefault(task.study, {})[round_, task.peer] = moments
        return Done()

    async def _pool(self, releases: Releases, task: Task, exchange: Exchange) -> Done:
        round_, taken = task.pool.round, self._taken.pop(task.study, {})
        if any((round_, name) not in taken for name in task.pool.sites):
            raise KinscoreError("The moments that this site had taken were lost in a restart.")

        def work() -> str:
            own = releases.read_round(releases.moments(round_, task.frame_digest), round_)
            moments = [own, *(taken[round_, name] for name in dict.fromkeys(task.pool.sites))]
            before = releases.frame_before(round_, task.frame_digest)
            frame = pool_round(releases.layout, before, round_, moments, releases.terms.settings)
            return releases.keep_frame(round_ + 1, pack(frame.to_arrays()))

        return Done(frame_digest=await self.read(work))

    async def _frame(self, releases: Releases, task: Task, exchange: Exchange) -> Done:
        rounds = task.frame.rounds
        await exchange.link("frame", str(rounds), answering=task.frame.send)
        if task.frame.send:
            exchange.put(disclosures.FRAME, releases.frame_content(rounds, task.frame_digest))
        else:
            content = await exchange.receive("frame", from_peer=True)
            if hashlib.sha256(content).hexdigest() != task.frame_digest:
                raise ProtocolError("The frame is not the one that the study uses.")
            releases.keep_frame(rounds, content)
        return Done()

    async def _summarise(self, releases: Releases, task: Task, exchange: Exchange) -> Done:
        site = self._site
        exchange.put(disclosures.SUMMARY, await self.read(lambda: releases.summary(task.frame_digest)))
        snapshot = site.ledger.snapshot(str(site.entry(task.study).snapshot))
        exchange.note(disclosures.DATA_DATE, snapshot.dated.encode())
        return Done(snapshot=snapshot.dated, shows_class_mix=site.config.policy.show_class_mix)

    def _keep_result(self, task: Task, payload: bytes) -> Done:
        site = self._site
        if site.ledger.entry(task.study) is None:
            raise RefusedError("This site has not agreed to the study.")
        try:
            result = Result.model_validate_json(payload)
        except ValueError:
            raise ProtocolError("The result is malformed.") from None
        site.keep_result(task.study, result)
        return Done()

    def _failure(self, task: Task, error: Exception) -> Failure:
        """Only our own wording leaves the site or enters a log: another error's text may quote a cell."""
        where = None
        if isinstance(error, InputError | UnfitDataError):
            reason = _UNFIT
        elif isinstance(error, KinscoreError):
            reason = str(error)
        elif isinstance(error, OSError):
            reason = f"The site cannot use its disk: {error.strerror}."
        else:
            reason = "The agent met an unexpected error. Its log says which, and where."
            where = "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])
        refused = isinstance(error, RefusedError | InputError)
        details = {"study": task.study[:64], "task": task.WhichOneof("step"), "reason": reason}
        _log.warning(
            "task refused" if refused else "task failed", extra=details | ({"where": where} if where else {})
        )
        with suppress(OSError):
            self._site.audit.record(
                "refused" if refused or isinstance(error, ProtocolError) else "failed", **details
            )
        return Failure(reason=reason, refused=refused)
