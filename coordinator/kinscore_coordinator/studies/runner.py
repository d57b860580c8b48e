"""Carry one study from where the store says it is to its end.

Each pass takes the replies that have come, saves, works out what is due, and asks the sites that are online.
What is due of the others waits until they connect, or until a folder is carried to them.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from kinscore.errors import ProtocolError, RefusedError
from kinscore_coordinator.calls.exchange import TaskError
from kinscore_coordinator.joining.mailbox import Mailbox
from kinscore_coordinator.storage.records import Pair
from kinscore_coordinator.studies import due as dues
from kinscore_coordinator.studies import hub, replies, requests
from kinscore_coordinator.studies.due import Due
from kinscore_coordinator.studies.results import Deliveries, Results
from kinscore_coordinator.studies.scoring import Scoring
from kinscore_coordinator.studies.states import advance, ending
from kinscore_coordinator.studies.study_run import FOR_DELIVERY, REVOKED, StudyRun
from kinscore_wire.letters.letter import DECLINED, parse
from kinscore_wire.pki.certificates import Holder
from kinscore_wire.v1.letters_pb2 import Letter

_log = logging.getLogger(__name__)
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_DELIVERY_PAUSE = 0.1, 3.0, 3600.0
_TICK = 1.0
_GATHER_SECONDS = 5.0
"""How long pairs that could be scored wait for products that are on their way, so that each goes out once."""
_STALE_SECONDS = 60.0
_MOST_AT_ONCE, _MOST_AT_A_SITE, _BYTES_AT_ONCE = 32, 4, 256 << 20
_BYTES_A_PEER = 100_000
"""What a peer's statistics take in a result's letter, in all the copies that sealing and sending make."""


class Runner:
    def __init__(
        self, run: StudyRun, scoring: Scoring, results: Results, mailbox: Mailbox, ended: asyncio.Event
    ) -> None:
        self._run, self._study, self._scoring, self._mailbox = run, run.study, scoring, mailbox
        self._deliveries = Deliveries(run, results)
        self._due: dict[tuple[str, str], Due] = {}
        self._asking: dict[Due, asyncio.Task[bytes | None]] = {}
        self._pauses: dict[Due, tuple[float, float]] = {}
        """For a step that did not move the study on: the last pause, and when it ends."""
        self._scorer: asyncio.Task[None] | None = None
        self._scorable_since: float | None = None
        self._lock, self._stirred = asyncio.Lock(), asyncio.Event()
        self._ended, self._told = ended, set[str]()
        self.is_settled = False
        """Whether all that is left waits for a person, or for a site that is not online."""

    async def run(self) -> None:
        """Until the study has ended, and no site that is online lacks its result."""
        try:
            with self._run.presence.watched(self._stirred):
                while True:
                    self._stirred.clear()
                    async with self._lock:
                        await self._take_what_came()
                        await self._plan()
                        await self._act()
                    if self._study.state != "running" and not self._online_due():
                        return
                    ends = (end - time.monotonic() for _, end in self._pauses.values())
                    with suppress(TimeoutError):
                        async with asyncio.timeout(min([_TICK, *(end for end in ends if end > 0)])):
                            await self._stirred.wait()
        finally:
            tasks = [*self._asking.values(), *filter(None, [self._scorer])]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def take_carried(self, letters: Sequence[Letter]) -> list[str]:
        """Instead of `run`: take a folder's replies. Returns for each "used", "late", or why it failed."""
        await self._plan()
        outcomes = []
        for letter in letters:
            due = self._due.pop((letter.address.sender, letter.address.subject), None)
            fits = due and dues.still_fits(self._run, due)
            outcomes.append((await self._take(due, letter) or "used") if due and fits else "late")
        await self._plan()
        return outcomes

    async def take_decline(self, site: str) -> None:
        """Instead of `run`."""
        if not (member := self._run.members[site]).is_out:
            self._run.drop(member, "refuse", DECLINED)
        await self._plan()

    async def letters_for(self, site: Holder, room: int) -> list[Letter]:
        """All that is due of a site, or as much as fills `room` bytes."""
        async with self._lock:
            await self._plan()
            letters = []
            for due in (due for due in self._due.values() if due.site == site.name):
                if room > 0:
                    letters.append(
                        await requests.write(self._run, self._deliveries, self._mailbox, due, site)
                    )
                    room -= letters[-1].ByteSize()
            return letters

    async def _take_what_came(self) -> None:
        if (scorer := self._scorer) and scorer.done():
            self._scorer = None
            scorer.result()
        for due in [due for due, task in self._asking.items() if task.done()]:
            try:
                content = self._asking.pop(due).result()
                letter = parse(Letter, content) if content is not None else None
            except ProtocolError as error:
                self._failed(due, TaskError(due.site, str(error), "failed"))
            except TaskError as error:
                self._failed(due, error)
            else:
                if (
                    letter
                    and dues.still_fits(self._run, due)
                    and self._due.get((due.site, due.subject)) == due
                ):
                    await self._take(due, letter)
                elif letter:
                    # It is no longer due, but the site may have paid for it.
                    with suppress(ProtocolError, RefusedError):
                        await replies.opened(self._run, self._mailbox.me, due, letter)

    async def _take(self, due: Due, letter: Letter) -> str:
        """Returns why it failed, if it did."""
        run = self._run
        try:
            moved = await replies.take(run, self._mailbox.me, due, letter)
        except TaskError as error:
            self._failed(due, error)
            return str(error)
        if moved:
            member = run.members[due.site]
            member.waits_for, member.since = "", None
        else:
            self._pause(due)
        return ""

    def _failed(self, due: Due, error: TaskError) -> None:
        run, member = self._run, self._run.members[error.site]
        self._pause(due)
        if due.step in ("deliver", "card"):
            _log.warning("result not delivered", extra={"study": self._study.id, "cause": str(error)})
            member.delivered |= error.kind == "refused"
            run.changed(member)
        elif error.kind == "interrupted" and not run.is_online(member):
            # A site may come and go as often as it likes.
            return
        elif not member.is_out and run.is_last_try(error.site, error):
            run.drop(member, "refuse" if error.kind == "refused" else "fail", error.reason)

    def _pause(self, due: Due) -> None:
        longest = _LONGEST_DELIVERY_PAUSE if due.step in ("deliver", "card") else _LONGEST_PAUSE
        pause = min(2 * self._pauses[due][0], longest) if due in self._pauses else _FIRST_PAUSE
        self._pauses[due] = pause, time.monotonic() + pause

    async def _plan(self) -> None:
        """Leaves `_due` true of what is saved."""
        run, study = self._run, self._study
        if run.pending:
            if study.invited_at is None:
                study.invited_at = time.time()
                run.changed(study)
            self._follow_the_roster()
            self._drop_the_overdue()
        if run.pending and not self._scorer:
            hub.arrange(run)
            if not self._scorable_since and hub.has_scorable(run):
                # A site whose product has waited for a partner may have stopped the study since.
                run.ask_again(hub.with_products(run), time.monotonic() - _STALE_SECONDS)
        found = dues.work(run)
        is_busy = self._scorer or hub.has_scorable(run) or any(map(self._is_under_way, found))
        found += [] if is_busy else dues.deliveries(run)
        self._due = {(due.site, due.subject): due for due in found}
        self._pauses = {due: self._pauses[due] for due in found if due in self._pauses}
        self._note_waits(found)
        if study.state != "running":
            self._tidy()
        await run.save()
        has_ended = study.state != "running"
        for site in {m.site for m in run.members.values() if m.is_out or has_ended} - self._told:
            self._told.add(site)
            await run.dispatcher.announce_open_studies(site)
        if has_ended:
            self._ended.set()

    async def _act(self) -> None:
        run, now = self._run, time.monotonic()
        under_way = any(map(self._is_under_way, self._due.values()))
        is_scorable = not self._scorer and hub.has_scorable(run)
        self._scorable_since = (self._scorable_since or now) if is_scorable else None
        if self._scorable_since and (not under_way or now - self._scorable_since > _GATHER_SECONDS):
            self._scorer = await self._scoring.start(run, self._stirred.set)
        features, at_site = len(self._study.layout.features), Counter(due.site for due in self._asking)
        size = 4 * features * (features + self._study.settings.rows)
        if any(due.step == "deliver" for due in self._due.values()):
            size = max(size, _BYTES_A_PEER * len(run.members))
        room = _BYTES_AT_ONCE // size
        for due in self._online_due():
            has_room = (
                len(self._asking) < min(max(room, 2), _MOST_AT_ONCE) and at_site[due.site] < _MOST_AT_A_SITE
            )
            if has_room and due not in self._asking and self._pauses.get(due, (0, 0))[1] <= now:
                at_site[due.site] += 1
                self._asking[due] = asyncio.create_task(self._ask(due))
                self._asking[due].add_done_callback(lambda _: self._stirred.set())
        self.is_settled = not (under_way or self._scorer or is_scorable)
        if self._study.state == "running" and not run.pending and self.is_settled:
            await self._finish()

    def _online_due(self) -> list[Due]:
        return [due for due in self._due.values() if due.site in self._run.presence.online]

    def _is_under_way(self, due: Due) -> bool:
        """Whether a reply that moves the study on can be expected in a moment."""
        return due.site in self._run.presence.online and due not in self._pauses

    async def _ask(self, due: Due) -> bytes | None:
        """None if the step is no longer due."""
        run = self._run
        async with self._lock:
            session = run.presence.online.get(due.site)
            if session is None or self._due.get((due.site, due.subject)) != due:
                return None
            letter = await requests.write(run, self._deliveries, self._mailbox, due, session.holder)
        return await run.dispatcher.ask(due.site, self._study.id, letter.SerializeToString())

    def _follow_the_roster(self) -> None:
        run, trust = self._run, self._mailbox.me.trust
        if (roster := trust.roster) is run.roster:
            return
        run.roster, names = roster, set(roster.names("site"))
        for member in run.live():
            # One roster can revoke the key that accepted the study, and admit the site's next.
            card = member.card if member.state == "accepted" else None
            signer = card and trust.identify(Letter.FromString(card).certificate).fingerprint
            if member.site not in names or signer in roster.revoked:
                run.drop(member, "refuse", REVOKED)
        # The others' terms will leave these out, so only a resumption may bring them back.
        for site in run.members.keys() - names:
            if (member := run.members[site]).state != "withdrawn":
                member.reason = REVOKED
                run.changed(member)

    def _drop_the_overdue(self) -> None:
        for member in self._run.live():
            if reason := self._run.lateness(member):
                self._run.drop(member, "time out", reason)

    def _note_waits(self, found: list[Due]) -> None:
        """A result that waits for its site holds nothing up."""
        run, awaited = self._run, dict[str, str]()
        if self._study.settings.mode == "blind":
            ready = (m for m in run.wanted() if run.has("product", m.site) and not run.is_online(m))
            awaited = {member.site: "a connection, for its blind pairs" for member in ready}
        awaited |= {due.site: dues.AWAITED[due.step] for due in found if due.step not in ("deliver", "card")}
        for member in run.members.values():
            what = awaited.get(member.site, "")
            what = "a person's approval" if what and member.state == "pending" else what
            if what != member.waits_for:
                member.waits_for, member.since = what, (member.since or time.time()) if what else None
                run.changed(member)

    async def _finish(self) -> None:
        run, study = self._run, self._study
        missing = await run.store.find(Pair, study=study.id, state="missing")
        out = [f"{m.site}: {m.reason}" for m in run.members.values() if m.is_out]
        reasons = list(dict.fromkeys([*out, *(pair.reason for pair in missing)])) if missing else []
        reason = " ".join(reasons[:3]) + (f" And {len(reasons) - 3} more." if len(reasons) > 3 else "")
        run.changed(advance(study, ending(run.counts["done"], len(missing)), reason))
        run.dispatcher.audit.record(
            "study ended", study=study.id, state=study.state, pairs=run.counts["done"]
        )
        await self._plan()
        _log.info("study ended", extra={"study": study.id, "state": study.state})

    def _tidy(self) -> None:
        """Of a study that has ended, only what its results still need stays."""
        run, study = self._run, self._study
        run.key = None
        run.dispatcher.keys.erase(study.id)
        is_delivered = all(member.delivered for member in run.members.values())
        run.discard([place for place in run.kept if is_delivered or place.kind not in FOR_DELIVERY])
        if study.tenure:
            study.hub = study.tenure = ""
            run.changed(study)
