from datetime import timedelta

import pytest

from kinscore.errors import InputError, ProtocolError
from kinscore_wire.letters import folder, letter
from kinscore_wire.letters.keys import STUDY_KEYS, KeyRing
from kinscore_wire.link import tls
from kinscore_wire.pki import identity
from kinscore_wire.pki.authority import Authority, Request
from kinscore_wire.pki.identity import Identity

ADDRESS = {"study": "s", "subject": "round 1", "reader": "b"}


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    home = tmp_path_factory.mktemp("members")
    requests = [Request.load(identity.create(home / name, name, "site")) for name in "ac"]
    credentials = Authority.create(home / "authority", "test").sign(requests, "site", timedelta(days=1))
    for name, credential in zip("ac", credentials, strict=True):
        (home / name / identity.CREDENTIAL).write_text(credential.model_dump_json())
    return [Identity.load(home / name) for name in "ac"]


@pytest.fixture
def key(tmp_path):
    return KeyRing(tmp_path).find_or_make("s")


@pytest.fixture
def written(members, key):
    return letter.write(
        members[0].holder, members[0].key, "frame", b"the content", **ADDRESS, seal_to=key.public
    )


def test_only_its_reader_opens_a_letter(members, key, written):
    assert letter.sender_of(written, members[1].trust).name == "a"
    assert letter.unseal(written, key.private) == b"the content" not in written.SerializeToString()
    with pytest.raises(ProtocolError, match="did not open"):
        letter.unseal(written, members[0].key)


@pytest.mark.parametrize("field", ["study", "kind", "subject", "sender", "reader", "key"])
def test_no_part_of_the_address_can_be_changed(members, key, written, field):
    setattr(written.address, field, "c")
    with pytest.raises(ProtocolError, match="changed on its way"):
        letter.sender_of(written, members[1].trust)
    with pytest.raises(ProtocolError, match="did not open"):
        letter.unseal(written, key.private)


def test_a_letter_that_another_member_signed_as_its_own_does_not_open(members, key, written):
    stolen = letter.write(
        members[1].holder, members[1].key, "frame", written.content, **ADDRESS, seal_to=None
    )
    assert letter.sender_of(stolen, members[0].trust).name == "c"
    with pytest.raises(ProtocolError, match="did not open"):
        letter.unseal(stolen, key.private)


def test_a_key_is_kept_until_it_is_erased_and_never_comes_back(tmp_path, key):
    ring, locked = KeyRing(tmp_path), key.lock(b"a product")
    assert ring.find_or_make("s").unlock(locked) == b"a product" not in locked
    (link := tmp_path / "link").hardlink_to(tmp_path / STUDY_KEYS / "s")
    ring.keep_only(["another"])
    assert (ring.find("s"), link.read_bytes()) == (None, bytes(32))
    assert ring.find_or_make("s") != key
    with pytest.raises(ProtocolError, match="malformed"):
        ring.find("../key.pem")


def test_names_that_a_file_system_would_confuse_get_files_of_their_own(tmp_path, written):
    names = ["St Mary", "st mary", "st/mary", "..", "聖母"]
    for name in names:
        folder.write(tmp_path, name, "to-site", written)
    (tmp_path / "._st-mary.to-site").write_bytes(b"what macOS adds")
    assert [folder.read(path, "to-site") for path in folder.paths(tmp_path, "to-site")] == [written] * len(
        names
    )


def test_a_folder_of_another_protocol_says_who_must_upgrade(tmp_path, written, monkeypatch):
    path = folder.write(tmp_path, "b", "to-site", written)
    monkeypatch.setattr(tls, "PROTOCOL", tls.PROTOCOL - 1)
    with pytest.raises(InputError, match="must be upgraded here"):
        folder.read(path, "to-site")
