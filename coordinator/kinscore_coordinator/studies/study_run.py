"""A study in memory: its members, its pending pairs, and the letters that are kept for it.

Changes gather here, and `save` writes them in one transaction. Nothing is asked of a site on the strength of
a change that is not saved yet, so after a crash the store alone says what is due.
"""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

from kinscore.study.steps import FRAME_ROUNDS
from kinscore_coordinator.calls.exchange import Dispatcher, TaskError
from kinscore_coordinator.config import CoordinatorConfig
from kinscore_coordinator.storage.records import DAY, Kept, KeptKind, Pair, Participant, Study
from kinscore_coordinator.storage.store import StoreError
from kinscore_coordinator.studies.states import Event, advance
from kinscore_wire.letters.keys import StudyKey, key_from_wire
from kinscore_wire.pki.certificates import PublicKey, fingerprint
from kinscore_wire.pki.roster import Roster
from kinscore_wire.v1.letters_pb2 import Letter

_log = logging.getLogger(__name__)
_STRIKES = {"interrupted": 1, "failed": 4, "refused": 24}
_MOST_STRIKES = 24
"""So a refusal is final, a failure is tried 6 times, and a lost connection 24 times."""
_LEAST_SECONDS_OF_TRIES = 3.0
"""Tasks that run side by side fail together, and could use up all the tries in a moment's trouble."""
_GRACE_SECONDS = 300.0
REVOKED = "Its certificate is revoked."
UNDER_A_HUB: tuple[KeptKind, ...] = ("moments", "masked basis", "masked rows", "site's share", "product")
FOR_DELIVERY: tuple[KeptKind, ...] = ("group key", "profile")
"""These outlast their tenure, and the study's end, until every site has its result."""


class Place(NamedTuple):
    """Where something is kept. `site` is a letter's sender, or its reader if the hub wrote it."""

    kind: KeptKind
    site: str
    tenure: str = ""


@lru_cache(maxsize=4096)
def card_key(card: bytes) -> tuple[PublicKey, str]:
    """With its fingerprint."""
    key = key_from_wire(Letter.FromString(card).content)
    return key, fingerprint(key)


