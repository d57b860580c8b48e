"""A site's folder, and what its administrator and privacy officer do with it."""

import getpass
from collections.abc import Collection
from dataclasses import asdict
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from kinscore.errors import InputError, KinscoreError
from kinscore.result import Result
from kinscore_site.config import CONFIG, Offer, SiteConfig
from kinscore_site.policy.approval import Approval, Scope
from kinscore_site.policy.peers import Peers
from kinscore_site.policy.schemas import Schemas, add_offer
from kinscore_site.policy.terms import Terms
from kinscore_site.spending.ledger import LEDGER, Amounts, Entry, Ledger, State
from kinscore_wire.codec import COLUMN_VIEW
from kinscore_wire.letters.keys import KeyRing
from kinscore_wire.pki import identity
from kinscore_wire.pki.identity import Identity
from kinscore_wire.pki.signed import PublishedSchema
from kinscore_wire.pki.trust import Trust
from kinscore_wire.program import files
from kinscore_wire.program.audit import AUDIT_HEAD, AUDIT_LOG, AuditLog
from kinscore_wire.v1 import study_pb2

WITHDRAWN = "withdrawn"
_CHOSEN = b"A person withdrew this site. The agent takes no task until `kinscore site rejoin`.\n"
_REMEMBERED = b"This site withdrew before. The agent takes no task until `kinscore site rejoin`.\n"


def create(folder: Path, name: str, config: SiteConfig) -> Path:
    """Set up a site's folder, and return its signing request."""

    def write(aside: Path) -> None:
        files.write_private(aside / CONFIG, config.commented().encode())
        Ledger.create(aside)
        AuditLog(aside).record("site created", name=name)

    others = (CONFIG, LEDGER, AUDIT_LOG, AUDIT_HEAD)
    request = identity.create(folder, name, "site", others=others, write_others=write)
    # Its first opening ties the ledger to this place.
    Ledger(folder).close()
    return request


class WithdrawnError(InputError):
    """The site has left, and stays away until a person says otherwise."""


def system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


