"""All studies. To change one, its runner is stopped, the store changed, and a new runner started."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress

from kinscore.errors import InputError, KinscoreError, RefusedError
from kinscore_coordinator.calls.exchange import Dispatcher
from kinscore_coordinator.config import CoordinatorConfig
from kinscore_coordinator.joining.mailbox import Mailbox
from kinscore_coordinator.storage.records import Participant, Study, Withdrawal
from kinscore_coordinator.storage.store import StoreError
from kinscore_coordinator.studies import amendments, submission
from kinscore_coordinator.studies.results import Results
from kinscore_coordinator.studies.runner import Runner
from kinscore_coordinator.studies.scoring import Scoring
from kinscore_coordinator.studies.states import advance
from kinscore_coordinator.studies.study_run import StudyRun
from kinscore_wire.pki.certificates import Holder
from kinscore_wire.pki.roster import Roster
from kinscore_wire.v1.letters_pb2 import Letter
from kinscore_wire.v1.operator_pb2 import ResumeRequest, SubmitRequest
from kinscore_wire.v1.site_pb2 import Standing

_log = logging.getLogger(__name__)
MOST_RUNNING = 200
_PAUSES_AFTER_TROUBLE = (0.25, 0.5, 1, 2, 4, 8, 15)
_SETTLING_SECONDS = 60.0
"""How long a carrier waits for the sites that are online, which saves a site by folder a trip."""
_LONGEST_SLEEP = 600.0
"""Between looks for studies to delete, in case the clock is set or the machine was suspended."""


class Scheduler:
    def __init__(
        self, dispatcher: Dispatcher, scoring: Scoring, mailbox: Mailbox, config: CoordinatorConfig
    ) -> None:
        self._dispatcher, self._scoring, self._mailbox, self._config = dispatcher, scoring, mailbox, config
        self._store, self._audit, self._trust = dispatcher.store, dispatcher.audit, mailbox.me.trust
        self.results = Results(self._store)
        self._runners: dict[str, asyncio.Task[None]] = {}
        self._at_work: dict[str, Runner] = {}
        self._unsaved_failures: dict[str, str] = {}
        self._lock, self._a_study_ended = asyncio.Lock(), asyncio.Event()
        self._deleter: asyncio.Task[None] | None = None
        self._dispatcher.metrics.studies_running.set_function(lambda: len(self._runners))

    async def start(self) -> None:
        running = {study.id for study in await self._store.find(Study, state="running")}
        # A crash may have left letters or a key of a study that has ended.
        self._dispatcher.keys.keep_only(running)
        for study_id in sorted(running | await self._store.with_letters()):
            self._launch(study_id)
        self._deleter = asyncio.create_task(self._delete_when_due())

    async def stop(self) -> None:
        if self._deleter:
            self._deleter.cancel()
            await asyncio.wait([self._deleter])
        await asyncio.gather(*map(self._halt, list(self._runners)))

    async def studies(self, **equal: object) -> list[Study]:
        """A study that failed for want of a disk could not say so in the store."""
        failures = self._unsaved_failures
        return [
            advance(study, "fail", failures[study.id])
            if study.id in failures and study.state == "running"
            else study
            for study in await self._store.find(Study, **equal)
        ]

    async def study(self, study_id: str) -> Study:
        for study in await self.studies(id=study_id) if study_id.isprintable() else ():
            return study
        raise InputError(f"There is no study {study_id[:64]!r}. `kinscore study list` shows them.")

    async def own_study(self, study_id: str, operator: Holder) -> Study:
        """The sites agreed to a study for its submitter, and may not have approved any other operator."""
        study = await self.study(study_id)
        if study.operator != operator.name:
            raise RefusedError(
                f"Only {study.operator}, who submitted {study.id}, may read, cancel, resume or repeat it."
            )
        return study

    async def kept_study(self, study_id: str, operator: Holder) -> Study:
        study = await self.own_study(study_id, operator)
        if study.state == "deleted":
            raise InputError(f"The study {study.id} is gone. {study.reason} Submit a new one.")
        return study

    async def run_out(self, study_id: str, seconds: float) -> None:
        """Wait until no more is done for the study, or for so long."""
        if runner := self._runners.get(study_id):
            await asyncio.wait([runner], timeout=seconds)

    async def submit(self, request: SubmitRequest, operator: Holder) -> Study:
        if not (0 < len(request.request_id) <= 255 and request.request_id.isprintable()):
            raise InputError("A request id has 1 to 255 printable characters.")
        async with self._lock:
            for study in await self.studies(operator=operator.name, request_id=request.request_id):
                if study.request_digest != submission.request_digest(request):
                    raise InputError(f"That request id already made the study {study.id}, on other terms.")
                return study
            self._check_room()
            repeated = None
            if request.repeat:
                repeated = (
                    await self.kept_study(request.repeat, operator),
                    await self._store.find(Participant, study=request.repeat),
                )
            study, members, pairs = await asyncio.to_thread(
                submission.new_study,
                request,
                operator,
                await self._invitable([*request.sites, request.focus]),
                repeated,
            )
            self._audit.record(
                "study submitted",
                study=study.id,
                operator=operator.name,
                sites=[member.site for member in members],
                settings=study.settings.model_dump_json(),
            )
            await self._store.save(new=[study, *members, *pairs])
            self._launch(study.id)
            return study

    async def cancel(self, study_id: str, operator: Holder) -> Study:
        async with self._lock:
            if (await self.own_study(study_id, operator)).state == "running":
                self._audit.record("study cancelled", study=study_id, operator=operator.name)
                async with self._halted(study_id) as study:
                    if study.state == "running":
                        await amendments.cancel(self._store, study, f"{operator.name} cancelled it.")
            return await self.study(study_id)

    async def resume(self, request: ResumeRequest, operator: Holder) -> Study:
        async with self._lock:
            study_id, named = (await self.kept_study(request.study, operator)).id, request.sites
            submission.check_sites(named, await self._invitable(named))
            if study_id not in self._runners:
                self._check_room()
            async with self._halted(study_id) as study:
                await amendments.reopen(
                    self._store, self._audit, study, operator, list(dict.fromkeys(named)), request.effort
                )
                self._unsaved_failures.pop(study_id, None)
                return study

    async def withdraw(self, site: str) -> int:
        """Delete what the store holds of a site, and return how many studies that touched."""
        async with self._lock:
            await self._store.save(gone=[Withdrawal(site)], new=[Withdrawal(site)])
            touched = [
                member
                for member in await self._store.find(Participant, site=site)
                if member.state != "withdrawn"
            ]
            for member in touched:
                async with self._halted(member.study) as study:
                    await amendments.withdraw(self._store, study, site)
                    # What is gone from the store must not stay in memory.
                    self.results.forget()
            self._audit.record("site withdrawn", site=site, studies=len(touched))
            return len(touched)

    async def decline(self, site: str, studies: Iterable[str]) -> None:
        """Stop the site's pairs that are not scored yet, and discard its products."""
        async with self._lock:
            for study_id in set(await self._store.open_to(site, running=True)).intersection(studies):
                async with self._halted(study_id) as study:
                    await (await self._runner(study)).take_decline(site)

    async def rejoin(self, site: str) -> None:
        async with self._lock:
            self._audit.record("site rejoined", site=site)
            await self._store.save(gone=[Withdrawal(site)])

    async def withdrawn(self) -> set[str]:
        return {withdrawal.site for withdrawal in await self._store.find(Withdrawal)}

    async def standing(self, site: Holder) -> Standing:
        former = (each.key for each in self._trust.roster.former_keys(site.name))
        mark = await self._store.mark(site.fingerprint, *former)
        return Standing(mark=mark, withdrawn=site.name in await self.withdrawn())

    async def welcome(self, site: str) -> None:
        """Bring a site what it missed while it was away."""
        await self._dispatcher.announce_open_studies(site)
        for member in await self._store.find(Participant, site=site, delivered=False):
            async with self._lock:
                self._launch(member.study)

    async def take_carried(self, study_id: str, replies: Sequence[Letter]) -> list[str]:
        """As `Runner.take_carried`."""
        async with self._lock:
            if not (study_id.isprintable() and await self.studies(id=study_id)):
                return ["late"] * len(replies)
            async with self._halted(study_id) as study:
                return await (await self._runner(study)).take_carried(replies)

    async def settle(self, sites: Iterable[str]) -> None:
        """Wait until the studies of these sites have done all that they can without them, or for a minute."""
        studies = {study for site in sites for study in await self._store.open_to(site)}
        with suppress(TimeoutError):
            async with asyncio.timeout(_SETTLING_SECONDS):
                while not all(map(self._is_settled, studies)):
                    await asyncio.sleep(0.02)

    async def letters_for(self, site: Holder, room: int) -> list[Letter]:
        letters: list[Letter] = []
        for study_id in await self._store.open_to(site.name):
            async with self._lock:
                left = room - sum(letter.ByteSize() for letter in letters)
                if runner := self._at_work.get(study_id):
                    letters += await runner.letters_for(site, left)
                else:
                    async with self._halted(study_id) as study:
                        letters += await (await self._runner(study)).letters_for(site, left)
        return letters

    def _is_settled(self, study_id: str) -> bool:
        runner = self._at_work.get(study_id)
        return runner.is_settled if runner else study_id not in self._runners

    async def _invitable(self, named: Iterable[str]) -> Roster:
        """The roster without the sites that have withdrawn, none of which may be named."""
        roster, withdrawn = self._trust.roster, await self.withdrawn()
        for site in withdrawn.intersection(named):
            raise InputError(f"{site} has withdrawn. It can be invited again after `kinscore site rejoin`.")
        members = tuple(member for member in roster.members if member.name not in withdrawn)
        return roster.model_copy(update={"members": members})

    async def _delete_when_due(self) -> None:
        while True:
            self._a_study_ended.clear()
            try:
                pause = await self._delete_the_overdue()
            except (StoreError, OSError) as error:
                _log.warning("deletion held up", extra={"cause": describe(error)})
                pause = _PAUSES_AFTER_TROUBLE[-1]
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._a_study_ended.wait()

    async def _delete_the_overdue(self) -> float:
        """Returns the seconds until it should look again."""
        deadlines = await self._store.deletions_due()
        for study_id, deadline in deadlines.items():
            if deadline <= time.time():
                async with self._lock, self._halted(study_id) as study:
                    self._audit.record("study deleted", study=study_id, keep_days=study.keep_days)
                    await amendments.delete(self._store, study)
                    self.results.forget()
        return min([_LONGEST_SLEEP, *(deadline - time.time() for deadline in deadlines.values())])

    @asynccontextmanager
    async def _halted(self, study_id: str) -> AsyncIterator[Study]:
        await self._halt(study_id)
        try:
            yield await self.study(study_id)
        finally:
            self._launch(study_id)

    def _check_room(self) -> None:
        if len(self._runners) >= MOST_RUNNING:
            raise RefusedError(f"The limit is {MOST_RUNNING} running studies. Wait for one, or cancel it.")

    def _launch(self, study_id: str) -> None:
        if study_id not in self._runners:
            self._runners[study_id] = asyncio.create_task(self._supervise(study_id))

    async def _halt(self, study_id: str) -> None:
        if task := self._runners.pop(study_id, None):
            task.cancel()
            await asyncio.wait([task])

    async def _supervise(self, study_id: str) -> None:
        """Ride out a full disk or a lost database for half a minute, then fail with the cause."""
        try:
            pauses, last_trouble = iter(_PAUSES_AFTER_TROUBLE), asyncio.get_running_loop().time()
            while True:
                try:
                    return await self._run(study_id)
                except (StoreError, OSError) as error:
                    reason = describe(error)
                    _log.warning("study held up", extra={"study": study_id, "cause": reason})
                except Exception as error:
                    _log.exception("study failed", extra={"study": study_id})
                    return await self._fail(study_id, describe(error))
                now = asyncio.get_running_loop().time()
                if now - last_trouble > 4 * _PAUSES_AFTER_TROUBLE[-1]:
                    pauses = iter(_PAUSES_AFTER_TROUBLE)
                last_trouble = now
                if (pause := next(pauses, None)) is None:
                    return await self._fail(study_id, reason)
                await asyncio.sleep(pause)
        finally:
            if self._runners.get(study_id) is asyncio.current_task():
                del self._runners[study_id]

    async def _runner(self, study: Study) -> Runner:
        if study.state == "running" and (reason := amendments.outdated(study)):
            await self._store.save(advance(study, "fail", reason))
        run = await StudyRun.load(self._dispatcher, self._config, study)
        return Runner(run, self._scoring, self.results, self._mailbox, self._a_study_ended)

    async def _run(self, study_id: str) -> None:
        runner = self._at_work[study_id] = await self._runner(await self.study(study_id))
        try:
            await runner.run()
        finally:
            del self._at_work[study_id]

    async def _fail(self, study_id: str, reason: str) -> None:
        try:
            for study in await self._store.find(Study, id=study_id, state="running"):
                await self._store.save(advance(study, "fail", reason))
                # This pass only erases what the study held.
                await self._run(study_id)
        except (StoreError, OSError):
            self._unsaved_failures[study_id] = reason


def describe(error: Exception) -> str:
    if isinstance(error, KinscoreError):
        return str(error)
    if isinstance(error, OSError):
        return f"The coordinator cannot use its disk: {error.strerror}."
    return f"The coordinator met an unexpected {type(error).__name__}. Its log says where."
