"""Carry one study from where the store says it is to its end.

Each pass does whatever is possible now: invite, build the frame, collect summaries, score pairs. Every step
can be repeated, so after a crash the next pass simply goes on.
"""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import suppress

from kinscore.errors import SolverError
from kinscore.privacy.release import FRAME_ROUNDS
from kinscore.score.summary import Summary
from kinscore_coordinator.calls.exchange import Exchange, TaskError
from kinscore_coordinator.storage.records import Pair, Participant
from kinscore_coordinator.studies import frame
from kinscore_coordinator.studies.pair import Scorer
from kinscore_coordinator.studies.results import Results, read_summary
from kinscore_coordinator.studies.states import advance, ending
from kinscore_coordinator.studies.study_run import StudyRun, Turns, together
from kinscore_wire.pki.trust import Trust
from kinscore_wire.v1.site_pb2 import Task

_log = logging.getLogger(__name__)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 3.0
_SAVE_SECONDS = 0.5


class Runner:
    def __init__(
        self,
        run: StudyRun,
        scorer: Scorer,
        results: Results,
        trust: Trust,
        turns: Turns,
        approval_seconds: float,
    ) -> None:
        self._run, self._scorer, self._trust, self._turns = run, scorer, trust, turns
        self._study, self._dispatcher, self._results = run.study, run.dispatcher, results
        self._approval_seconds = approval_seconds
        self._started = time.monotonic()
        self._summaries: dict[str, Summary] = {}

    async def run(self) -> None:
        run, pause = self._run, _FIRST_PAUSE
        if self._study.invited_at is None:
            self._study.invited_at = time.time()
            await run.store.save(self._study)
        while True:
            progressed = await self._pass()
            await self._results.deliver(self._study, list(run.members.values()))
            if not run.pending:
                return await self._finish()
            if progressed:
                pause = _FIRST_PAUSE
            else:
                await self._dispatcher.presence.next_arrival(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    async def _pass(self) -> bool:
        run = self._run
        await self._drop_the_overdue()
        unsure = [
            m for m in run.live() if m.state != "accepted" and m.site in self._dispatcher.presence.online
        ]
        await together(run.attempt(self._invite(member)) for member in unsure if run.pending)
        if not run.pending:
            return True
        if self._study.frame_rounds < FRAME_ROUNDS:
            return self._all_are_here() and await self._next_round()
        summarised = await self._collect_summaries()
        return await self._score_pairs() or summarised

    async def _next_round(self) -> bool:
        """The first round is the one that the sites pay for."""
        run, ready = self._run, self._run.ready()
        if self._study.frame_rounds:
            return await frame.pool_round(run)
        async with self._turns.of(ready):
            return await self._confirmed(ready) == run.ready() == ready and await frame.pool_round(run)

    async def _collect_summaries(self) -> bool:
        """A site that took no part in the frame, as in a repeat, pays with its summary."""
        run, ready = self._run, self._run.ready()
        if all(member.rounds for member in self._due(ready)):
            return any(await together(map(self._summarise, self._due(ready))))
        async with self._turns.of(ready):
            able = await self._confirmed(ready)
            await together(frame.supply(run, member) for member in self._due(able))
            framed = [m for m in able if m.summary or m.frame_digest == self._study.frame_digest]
            return any(await together(map(self._summarise, self._due(framed))))

    def _due(self, members: list[Participant]) -> list[Participant]:
        """Those that owe a summary for a pair whose other site can go on too."""
        able = {member.site for member in members if self._run.is_ready(member)}
        needed = {site for sites in self._run.pending if able.issuperset(sites) for site in sites}
        return [member for member in members if member.site in needed and not member.summary]

    async def _confirmed(self, members: list[Participant]) -> list[Participant]:
        """Those that can still do their part. Days may have passed since they agreed."""
        answers = await together(self._run.attempt(self._confirm(member)) for member in members)
        return [member for member, able in zip(members, answers, strict=True) if able]

    async def _confirm(self, member: Participant) -> None:
        study = self._study
        step = Task.Confirm(summarised=bool(member.summary))
        task = Task(study=study.id, frame_digest=study.frame_digest, confirm=step)
        done = await self._dispatcher.ask(member.site, task)
        if member.frame_digest == study.frame_digest != done.frame_digest:
            # It has lost the frame, as in a restore, and a peer will hand it over again.
            member.frame_digest = ""
            await self._run.store.save(member)

    async def _drop_the_overdue(self) -> None:
        run, patience = self._run, self._study.patience
        on_roster = set(self._trust.roster.names("site"))
        for member in run.live():
            if member.site not in on_roster:
                await run.drop(member, "refuse", "Its certificate is revoked.")
            elif self._dispatcher.presence.away_for(member.site, self._started) > patience:
                await run.drop(member, "time out", f"It stayed offline for {round(patience, 3):g} s.")
            elif member.state == "pending" and self._since_invitation() > self._approval_seconds:
                await run.drop(member, "time out", "Nobody at the site approved the study in time.")

    def _since_invitation(self) -> float:
        """By the calendar, so that a restart does not begin the wait again."""
        return time.time() - (self._study.invited_at or 0)

    def _all_are_here(self) -> bool:
        """The frame waits for every site, but not past the study's patience for an approval."""
        run = self._run
        impatient = self._since_invitation() > self._study.patience
        ready = {member.site for member in run.ready()}
        return any(map(ready.issuperset, run.pending)) and all(
            member.site in ready or (impatient and member.state == "pending") for member in run.live()
        )

    async def _invite(self, member: Participant) -> None:
        terms, on_roster = self._study.read_terms(), self._trust.roster.names("site")
        terms.sites.extend(
            m.site for m in self._run.members.values() if m.state != "withdrawn" and m.site in on_roster
        )
        done = await self._dispatcher.ask(member.site, Task(study=self._study.id, invite=terms))
        before = member.state
        if advance(member, "await approval" if done.awaits_approval else "accept").state != before:
            await self._run.store.save(member)

    async def _summarise(self, member: Participant) -> bool:
        study = self._study

        async def script(exchange: Exchange) -> None:
            content = await exchange.receive(member.site, "summary")
            with exchange.blame(member.site):
                read_summary(study, content)
            done = await exchange.done(member.site)
            member.summary, member.shows_class_mix = content, done.shows_class_mix
            member.snapshot = "".join(letter for letter in done.snapshot[:10] if letter in "0123456789-")
            await self._run.store.save(member)

        task = Task(study=study.id, frame_digest=study.frame_digest, summarise=Task.Summarise())
        return await frame.supply(self._run, member) and await self._run.attempt(
            self._dispatcher.run({member.site: task}, script)
        )

    def _runnable_pairs(self) -> Iterator[Pair]:
        """Pairs that run side by side should share no site, so neighbours in this order seldom do."""
        run = self._run

        def spread(pair: Pair) -> tuple[int, int]:
            a, b = run.members[pair.a].position, run.members[pair.b].position
            return (a + b) % len(run.members), a

        for pair in sorted(run.pending.values(), key=spread):
            if all(run.is_ready(m) and m.summary for m in (run.members[pair.a], run.members[pair.b])):
                yield pair

    async def _score_pairs(self) -> bool:
        """Results are stored a few at a time. A pair that a crash takes first is simply scored again."""
        queue, ended = self._runnable_pairs(), asyncio.Event()
        unsaved: list[Pair] = []

        async def score() -> bool:
            scored = await together(self._score_from(queue, unsaved) for _ in range(self._scorer.slots))
            ended.set()
            return any(scored)

        async def save() -> bool:
            while unsaved or not ended.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(_SAVE_SECONDS):
                        await ended.wait()
                pairs, unsaved[:] = unsaved[:], []
                if pairs:
                    await self._run.settle(pairs)
            return False

        return any(await together([score(), save()]))

    async def _score_from(self, queue: Iterator[Pair], unsaved: list[Pair]) -> bool:
        scored = False
        for pair in queue:
            try:
                result, columns = await self._scorer.score(
                    self._study, pair, self._summary(pair.a), self._summary(pair.b)
                )
            except TaskError as error:
                if self._run.is_last_try((pair.a, pair.b), error):
                    await self._run.settle([pair], str(error))
            except (SolverError, TimeoutError) as error:
                await self._run.settle([pair], str(error) or "The solve passed the coordinator's deadline.")
            else:
                pair.result, pair.sealed_columns = result.model_dump_json(exclude_none=True), columns or None
                unsaved.append(pair)
                scored = True
        return scored

    def _summary(self, site: str) -> Summary:
        if site not in self._summaries:
            self._summaries[site] = read_summary(self._study, self._run.members[site].summary or b"")
        return self._summaries[site]

    async def _finish(self) -> None:
        store, study = self._run.store, self._study
        counts = await store.pair_counts(study.id)
        missing = await store.find(Pair, study=study.id, state="missing")
        out = [f"{m.site}: {m.reason}" for m in self._run.members.values() if m.is_out]
        reasons = list(dict.fromkeys([*out, *(pair.reason for pair in missing)])) if missing else []
        reason = " ".join(reasons[:3]) + (f" And {len(reasons) - 3} more." if len(reasons) > 3 else "")
        advance(study, ending(counts["done"], len(missing)), reason)
        self._dispatcher.audit.record("study ended", study=study.id, state=study.state, pairs=counts["done"])
        await store.save(study)
        _log.info("study ended", extra={"study": study.id, "state": study.state})