@lru_cache(maxsize=32)
def _read_terms(content: bytes, trust: Trust) -> Terms:
    return Terms.read(study_pb2.Terms.FromString(content), trust)


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._config: tuple[bytes, SiteConfig] | None = None
        self.identity = Identity.load(folder, "site")
        self.trust = self.identity.trust
        self.name = self.identity.holder.name
        self.ledger = Ledger(folder)
        self.audit = AuditLog(folder)
        self.peers = Peers(folder, self.trust)
        self.keys = KeyRing(folder)
        self.schemas = Schemas(folder, self.trust.key)
        if not self.peers.exists:
            if self.had_another_key:
                self.ledger.doubt()
            # Installing the credential is the act of joining, and `site review` lists these members.
            self.approve_roster(self.identity.credential.roster.encode())

    @property
    def config(self) -> SiteConfig:
        """As the file stands now."""
        content = files.read(self.folder / CONFIG)
        if self._config is None or self._config[0] != content:
            self._config = content, SiteConfig.load(self.folder)
        return self._config[1]

    @property
    def withdrawn(self) -> bool:
        return (self.folder / WITHDRAWN).exists()

    @property
    def withdrew_here(self) -> bool:
        """Not where it has only heard so from the coordinator, which must then not be told to delete."""
        return self.withdrawn and files.read(self.folder / WITHDRAWN) == _CHOSEN

    @property
    def had_another_key(self) -> bool:
        return bool(self.trust.roster.former_keys(self.name))

    def check_member(self) -> None:
        if self.withdrawn:
            raise WithdrawnError(
                f"{self.name} has withdrawn. To take part again, run `kinscore site rejoin`."
            )

    def reload_identity(self) -> None:
        """Take up a renewed credential."""
        self.identity = Identity.load(self.folder, "site")
        self.trust.adopt(self.identity.credential.roster.encode())

    def terms(self, entry: Entry) -> Terms:
        return _read_terms(entry.terms, self.trust)

    def entry(self, study: str) -> Entry:
        entry = self.ledger.entry(study)
        if entry is None:
            raise InputError(
                f"This site was never asked for a study {study}. `kinscore site status` lists them."
            )
        return entry

    def check_open(self, entry: Entry) -> None:
        if entry.state == "closed":
            raise InputError(
                f"{entry.study} was cancelled or ran out of time. If it is resumed, this site is asked again."
            )

    def decide(self, entry: Entry, state: State) -> None:
        if state == "approved":
            self.check_open(entry)
        self.audit.record(
            f"study {state}", study=entry.study, by=system_user(), sites=self.terms(entry).sites
        )
        if not self.ledger.decide(entry, state):
            self.audit.record("decision void", study=entry.study, reason="the study changed")
            raise KinscoreError(f"The study {entry.study} changed or ended just now. Look at it again.")
        if state == "declined":
            self.note_stop(entry.study)

    def note_stop(self, study: str) -> None:
        """A study's key marks it as running, and a restore loses that while the site's product may wait."""
        if self.ledger.steps(study):
            self.keys.find_or_make(study)

    def stopped_studies(self) -> list[str]:
        """Those that it accepted and then declined, until it hears that they are over for it."""
        entries = filter(None, map(self.ledger.entry, sorted(self.keys.studies())))
        return [entry.study for entry in entries if entry.state == "declined"]

    def close_all_but(self, still_open: Collection[str]) -> None:
        """Of the studies that are over, erase the keys, and close those that wait for approval."""
        self.keys.keep_only(still_open)
        for entry in self.ledger.entries():
            if entry.state == "pending" and entry.study not in still_open:
                self.audit.record("study closed", study=entry.study)
                self.ledger.close_study(entry.study)

    @property
    def approval(self) -> Approval | None:
        return Approval.latest(self.ledger)

    @property
    def scope(self) -> Scope:
        return Scope.of(self.folder, self.config, self.ledger)

    def approve_policy(self, scope: Scope, officer: str) -> None:
        if not (officer.strip() and officer.isprintable()):
            raise InputError("An approval needs the officer's name, on one line.")
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        approval = Approval(officer=officer, time=now, digest=scope.digest(), scope=scope)
        content = approval.to_json()
        self.audit.record(
            "policy approved", officer=officer, by=system_user(), digest=approval.digest, approval=content
        )
        self.ledger.add_approval(content, scope.granted)

    def unapproved_changes(self) -> list[str]:
        """None at a site that has never recorded an approval."""
        approval = self.approval
        return self.scope.beyond(approval.scope) if approval else []

    def check_approval(self) -> None:
        if changes := self.unapproved_changes():
            raise InputError(
                f"{self.name} goes beyond what the officer approved: {'; '.join(changes)}. "
                "Undo that, or record a new approval with `kinscore site approve --policy --officer NAME`."
            )

    def approve_roster(self, signed: bytes) -> None:
        roster = self.trust.verify_roster(signed)
        members = {member.name: member.key for member in roster.members}
        self.audit.record("roster approved", serial=roster.serial, by=system_user(), members=members)
        self.peers.approve(signed)

    def decide_schema(self, published: PublishedSchema, offer: tuple[str, Offer] | None) -> None:
        """Add a named data set under the schema, or with None decline it."""
        event = "schema approved" if offer else "schema declined"
        self.audit.record(
            event, serial=published.serial, digest=published.parsed().digest(), by=system_user()
        )
        if offer:
            add_offer(self.folder, *offer)
        self.schemas.decide(published)

    def grant(self, more: Amounts, officer: str, reason: str) -> None:
        if more == Amounts() or not more.is_sound:
            raise InputError(
                "Grant a positive, finite amount of at least one of --rho, --rows and --results."
            )
        if not (officer.strip() and reason.strip()):
            raise InputError("A grant needs the officer's name and a reason.")
        self.audit.record("budget granted", officer=officer, by=system_user(), reason=reason, **asdict(more))
        self.ledger.grant(more)

    def audit_payment(self, study: str) -> None:
        """Called before a release is sent, so a crash after the payment cannot keep it out of the log."""
        entry = self.entry(study)
        if entry.snapshot and not entry.audited:
            dated = self.ledger.snapshot(entry.snapshot).dated
            self.audit.record(
                "budget spent",
                study=study,
                rho=f"{entry.rho:g}",
                snapshot=dated,
                **self.ledger.mark().logged(),
            )
            self.ledger.mark_audited(study)

    def keep_result(self, study: str, result: Result) -> None:
        """A pair that was delivered before stays, though its other site may since have withdrawn."""
        if content := self.ledger.kept(study, "result", ""):
            old = Result.model_validate_json(content)
            pairs = {(pair.a, pair.b): pair for pair in (*old.pairs, *result.pairs)}
            sites = {site.name: site for site in (*old.sites, *result.sites)}
            missing = tuple(pair for pair in result.missing or () if (pair.a, pair.b) not in pairs) or None
            result = result.replace(pairs=tuple(pairs.values()), sites=tuple(sites.values()), missing=missing)
        self.ledger.keep(study, "result", "", result.to_json().encode())
        self.audit.record("result received", study=study, pairs=len(result.pairs))

    def mark_withdrawn(self, by: str | None = None) -> None:
        self.audit.record("withdrawn", by=by or system_user())
        self.keys.keep_only(())
        files.write_private(self.folder / WITHDRAWN, _REMEMBERED if by else _CHOSEN)

    def mark_rejoined(self) -> None:
        self.audit.record("rejoined", by=system_user())
        (self.folder / WITHDRAWN).unlink(missing_ok=True)

    def result(self, study: str | None = None) -> Result:
        """The site's own pairs of a study (by default the latest), with the column views that it computed."""
        entries = [self.entry(study)] if study else reversed(self.ledger.entries())
        for entry in entries:
            if content := self.ledger.kept(entry.study, "result", ""):
                result = Result.model_validate_json(content)
                pairs, views = [], self.ledger.all_kept(entry.study, "columns")
                for pair in result.pairs:
                    view = views.get(pair.b if pair.a == self.name else pair.a)
                    pairs.append(pair.replace(columns=view and COLUMN_VIEW.validate_json(view)))
                return result.replace(pairs=tuple(pairs))
        raise KinscoreError(
            "No result has reached this site yet. It arrives while the agent runs, or with a folder."
        )
