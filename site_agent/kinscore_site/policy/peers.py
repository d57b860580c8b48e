"""The roster that the site has approved. An addition waits for approval; a revocation does not."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from kinscore.errors import InputError, ProtocolError, RefusedError
from kinscore_wire.pki.certificates import Holder, PartyRole
from kinscore_wire.pki.roster import Member, Roster
from kinscore_wire.pki.trust import Trust
from kinscore_wire.program import files

APPROVED = "approved-roster.json"
_WAY_OUT = "Its administrator can run `kinscore site approve --roster`."


class UnapprovedError(RefusedError):
    """The authority has admitted a member that nobody at this site has approved yet."""


class Peers:
    def __init__(self, folder: Path, trust: Trust) -> None:
        self._path, self._trust = folder / APPROVED, trust
        self._verified: tuple[bytes, Roster] | None = None

    @property
    def exists(self) -> bool:
        return self._path.exists()

    @property
    def approved(self) -> Roster:
        signed = files.read(self._path)
        if self._verified is None or self._verified[0] != signed:
            try:
                self._verified = signed, self._trust.verify_roster(signed)
            except ProtocolError as error:
                raise InputError(f"{self._path}: {error}") from None
        return self._verified[1]

    def approve(self, signed: bytes) -> None:
        files.write_private(self._path, signed)

    def changes(self, offered: Roster) -> tuple[list[Member], list[Member]]:
        """Who would join, and who would leave."""
        before, after = self.approved.members, offered.members
        return [new for new in after if new not in before], [old for old in before if old not in after]

    def check_site(self, name: str) -> None:
        member, newest = self.approved.find(name), self._trust.roster.find(name)
        if newest and newest.role == "site" and newest != member:
            raise UnapprovedError(f"{name} is not on the roster that this site has approved. {_WAY_OUT}")
        if member is None or member.role != "site":
            raise RefusedError(f"{name} is not a site of the federation's roster.")
        if member.key in self._trust.roster.revoked:
            raise RefusedError(f"The key of {name} that this site approved is revoked.")

    def check(self, holder: Holder, role: PartyRole) -> Holder:
        self._trust.check(holder, role)
        self.check_key(holder, role)
        return holder

    def check_key(self, holder: Holder, role: PartyRole) -> None:
        """Whether or not its certificate is still in date."""
        if holder.fingerprint in self._trust.roster.revoked:
            raise RefusedError(f"The key of {holder.name} is revoked.")

        def is_on(roster: Roster) -> bool:
            member = roster.find(holder.name)
            return member is not None and (member.key, member.role) == (holder.fingerprint, role)

        if not is_on(self.approved):
            error = UnapprovedError if is_on(self._trust.roster) else RefusedError
            raise error(
                f"The key of {holder.name} is not on the roster that this site has approved. {_WAY_OUT}"
            )

    def await_approval(self, operator: Holder | None, sites: Iterable[str]) -> bool:
        """Whether any of these still needs approval. One that the authority never admitted is refused."""
        newest = self._trust.roster
        # A study can name hundreds of sites, and nearly all stand on both rosters alike.
        same = {
            (m.name, m.role)
            for m in set(newest.members) & set(self.approved.members)
            if m.key not in newest.revoked
        }
        checks = [partial(self.check_site, name) for name in sites if (name, "site") not in same]
        waiting = False
        for check in [*checks, *([partial(self.check_key, operator, "operator")] if operator else [])]:
            try:
                check()
            except UnapprovedError:
                waiting = True
        return waiting
