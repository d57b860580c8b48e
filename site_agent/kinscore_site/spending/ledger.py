"""The ledger: what the site has spent, and what it released for that.

A cost and the release that it pays for are written in one transaction, which also checks the totals. So
nothing is sent unpaid, nothing is paid for twice, and concurrent studies cannot pass a total.
"""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from kinscore.errors import InputError, RefusedError
from kinscore_site.config import Policy
from kinscore_site.spending.ledger_file import LEDGER as LEDGER
from kinscore_site.spending.ledger_file import LedgerFile
from kinscore_site.spending.marks import ROUNDING, Mark

_RUNS_A_RESULT = 3
_LARGEST_AMOUNT = 10**12
_NO_PEER = ""
"""A sample's floor is exact, so it counts as a result until the study's first pair takes its place."""
_ANCHOR = "ledger.anchor"
_ENTRIES = "SELECT id, terms, state, asked, snapshot, rho, audited FROM studies"
_MARK = f"""
SELECT
    (SELECT count(*) FROM releases) + (SELECT total(runs) FROM opened WHERE peer <> '{_NO_PEER}')
        + total(counter),
    (SELECT total(rho) FROM studies) + total(rho),
    (SELECT count(*) FROM exposed) + total(rows),
    (SELECT total(counted) FROM opened) + total(results)
FROM lost
"""
UNCONFIRMED = (
    "This site's folder is new to its place, as after a restore, and spends nothing until its total is "
    "confirmed. Its administrator can run `kinscore site reconcile`."
)
LOST_RELEASES = "This site lost its part of the study when its ledger was restored. It can join a repeat."

State = Literal["pending", "approved", "declined", "closed"]
"""A study is closed if it was cancelled, or ran out of time, while it was pending."""
Received = Literal["frame", "columns", "forecast", "result", "products", "views"]


@dataclass(frozen=True)
class Amounts:
    rho: float = 0.0
    rows: int = 0
    results: int = 0

    def __str__(self) -> str:
        parts = (f"rho {self.rho:g}", f"{self.rows:,} rows", f"{self.results:,} results")
        return ", ".join(part for part, amount in zip(parts, astuple(self), strict=True) if amount)

    @property
    def is_sound(self) -> bool:
        """For amounts that a person typed."""
        return all(0 <= amount <= _LARGEST_AMOUNT for amount in astuple(self))


@dataclass(frozen=True)
class Entry:
    study: str
    terms: bytes
    state: State
    asked: str
    snapshot: str | None
    """Set by the first release. From then on the study is paid for, and bound to that data."""
    rho: float
    audited: bool
    """Whether the audit log has the payment."""


@dataclass(frozen=True)
class Snapshot:
    fingerprint: str
    dated: str
    sample_key: bytes


def _today() -> str:
    return datetime.now(UTC).date().isoformat()


class OlderLedgerError(InputError):
    """The ledger has forgotten some of what the site spent."""


