"""The authority's decisions, with the test as a coordinator that may hand it anything."""

import json
import shutil
from datetime import timedelta

import pytest

from kinscore.data.schema import Schema
from kinscore.errors import InputError, ProtocolError, RefusedError
from kinscore_wire.joining import admitting, applying
from kinscore_wire.joining.invitation import Invitation, proof
from kinscore_wire.pki import identity
from kinscore_wire.pki.authority import Authority, Request
from kinscore_wire.pki.certificates import fingerprint
from kinscore_wire.pki.identity import Credential, Identity
from kinscore_wire.v1.enrolment_pb2 import Application

YEAR = timedelta(days=365)


@pytest.fixture
def invite(authority, tmp_path, pytestconfig):
    with authority.register() as register:
        register.coordinator = "127.0.0.1:7443"
    admitting.set_schema(authority, Schema.load(pytestconfig.rootpath / "examples/heart.toml"))

    def make(name, role="site", lifetime=timedelta(days=7)):
        path = tmp_path / f"{name}.invitation"
        admitting.invite(authority, {name: path}, role, lifetime)
        return Invitation.unverified(path.read_bytes())

    return make


def apply(invitation, folder):
    if not folder.exists():
        identity.create(folder, invitation.name, invitation.role)
    applying.prepare(folder, invitation)
    return applying.application(folder)


def refusals(authority, *applications):
    return [decision.refusal for decision in admitting.admit(authority, applications, YEAR)]


def key_of(folder):
    return fingerprint(Request.load(folder / identity.REQUEST).key)


def test_invited_members_are_admitted_under_one_roster_and_no_secret_is_sent_or_kept(
    authority, invite, tmp_path
):
    invitations = [invite("a"), invite("b", "operator")]
    applications = [apply(invitation, tmp_path / invitation.name) for invitation in invitations]
    assert refusals(authority, *applications) == ["", ""]
    members = [(member.name, member.role, member.key) for member in authority.roster.members]
    assert members == [("a", "site", key_of(tmp_path / "a")), ("b", "operator", key_of(tmp_path / "b"))]
    assert authority.roster.serial == 2
    seen = applications[0].SerializeToString() + b"".join(p.read_bytes() for p in (tmp_path / "a").iterdir())
    assert invitations[0].secret.encode() not in seen
    assert (tmp_path / "a.invitation").stat().st_mode & 0o777 == 0o600


def test_a_used_invitation_admits_no_second_key_and_signs_nothing_again(authority, invite, tmp_path):
    invitation = invite("a")
    first = apply(invitation, tmp_path / "a")
    refusals(authority, first)
    before = authority.roster, authority.signed_credentials()
    again, second = refusals(authority, first, apply(invitation, tmp_path / "copy"))
    assert (again, "stolen" in second) == ("", True)
    assert (authority.roster, authority.signed_credentials()) == before
    authority.revoke("a")
    assert all(refusals(authority, first, apply(invitation, tmp_path / "copy")))
    assert authority.roster.members == ()


def test_an_invitation_used_twice_at_once_admits_neither_then_or_later(authority, invite, tmp_path):
    invitation = invite("a")
    both = apply(invitation, tmp_path / "a"), apply(invitation, tmp_path / "copy")
    other = apply(invite("b"), tmp_path / "b")
    assert ["2 different keys" in refusal for refusal in refusals(authority, *both, other)] == [1, 1, 0]
    assert "cancelled" in refusals(authority, both[1])[0]
    assert authority.roster.names("site") == ["b"]


@pytest.mark.parametrize("end", ["expired", "replaced", "cancelled"])
def test_an_invitation_that_has_ended_admits_nobody(authority, invite, tmp_path, end):
    application = apply(
        invite("a", lifetime=timedelta(days=-1e-4 if end == "expired" else 1)), tmp_path / "a"
    )
    if end == "replaced":
        invite("a")
    elif end == "cancelled":
        authority.revoke("a")
    else:
        invitation = Invitation.load(tmp_path / "a.invitation", "site")
        applying.check_open(tmp_path / "a", invitation)
        with pytest.raises(InputError, match="expired"):
            applying.check_open(tmp_path / "a folder that did not ask in time", invitation)
    assert end in refusals(authority, application)[0]
    assert authority.roster.members == ()


