import json
import time
from datetime import timedelta

import pytest
from cryptography import x509

from kinscore.errors import InputError, ProtocolError, RefusedError
from kinscore_wire.pki import identity
from kinscore_wire.pki.authority import Authority, Request
from kinscore_wire.pki.identity import Identity


def test_keys_are_private_to_their_owner(member, tmp_path):
    member("a")
    assert [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*key.pem")] == [0o600, 0o600]
    (tmp_path / "a" / "key.pem").chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        Identity.load(tmp_path / "a")


def test_a_key_is_never_overwritten(member, tmp_path):
    member("a")
    with pytest.raises(InputError, match="never overwritten"):
        identity.create(tmp_path / "a", "a", "site")


def test_a_site_gets_no_host_name_even_if_it_asks(member):
    with pytest.raises(x509.ExtensionNotFound):
        member("a").holder.certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)


def test_a_role_is_granted_only_on_purpose(authority, tmp_path):
    request = Request.load(identity.create(tmp_path / "x", "x", "operator"))
    with pytest.raises(InputError, match="--role operator"):
        authority.sign([request], "site")
    assert authority.roster.members == ()


def test_a_name_cannot_be_taken_over_until_it_is_revoked(member, authority, tmp_path):
    member("a")
    request = Request.load(identity.create(tmp_path / "impostor", "a", "site"))
    with pytest.raises(InputError, match="revoke it first"):
        authority.sign([request], "site")
    authority.revoke("a")
    authority.sign([request], "site")
    with pytest.raises(InputError, match="revoked"):
        authority.sign([Request.load(tmp_path / "a" / identity.REQUEST)], "site")


def test_renewal_changes_neither_the_key_nor_the_roster(member, authority, tmp_path):
    before, roster = member("a", lifetime=timedelta(days=10)), authority.roster
    assert "expires on" in before.holder.expiry_warning()
    (credential,) = authority.sign([Request.load(tmp_path / "a" / identity.REQUEST)], "site")
    (tmp_path / "new.json").write_text(credential.model_dump_json())
    identity.install(tmp_path / "a", "site", tmp_path / "new.json")
    after = Identity.load(tmp_path / "a").holder
    assert (after.fingerprint, after.expiry_warning(), authority.roster) == (
        before.holder.fingerprint,
        None,
        roster,
    )


def test_a_credential_for_another_key_is_not_installed(member, tmp_path):
    member("a"), member("b")
    with pytest.raises(InputError, match="issued to b"):
        identity.install(tmp_path / "a", "site", tmp_path / "b" / identity.CREDENTIAL)


def test_a_foreign_certificate_or_roster_is_refused(member, tmp_path):
    a, stranger = member("a"), member("x", signer=Authority.create(tmp_path / "other", "trial"))
    with pytest.raises(RefusedError, match="not issued"):
        a.trust.identify(stranger.holder.der)
    with pytest.raises(ProtocolError, match="not signed"):
        a.trust.adopt(stranger.trust.signed_roster)


def test_an_edited_roster_is_refused(member):
    a = member("a")
    signed = json.loads(a.trust.signed_roster)
    signed["roster"] = signed["roster"].replace('"serial":2', '"serial":9')
    with pytest.raises(ProtocolError, match="not signed"):
        a.trust.adopt(json.dumps(signed).encode())


def test_a_revocation_is_picked_up_from_the_file_and_cannot_be_rolled_back(member, authority, tmp_path):
    a, b = member("a"), member("b")
    old = authority.roster_path.read_bytes()
    a.trust.check(b.holder, "site")
    authority.revoke("b")
    for roster in (authority.roster_path.read_bytes(), old, b"garbage"):
        (tmp_path / "a" / identity.ROSTER).write_bytes(roster)
        with pytest.raises(RefusedError, match="revoked"):
            a.trust.check(b.holder)


def test_an_expired_certificate_is_refused(member):
    a = member("a", lifetime=timedelta(seconds=-1))
    with pytest.raises(RefusedError, match="expired"):
        a.trust.check(a.holder)


def test_an_older_credential_is_never_put_over_a_newer_one(member, authority, tmp_path):
    old = member("a", lifetime=timedelta(days=3000)).credential
    (tmp_path / "old.json").write_text(old.model_dump_json())
    # Certificates are dated to the second. The newer one is the later issued, though it ends sooner.
    time.sleep(1)
    (new,) = authority.sign([Request.load(tmp_path / "a" / identity.REQUEST)], "site")
    (tmp_path / "new.json").write_text(new.model_dump_json())
    installed = [identity.install(tmp_path / "a", "site", tmp_path / f"{age}.json") for age in ("new", "old")]
    assert (installed, Identity.load(tmp_path / "a").credential) == ([True, False], new)


def test_a_credential_of_another_federation_is_not_installed(member, tmp_path):
    member("a")
    other = Authority.create(tmp_path / "other", "trial")
    (credential,) = other.sign([Request.load(tmp_path / "a" / identity.REQUEST)], "site")
    (tmp_path / "new.json").write_text(credential.model_dump_json())
    with pytest.raises(InputError, match="another federation"):
        identity.install(tmp_path / "a", "site", tmp_path / "new.json")


def test_only_a_missing_credential_means_not_admitted_yet(tmp_path):
    identity.create(tmp_path / "a", "a", "site")
    with pytest.raises(InputError, match="not admitted yet"):
        Identity.load(tmp_path / "a")
    (tmp_path / "a" / identity.CREDENTIAL).mkdir()
    with pytest.raises(InputError, match=r"Is a directory\.$"):
        Identity.load(tmp_path / "a")
