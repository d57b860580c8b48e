"""All studies. To change one, its runner is stopped, the store changed, and a new runner started."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from kinscore.errors import InputError, KinscoreError, RefusedError
from kinscore_coordinator import submission
from kinscore_coordinator.config import CoordinatorConfig
from kinscore_coordinator.pair import Scorer
from kinscore_coordinator.records import Pair, Participant, Study
from kinscore_coordinator.results import deliver
from kinscore_coordinator.runner import Runner
from kinscore_coordinator.store import Store, StoreError
from kinscore_coordinator.study_run import StudyRun
from kinscore_wire.certificates import Holder
from kinscore_wire.codec import settings_from_wire
from kinscore_wire.trust import Trust
from kinscore_wire.v1.operator_pb2 import ResumeRequest, SubmitRequest

_log = logging.getLogger(__name__)
MOST_RUNNING = 200
_PAUSES_AFTER_TROUBLE = (0.25, 0.5, 1, 2, 4, 8, 15)
_PAUSES_BETWEEN_DELIVERIES = (1, 4, 15, 60, 600, *[3600] * 24)
"""For a site that is online. One that is not gets its results when it next connects."""


class Scheduler:
    def __init__(self, store: Store, scorer: Scorer, trust: Trust, config: CoordinatorConfig) -> None:
        self._store, self._scorer, self._trust, self._config = store, scorer, trust, config
        self._dispatcher, self._audit = scorer.dispatcher, scorer.dispatcher.audit
        self._runners: dict[str, asyncio.Task[None]] = {}
        self._unsaved_failures: dict[str, str] = {}
        self._lock = asyncio.Lock()
        self._dispatcher.metrics.studies_running.set_function(lambda: len(self._runners))

    async def start(self) -> None:
        for study in await self._store.find(Study, state="running"):
            self._launch(study.id)

    async def stop(self) -> None:
        await asyncio.gather(*map(self._halt, list(self._runners)))

    async def studies(self, **equal: object) -> list[Study]:
        """A study that failed for want of a disk could not say so in the store."""
        failures = self._unsaved_failures
        return [
            replace(study, state="failed", reason=failures[study.id]) if study.id in failures else study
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
                f"Only {study.operator}, who submitted {study.id}, may read, resume or repeat it."
            )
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
                    await self.own_study(request.repeat, operator),
                    await self._store.find(Participant, study=request.repeat),
                )
            study, members, pairs = await asyncio.to_thread(
                submission.new_study,
                request,
                operator,
                self._trust.roster,
                self._config.patience_seconds,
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
            if (await self.study(study_id)).state == "running":
                self._audit.record("study cancelled", study=study_id, operator=operator.name)
                await self._halt(study_id)
                try:
                    study = await self.study(study_id)
                    if study.state == "running":
                        study.state, study.reason = "cancelled", f"{operator.name} cancelled it."
                        pending = await self._store.find(Pair, study=study_id, state="pending")
                        lost = [replace(pair, state="missing", reason=study.reason) for pair in pending]
                        await self._store.save(study, *lost)
                finally:
                    self._launch(study_id)
            return await self.study(study_id)

    async def resume(self, request: ResumeRequest, operator: Holder) -> Study:
        """Invite everyone again, with any new sites, and reopen the pairs that have no result."""
        async with self._lock:
            study_id = (await self.own_study(request.study, operator)).id
            if study_id not in self._runners:
                self._check_room()
            await self._halt(study_id)
            try:
                return await self._reopen(await self.study(study_id), request, operator)
            finally:
                self._launch(study_id)

    async def withdraw(self, site: str) -> int:
        """Delete what the store holds of a site, and return how many studies that touched."""
        async with self._lock:
            touched = [
                member
                for member in await self._store.find(Participant, site=site)
                if member.state != "withdrawn"
            ]
            for member in touched:
                await self._halt(member.study)
                try:
                    reason = "It withdrew from the federation."
                    pairs = [
                        Pair(pair.study, pair.a, pair.b, "missing", f"{site}: {reason}")
                        for pair in await self._store.find(Pair, study=member.study)
                        if site in (pair.a, pair.b)
                    ]
                    study = await self.study(member.study)
                    if study.state == "done":
                        study.state, study.reason = "partial", f"{site}: {reason}"
                    await self._store.save(
                        study, Participant(study.id, site, member.position, "withdrawn", reason), *pairs
                    )
                finally:
                    self._launch(member.study)
            self._audit.record("site withdrawn", site=site, studies=len(touched))
            return len(touched)

    async def welcome(self, site: str) -> None:
        """Bring a site the results that it missed while it was away."""
        with suppress(StoreError):
            for member in await self._store.find(Participant, site=site, delivered=False):
                async with self._lock:
                    self._launch(member.study)

    async def _reopen(self, study: Study, request: ResumeRequest, operator: Holder) -> Study:
        old = {member.site: member for member in await self._store.find(Participant, study=study.id)}
        named = list(dict.fromkeys(request.sites))
        submission.check_sites(named, self._trust.roster)
        joining = [name for name in named if name not in old]
        submission.check_size(len(old) + len(joining))
        if request.effort:
            terms = study.read_terms()
            terms.settings.effort = request.effort
            settings_from_wire(terms.settings)
            study = replace(study, terms=terms.SerializeToString())
        back = [
            replace(member, state="invited", reason="")
            for member in old.values()
            if member.state != "withdrawn" or member.site in named
        ]
        new = [Participant(study.id, name, position) for position, name in enumerate(joining, len(old))]
        invited = [member.site for member in (*back, *new)]
        known = {(pair.a, pair.b): pair.state for pair in await self._store.find(Pair, study=study.id)}
        pairs = submission.pairs_of(study, invited)
        reopened = [pair for pair in pairs if known.get((pair.a, pair.b)) == "missing"]
        added = [pair for pair in pairs if (pair.a, pair.b) not in known]
        study.state, study.reason = "running", ""
        self._audit.record("study resumed", study=study.id, operator=operator.name, sites=invited)
        await self._store.save(study, *back, *reopened, new=[*new, *added])
        self._unsaved_failures.pop(study.id, None)
        return study

    def _check_room(self) -> None:
        if len(self._runners) >= MOST_RUNNING:
            raise RefusedError(f"The limit is {MOST_RUNNING} running studies. Wait for one, or cancel it.")

    def _launch(self, study_id: str) -> None:
        if study_id not in self._runners and study_id not in self._unsaved_failures:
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

    async def _run(self, study_id: str) -> None:
        study, members = await self.study(study_id), await self._store.find(Participant, study=study_id)
        if study.state == "running":
            pending = await self._store.find(Pair, study=study_id, state="pending")
            run = StudyRun(self._store, self._dispatcher, study, members, pending)
            await Runner(run, self._scorer, self._trust, self._config.approval_days * 86_400).run()
        for pause in _PAUSES_BETWEEN_DELIVERIES:
            if await deliver(self._store, self._dispatcher, study, members):
                return
            await self._dispatcher.presence.next_arrival(pause)

    async def _fail(self, study_id: str, reason: str) -> None:
        try:
            for study in await self._store.find(Study, id=study_id, state="running"):
                await self._store.save(replace(study, state="failed", reason=reason))
        except StoreError:
            self._unsaved_failures[study_id] = reason


def describe(error: Exception) -> str:
    if isinstance(error, KinscoreError):
        return str(error)
    if isinstance(error, OSError):
        return f"The coordinator cannot use its disk: {error.strerror}."
    return f"The coordinator met an unexpected {type(error).__name__}. Its log says where."