class Ledger(LedgerFile):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        # What this process last saw committed, in case an older file is copied over the ledger while it runs.
        self._latest = self.mark()
        if not self._rows("SELECT * FROM place"):
            self.confirm()
        self._opened_at = self.place

    @property
    def is_confirmed(self) -> bool:
        """False for a copy of the ledger, or of its folder, until `confirm` is called on it."""
        return self._value("SELECT confirmed FROM place") in (self._opened_at, self.place)

    def confirm(self) -> None:
        """Take the totals for the site's true ones, for as long as the ledger stays in this place."""
        with self._transaction():
            if not (anchor := self.path.with_name(_ANCHOR)).exists():
                anchor.touch(0o600)
            self._rows("DELETE FROM place")
            self._rows("INSERT INTO place VALUES (?)", self.place)

    def doubt(self) -> None:
        self._rows("UPDATE place SET confirmed = ''")

    def mark(self) -> Mark:
        ((counter, rho, rows, results),) = self._rows(_MARK)
        return Mark(int(counter), rho, int(rows), int(results))

    def spent(self) -> Amounts:
        mark = self.mark()
        return Amounts(mark.rho, mark.rows, mark.results)

    def raise_to(self, known: Mark, *, complete: bool = True) -> Mark:
        """Count what is known to have been spent, and return how much of that the ledger had lost.

        A study pays once, with its first release. Its later ones may be among those lost, and new noise
        in their place would be free. So every study that has paid is sealed against new releases.
        That is also done where `known` is not `complete`, and so could not show such a loss.
        """
        with self._transaction():
            lost = known.beyond(self.mark())
            if lost != Mark():
                self._rows("INSERT INTO lost VALUES (?, ?, ?, ?)", *astuple(lost))
            if lost != Mark() or not complete:
                self._rows("INSERT OR IGNORE INTO sealed SELECT id FROM studies WHERE snapshot IS NOT NULL")
        return lost

    def is_sealed(self, study: str) -> bool:
        return bool(self._value("SELECT ? IN sealed", study))

    def approvals(self) -> list[str]:
        """Oldest first."""
        return [content for (content,) in self._rows("SELECT content FROM approvals ORDER BY rowid")]

    def add_approval(self, content: str, granted: Amounts | None = None) -> None:
        """If it signs for all that is `granted` so far, the grants that waited for it count from now on."""
        with self._transaction():
            self._rows("INSERT INTO approvals VALUES (?)", content)
            if granted == self.granted():
                self._rows("UPDATE grants SET counts = 1")

    def granted(self) -> Amounts:
        """All grants, whether they count yet or not."""
        return self._grants("1")

    def waiting_grants(self) -> Amounts:
        return self._grants("NOT counts")

    def allowed(self, policy: Policy, *, once_signed: bool = False) -> Amounts:
        more = self.granted() if once_signed else self._grants("counts")
        return Amounts(
            policy.max_rho_total + more.rho,
            policy.max_rows_exposed + more.rows,
            policy.max_results + more.results,
        )

    def grant(self, more: Amounts) -> None:
        """Once an officer has signed an approval, a grant counts only with the next one."""
        query = "INSERT INTO grants VALUES (?, ?, ?, ?, NOT EXISTS (SELECT * FROM approvals))"
        self._rows(query, _today(), *astuple(more))

    def check(self, cost: Amounts, policy: Policy) -> None:
        if not self.is_confirmed:
            raise RefusedError(UNCONFIRMED)
        spent, allowed = self.spent(), self.allowed(policy)
        for need, used, total, what in (
            (cost.rho, spent.rho, allowed.rho, "rho"),
            (cost.rows, spent.rows, allowed.rows, "rows to expose"),
            (cost.results, spent.results, allowed.results, "results to open"),
        ):
            if need and used + need > total + ROUNDING:
                raise RefusedError(
                    f"The budget of {what} has {max(total - used, 0):g} left of {total:g}, "
                    f"and this needs {need:g}."
                )

    def entry(self, study: str) -> Entry | None:
        return next((Entry(*row) for row in self._rows(f"{_ENTRIES} WHERE id = ?", study)), None)

    def entries(self) -> list[Entry]:
        return [Entry(*row) for row in self._rows(f"{_ENTRIES} ORDER BY rowid")]

    def enter(self, study: str, terms: bytes, state: State) -> None:
        self._rows(
            "INSERT INTO studies (id, terms, state, asked) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET terms = excluded.terms, state = excluded.state",
            *(study, terms, state, _today()),
        )

    def decide(self, entry: Entry, state: State) -> bool:
        """False if the study is no longer as the person saw it."""
        with self._transaction():
            now = self.entry(entry.study)
            if now is None or now.terms != entry.terms or (now.state, state) == ("closed", "approved"):
                return False
            self._rows("UPDATE studies SET state = ? WHERE id = ?", state, entry.study)
        return True

    def close_study(self, study: str) -> None:
        self._rows("UPDATE studies SET state = 'closed' WHERE id = ? AND state = 'pending'", study)

    def snapshot(self, fingerprint: str) -> Snapshot:
        """Data that is new to the ledger gets today's date, and the key that picks its one sample."""
        query = "SELECT * FROM snapshots WHERE fingerprint = ?"
        if not self._rows(query, fingerprint):
            key = secrets.token_bytes(32)
            self._rows("INSERT OR IGNORE INTO snapshots VALUES (?, ?, ?)", fingerprint, _today(), key)
        return Snapshot(*self._rows(query, fingerprint)[0])

    def unexposed(self, snapshot: str, positions: Iterable[int]) -> set[int]:
        known = self._rows("SELECT position FROM exposed WHERE snapshot = ?", snapshot)
        return set(positions) - {position for (position,) in known}

    def results_needed(self, study: str, peers: Iterable[str], effort: int) -> int:
        known = self._rows("SELECT peer FROM opened WHERE study = ? AND effort = ?", study, effort)
        floors = self._value("SELECT count(*) FROM opened WHERE study = ? AND peer = ?", study, _NO_PEER)
        return max(0, len(set(peers) - {peer for (peer,) in known}) - int(floors))

    def release(self, study: str, step: str, frame: str) -> bytes | None:
        """A stored release. The same step is never released on a second frame, which would cost again."""
        for stored_frame, content in self._rows(
            "SELECT frame, content FROM releases WHERE study = ? AND step = ?", study, step
        ):
            if stored_frame != frame:
                raise RefusedError(f'This site has already made its release "{step}" on another frame.')
            return bytes(content)
        return None

    def frame_of(self, study: str, step: str) -> str | None:
        """The digest of the frame on which a release was made."""
        query = "SELECT frame FROM releases WHERE study = ? AND step = ?"
        return next((frame for (frame,) in self._rows(query, study, step)), None)

    def releases(self, study: str) -> dict[str, bytes]:
        return dict(self._rows("SELECT step, content FROM releases WHERE study = ?", study))

    def steps(self, study: str) -> set[str]:
        return {step for (step,) in self._rows("SELECT step FROM releases WHERE study = ?", study)}

    def pay(
        self,
        study: str,
        snapshot: str,
        frame: str,
        releases: Mapping[str, bytes],
        *,
        rho: float,
        positions: Sequence[int] = (),
        policy: Policy,
    ) -> None:
        """Store releases with their cost. The study's first release pays its whole `rho`.

        `positions` are the rows of the sample, given with the release that holds its floor.
        """
        with self._spending():
            if self.is_sealed(study):
                raise RefusedError(LOST_RELEASES)
            bound = self._value("SELECT snapshot FROM studies WHERE id = ?", study)
            if bound not in (None, snapshot):
                raise RefusedError("The site's data changed during the study.")
            fresh = self.unexposed(snapshot, positions)
            self.check(Amounts(rho=0 if bound else rho, rows=len(fresh), results=bool(positions)), policy)
            if positions:
                self._db.execute("INSERT INTO opened VALUES (?, ?, 0, 1, 1)", (study, _NO_PEER))
            if not bound:
                self._db.execute(
                    "UPDATE studies SET snapshot = ?, rho = ? WHERE id = ?", (snapshot, rho, study)
                )
            self._db.executemany("INSERT INTO exposed VALUES (?, ?)", ((snapshot, row) for row in fresh))
            self._db.executemany(
                "INSERT INTO releases VALUES (?, ?, ?, ?)",
                ((study, step, frame, content) for step, content in releases.items()),
            )

    def open_result(self, study: str, peer: str, effort: int, policy: Policy, *, blind: bool = False) -> None:
        """A masked retry shows the same cosines again, so it is free.

        A blind one takes new secret inputs from the coordinator, and could open new numbers. A few runs
        count as one result, to allow for lost connections.
        """
        this_pair, key = "FROM opened WHERE study = ? AND peer = ? AND effort = ?", (study, peer, effort)
        with self._spending():
            runs = 1 + self._value(f"SELECT coalesce(max(runs), 0) {this_pair}", *key)
            counted = -(-runs // _RUNS_A_RESULT) if blind else 1
            self._db.execute("DELETE FROM opened WHERE study = ? AND peer = ?", (study, _NO_PEER))
            self._db.execute(f"DELETE {this_pair}", key)
            self.check(Amounts(results=counted), policy)
            self._db.execute("INSERT INTO opened VALUES (?, ?, ?, ?, ?)", (*key, runs, counted))

    def mark_audited(self, study: str) -> None:
        self._rows("UPDATE studies SET audited = 1 WHERE id = ?", study)

    def keep(self, study: str, kind: Received, name: str, content: bytes) -> None:
        self._rows("INSERT OR REPLACE INTO received VALUES (?, ?, ?, ?)", study, kind, name, content)

    def keep_each(self, study: str, contents: Mapping[tuple[Received, str], bytes]) -> None:
        with self._transaction():
            for (kind, name), content in contents.items():
                self.keep(study, kind, name, content)

    def kept(self, study: str, kind: Received, name: str) -> bytes | None:
        query = "SELECT content FROM received WHERE study = ? AND kind = ? AND name = ?"
        return next((content for (content,) in self._rows(query, study, kind, name)), None)

    def all_kept(self, study: str, kind: Received) -> dict[str, bytes]:
        return dict(
            self._rows("SELECT name, content FROM received WHERE study = ? AND kind = ?", study, kind)
        )

    def _grants(self, condition: str) -> Amounts:
        query = f"SELECT total(rho), total(rows), total(results) FROM grants WHERE {condition}"
        ((rho, rows, results),) = self._rows(query)
        return Amounts(rho, int(rows), int(results))

    @property
    def place(self) -> str:
        """Two things that no program which copies files can keep.

        One that replaces files changes the ledger's inode. One that writes over them changes the time at
        which the anchor, an empty file that nothing else touches, last changed.
        """
        anchor = self.path.with_name(_ANCHOR)
        return f"{self.path.stat().st_ino} {anchor.stat().st_ctime_ns if anchor.exists() else ''}"

    @contextmanager
    def _spending(self) -> Iterator[None]:
        with self._lock:
            with self._transaction():
                if self._latest.beyond(self.mark()) != Mark():
                    raise OlderLedgerError(f"{self.path} was replaced by an older one while the agent ran.")
                yield
            self._latest = self.mark()