@pytest.mark.parametrize("field", Invitation.model_fields)
def test_a_change_to_any_part_of_an_invitation_is_noticed(invite, tmp_path, field):
    invite("a")
    path = tmp_path / "a.invitation"
    Invitation.load(path, "site")
    envelope = json.loads(path.read_text())
    content = json.loads(envelope["content"])
    valid = {"role": "operator", "expires": "2999-01-01T00:00:00Z", "coordinator": "127.0.0.1:1"}
    changed = envelope["content"].replace(
        f'"{field}":{json.dumps(content[field])}',
        f'"{field}":{json.dumps(valid.get(field, content[field] + " "))}',
    )
    path.write_text(json.dumps(envelope | {"content": changed}))
    with pytest.raises(InputError, match="was changed"):
        Invitation.load(path, "site")


def test_a_request_that_the_coordinator_alters_admits_nobody_and_spoils_nothing(authority, invite, tmp_path):
    invitation, other = invite("a"), invite("b")
    real = apply(invitation, tmp_path / "a")
    own_key = identity.create(tmp_path / "own", "a", "site").read_bytes()
    changes = [
        {"request": own_key},
        {"request": own_key, "proof": b""},
        {"request": own_key, "proof": proof(other.secret, invitation.id, Request.parse(own_key))},
        {"request": real.request[:200]},
        {"invitation": other.id},
        {"invitation": "none"},
    ]
    fields = {"invitation": real.invitation, "request": real.request, "proof": real.proof}
    assert all(refusals(authority, *(Application(**fields | change) for change in changes)))
    assert authority.roster.members == ()
    assert refusals(authority, real) == [""]


@pytest.mark.parametrize(("name", "role"), [("b", "site"), ("a", "operator"), ("a", "coordinator")])
def test_the_holder_of_an_invitation_gets_no_other_name_or_role(authority, invite, tmp_path, name, role):
    invitation = invite("a")
    request = identity.create(tmp_path / "a", name, role, ["localhost"]).read_bytes()
    proven = proof(invitation.secret, invitation.id, Request.parse(request))
    assert refusals(authority, Application(invitation=invitation.id, request=request, proof=proven))[0]
    assert authority.roster.members == ()


def test_an_invitation_for_a_member_admits_only_its_own_key(authority, invite, member, tmp_path):
    member("a", lifetime=timedelta(seconds=-1))
    invitation, roster = invite("a"), authority.roster
    assert "another key" in refusals(authority, apply(invitation, tmp_path / "other"))[0]
    assert refusals(authority, apply(invitation, tmp_path / "a")) == [""]
    assert applying.is_waiting(tmp_path / "a")
    assert identity.install_signed(
        tmp_path / "a", "site", *authority.signed_credentials(), invitation.authority_key
    )
    assert (authority.roster, applying.is_waiting(tmp_path / "a")) == (roster, False)


def test_an_enrolment_certificate_is_no_members(invite, member):
    trust = member("a").trust
    with pytest.raises(RefusedError, match="role enrolment"):
        trust.check(trust.identify(invite("b").certificate.encode()))


def test_a_carried_credential_cannot_be_changed_or_put_back(authority, member, tmp_path):
    a = member("a", lifetime=timedelta(days=10))
    (old,) = authority.signed_credentials()
    admitting.renew(authority, ["a"], [], YEAR)
    (new,) = authority.signed_credentials()
    stranger = Authority.create(tmp_path / "other", "trial")
    credential = Credential.unverified(new)
    second_root = credential.authority + (tmp_path / "other/authority.pem").read_text()
    forged = stranger.signed(credential.model_copy(update={"authority": second_root}))
    for wrong in (
        forged,
        json.dumps(json.loads(forged) | {"signature": json.loads(new)["signature"]}).encode(),
    ):
        with pytest.raises(ProtocolError, match="was changed"):
            identity.install_signed(tmp_path / "a", "site", wrong, a.trust.key)
    assert [identity.install_signed(tmp_path / "a", "site", c, a.trust.key) for c in (new, old)] == [
        True,
        False,
    ]
    assert Identity.load(tmp_path / "a").credential == credential


def test_renewal_takes_from_the_coordinator_only_a_key_that_the_roster_names(authority, member, tmp_path):
    revoked = member("a")
    authority.revoke("a")
    shutil.rmtree(tmp_path / "a")
    a, b = member("a"), member("b")
    shutil.rmtree(tmp_path / "b")
    foreign = member("b", signer=Authority.create(tmp_path / "other", "trial"))
    shutil.rmtree(tmp_path / "authority/credentials")
    seen = [b"junk", revoked.holder.der, foreign.holder.der]
    assert admitting.renew(authority, ["a", "b"], seen, YEAR) == ["a", "b"]
    assert admitting.renew(authority, ["a", "b"], [*seen, a.holder.der, b.holder.der], YEAR) == []
    assert [holder.fingerprint for holder in authority.certified()] == [
        a.holder.fingerprint,
        b.holder.fingerprint,
    ]
