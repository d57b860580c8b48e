"""How the authority invites, admits and renews. It believes nothing that the coordinator hands it."""

import hmac
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kinscore.data.schema import Schema
from kinscore.errors import InputError, RefusedError
from kinscore_wire.joining.invitation import Invitation, InvitedRole, proof
from kinscore_wire.joining.register import Invited, Register
from kinscore_wire.pki.authority import Authority
from kinscore_wire.pki.certificates import Holder, Request, fingerprint
from kinscore_wire.pki.signed import PublishedSchema
from kinscore_wire.pki.trust import issued_by
from kinscore_wire.program import files
from kinscore_wire.v1.enrolment_pb2 import Application

_ASK_AGAIN = "It needs a new invitation."
_TO_COLLECT = timedelta(days=365)
"""How long after its invitation's end a member that was admitted in time can still fetch its credential."""


@dataclass
class Decision:
    application: Application
    name: str
    """Of the invited member, by the authority's own register."""
    key: str = ""
    refusal: str = ""


def set_schema(authority: Authority, schema: Schema) -> None:
    with authority.register() as register:
        held = PublishedSchema.unverified(register.signed_schema.encode()) if register.signed_schema else None
        if held is None or held.toml != schema.to_toml():
            published = PublishedSchema(serial=held.serial + 1 if held else 1, toml=schema.to_toml())
            register.signed_schema = authority.signed(published).decode()


def invite(authority: Authority, paths: Mapping[str, Path], role: InvitedRole, lifetime: timedelta) -> None:
    """Write an invitation for each name. It replaces any earlier one for that name."""
    with authority.register() as register:
        if register.coordinator is None:
            raise InputError("Give --coordinator, the address at which the members reach it.")
        if not register.signed_schema:
            raise InputError("Give --schema, the schema under which the members offer their data.")
        roster = authority.roster
        for name in paths:
            if (member := roster.find(name)) and member.role != role:
                raise InputError(f"{name} is on the roster with the role {member.role}. Choose another name.")
        for name, path in paths.items():
            holder, keys = authority.temporary_keys(name, "enrolment", lifetime + _TO_COLLECT)
            expires = min(holder.expires, datetime.now(UTC).replace(microsecond=0) + lifetime)
            invited = Invited(name=name, role=role, expires=expires, secret=secrets.token_hex(32))
            invitation = Invitation(
                id=holder.fingerprint,
                federation=roster.federation,
                coordinator=register.coordinator,
                signed_schema=register.signed_schema,
                **keys._asdict(),
                **invited.model_dump(exclude={"used_by"}),
            )
            files.write_private(path, authority.signed(invitation))
            register.cancel(name)
            register.invitations[invitation.id] = invited


def admit(authority: Authority, applications: Iterable[Application], lifetime: timedelta) -> list[Decision]:
    """Sign the requests that prove an open invitation, under one roster, and refuse the rest."""
    with authority.register() as register:
        decisions = []
        proven: defaultdict[str, list[tuple[Decision, Request]]] = defaultdict(list)
        for application in applications:
            invited = register.invitations.get(application.invitation)
            decisions.append(decision := Decision(application, invited.name if invited else "A stranger"))
            try:
                request = _proven(application, invited)
            except RefusedError as error:
                decision.refusal = str(error)
            else:
                decision.key = fingerprint(request.key)
                proven[application.invitation].append((decision, request))
        accepted: dict[str, Request] = {}
        for invitation, claims in proven.items():
            refusal = _refusal(register, invitation, {decision.key for decision, _ in claims})
            request = claims[0][1]
            if not refusal:
                try:
                    authority.roster_with([*accepted.values(), request])
                    accepted[invitation] = request
                except InputError as error:
                    refusal = str(error)
            for decision, _ in claims:
                # The admitted key is answered again, as the first answer may not have reached it.
                used = register.invitations.get(invitation)
                decision.refusal = "" if used and used.used_by == decision.key else refusal
        # A crash after this leaves the invitation open, but the roster then refuses its name to another key.
        authority.certify(list(accepted.values()), lifetime)
        for invitation, request in accepted.items():
            register.invitations[invitation].used_by = fingerprint(request.key)
        return decisions


def _proven(application: Application, invited: Invited | None) -> Request:
    if invited is None:
        raise RefusedError(f"Its invitation is unknown, or was replaced or cancelled. {_ASK_AGAIN}")
    with suppress(ValueError):
        request = Request.parse(application.request)
        expected = proof(invited.secret, application.invitation, request)
        as_invited = (request.name, request.role) == (invited.name, invited.role)
        if hmac.compare_digest(application.proof, expected) and as_invited:
            return request
    raise RefusedError("The request does not prove its invitation: one of the two was changed on the way.")


def _refusal(register: Register, invitation: str, keys: set[str]) -> str:
    invited = register.invitations[invitation]
    if invited.used_by:
        return (
            f"Its invitation has already admitted the key {invited.used_by[:16]}. If that is not its own, "
            "the invitation was stolen, and the authority must revoke the name at once."
        )
    if datetime.now(UTC) > invited.expires:
        return f"Its invitation expired on {invited.expires:%Y-%m-%d}. {_ASK_AGAIN}"
    if len(keys) > 1:
        # Either could be a thief's, and the coordinator chooses their order.
        register.cancel(invited.name)
        return f"Its invitation was used with {len(keys)} different keys, and is cancelled. {_ASK_AGAIN}"
    return ""


def renew(
    authority: Authority, names: Sequence[str], seen: Iterable[bytes], lifetime: timedelta
) -> list[str]:
    """Certify the keys of these members again, and return those for which there is no key to certify.

    The roster holds only fingerprints. A key comes from the authority's copy of the member's credential or,
    where it kept none, from a certificate that the coordinator has `seen`.
    """
    holders = []
    for certificate in seen:
        with suppress(RefusedError):
            holders.append(issued_by(certificate, authority.certificate))
    with authority.register():
        holders = sorted(holders, key=lambda holder: holder.begins) + authority.certified()
        known: dict[tuple[str, str, str], Holder] = {(h.name, h.role, h.fingerprint): h for h in holders}
        requests, unknown = [], []
        for member in map(authority.member, names):
            if holder := known.get((member.name, member.role, member.key)):
                requests.append(Request(member.name, member.role, holder.key, holder.hosts))
            else:
                unknown.append(member.name)
        authority.certify(requests, lifetime)
        return unknown