class StudyRun:
    def __init__(
        self,
        dispatcher: Dispatcher,
        config: CoordinatorConfig,
        study: Study,
        members: Iterable[Participant],
        pending: Iterable[Pair],
        kept: Iterable[Place],
        counts: Counter[str],
    ) -> None:
        self.dispatcher, self.store, self.presence = dispatcher, dispatcher.store, dispatcher.presence
        self.study, self.counts, self._config = study, counts, config
        self.members = {member.site: member for member in members}
        self.pending = {(pair.a, pair.b): pair for pair in pending} if study.state == "running" else {}
        self.partners = defaultdict[str, set[str]](set)
        """For each site, those with which it has a pending pair."""
        for a, b in self.pending:
            self.partners[a].add(b)
            self.partners[b].add(a)
        self.kept, self.roster = set(kept), Roster(federation="", serial=-1)
        """The roster that the last pass went by."""
        self.key = dispatcher.keys.find_or_make(study.id) if self.pending else None
        self.accepted_at: dict[str, float] = {}
        self.unconfirmed: set[str] = set()
        """Those that are asked once more if they are online, before the first payment or a late pair."""
        self.is_confirming = False
        self._changed: dict[int, Study | Participant | Pair] = {}
        self._added: dict[Place, bytes] = {}
        self._gone: set[Place] = set()
        self._strikes: Counter[object] = Counter()
        self._first_strike: dict[object, float] = {}

    @classmethod
    async def load(cls, dispatcher: Dispatcher, config: CoordinatorConfig, study: Study) -> Self:
        store = dispatcher.store
        return cls(
            dispatcher,
            config,
            study,
            await store.find(Participant, study=study.id),
            await store.find(Pair, study=study.id, state="pending"),
            (Place(*place) for place in await store.places(study.id)),
            await store.pair_counts(study.id),
        )

    def changed(self, *records: Study | Participant | Pair) -> None:
        self._changed |= {id(record): record for record in records}

    async def save(self) -> None:
        """If this fails, the changes wait for the next call. Pairs may be settled while it runs."""
        study, changed, self._changed = self.study.id, self._changed, {}
        try:
            if changed or self._added or self._gone:
                await self.store.save(
                    *changed.values(),
                    new=[Kept(study, *place, content) for place, content in self._added.items()],
                    gone=[Kept(study, *place) for place in self._gone],
                )
        except StoreError:
            self._changed |= changed
            raise
        self._added, self._gone = {}, set()

    def has(self, kind: KeptKind, site: str, tenure: str = "") -> bool:
        return (kind, site, tenure) in self.kept

    def keep(self, place: Place, content: bytes) -> None:
        self.discard([place])
        self.kept.add(place)
        self._added[place] = content

    def discard(self, places: Iterable[Place]) -> None:
        for place in self.kept.intersection(places):
            self.kept.remove(place)
            self._added.pop(place, None)
            self._gone.add(place)

    def discard_all(self, *kinds: KeptKind, site: str | None = None) -> None:
        self.discard([place for place in self.kept if place.kind in kinds and site in (None, place.site)])

    async def content(self, place: Place) -> bytes:
        if place in self._added:
            return self._added[place]
        (kept,) = await self.store.find(Kept, study=self.study.id, **place._asdict())
        return kept.content

    @property
    def secret(self) -> StudyKey:
        assert self.key, "only a study with pending pairs has work that needs a key"
        return self.key

    def deal_secret(self, site: str) -> bytes:
        """A site that has a new key makes a new shuffle, which must not lie under the same mask."""
        return self.secret.derive("deal", self.study.tenure, site, self.card_name(site))

    def card_name(self, site: str) -> str:
        card = self.members[site].card
        return card_key(card)[1][:16] if card else ""

    @property
    def has_frame(self) -> bool:
        return self.study.frame_rounds >= FRAME_ROUNDS

    def can_read_frame(self, member: Participant) -> bool:
        return member.frame_digest == self.study.frame_digest or self.has("frame", member.site)

    def live(self) -> list[Participant]:
        return [member for member in self.members.values() if not member.is_out]

    def circle(self) -> list[str]:
        """The sites that the terms name now. It grows only by a resumption, which asks every site again."""
        left = (m.site for m in self.members.values() if m.state == "withdrawn" or m.reason == REVOKED)
        present = set(self.roster.names("site")).difference(left)
        return [site for site in self.members if site in present]

    def ready(self) -> list[Participant]:
        return [member for member in self.members.values() if member.state == "accepted" and member.card]

    def wanted(self) -> list[Participant]:
        """Those with a pending pair that both sites have accepted. No other is asked to pay."""
        ready = {member.site: member for member in self.ready()}
        return [
            member for member in ready.values() if not self.partners[member.site].isdisjoint(ready.keys())
        ]

    def ask_again(self, sites: Iterable[str], before: float) -> None:
        self.unconfirmed |= {site for site in sites if self.accepted_at.get(site, -math.inf) < before}

    def to_confirm(self) -> set[str]:
        return {
            site for site in self.unconfirmed & self.presence.online.keys() if not self.members[site].is_out
        }

    def is_online(self, member: Participant) -> bool:
        return member.site in self.presence.online

    def by_folder(self, member: Participant) -> bool:
        return member.site in self.presence.by_folder

    def waited_for(self, member: Participant) -> float:
        """By the calendar, so that a restart does not begin the wait again."""
        return 0.0 if member.since is None else time.time() - member.since

    def is_silent(self, member: Participant) -> bool:
        """Whether the others have waited long enough to go on without it, where they can."""
        grace = min(_GRACE_SECONDS, self.study.patience or self._config.patience_seconds)
        return (self.waited_for(member) if member.state == "pending" else self._away_for(member)) > grace

    def lateness(self, member: Participant) -> str:
        """Why the study stops waiting for this site, if it does."""
        days, is_slow = self._config.approval_days, self.by_folder(member) or member.state != "invited"
        patience = self.study.patience or (None if is_slow else self._config.patience_seconds)
        if patience is not None and self._away_for(member) > patience:
            return f"It stayed offline for {round(patience, 3):g} s."
        if member.state == "pending" and self.waited_for(member) > days * DAY:
            return "Nobody at the site approved the study in time."
        if patience is None and not self.is_online(member) and self.waited_for(member) > days * DAY:
            return f"It did not answer for {days:g} days."
        return ""

    def is_last_try(self, subject: object, error: TaskError) -> bool:
        _log.warning(
            "task did not finish", extra={"study": self.study.id, "kind": error.kind, "cause": str(error)}
        )
        self._strikes[subject] += _STRIKES[error.kind]
        now = time.monotonic()
        has_lasted = now - self._first_strike.setdefault(subject, now) >= _LEAST_SECONDS_OF_TRIES
        return self._strikes[subject] >= _MOST_STRIKES and (has_lasted or error.kind == "refused")

    def drop(self, member: Participant, event: Event, reason: str) -> None:
        """A member that is out costs its own pending pairs, and nothing else."""
        site = member.site
        self.changed(advance(member, event, reason))
        self.dispatcher.audit.record(
            "site out", study=self.study.id, site=site, state=member.state, reason=reason
        )
        self.discard_all(*UNDER_A_HUB, site=site)
        self.settle([pair for names, pair in self.pending.items() if site in names], f"{site}: {reason}")

    def settle(self, pairs: Iterable[Pair], reason: str = "") -> None:
        """Take pairs off the pending list: as done, or as missing for this reason or their own."""
        for pair in pairs:
            if self.pending.pop((pair.a, pair.b), None) is None:
                continue
            self.partners[pair.a].discard(pair.b)
            self.partners[pair.b].discard(pair.a)
            self.changed(advance(pair, "score" if pair.result else "give up", reason or pair.reason))
            self.counts[pair.state] += 1
            self.dispatcher.metrics.pairs.labels(pair.state).inc()
            for member in (self.members[pair.a], self.members[pair.b]):
                if member.summary and member.delivered:
                    member.delivered = False
                    self.changed(member)

    def _away_for(self, member: Participant) -> float:
        """Seconds for which it has been both needed and offline."""
        return min(self.waited_for(member), self.presence.away_for(member.site))
