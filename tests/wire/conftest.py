from datetime import timedelta

import pytest

from kinscore_wire.pki import identity
from kinscore_wire.pki.authority import Authority, Request


@pytest.fixture
def authority(tmp_path):
    return Authority.create(tmp_path / "authority", "trial")


@pytest.fixture
def member(tmp_path, authority):
    def make(name, role="site", lifetime=timedelta(days=365), signer=authority):
        folder = tmp_path / name
        request = identity.create(folder, name, role, ["localhost"])
        (credential,) = signer.sign([Request.load(request)], role, lifetime)
        (folder / identity.CREDENTIAL).write_text(credential.model_dump_json())
        return identity.Identity.load(folder, role)

    return make
