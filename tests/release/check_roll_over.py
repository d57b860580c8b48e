"""The authority's certificate is rolled over while a released agent runs."""

import os
import re
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from kinscore_coordinator import Client
from kinscore_wire.pki import authority as authorities
from kinscore_wire.pki import identity
from tests.commands import command
from tests.federation import COORDINATOR, Federation, until
from tests.release.environment import released_python

OLD_LIFETIME = timedelta(seconds=150)
"""Long enough for the first study on a busy machine. The test then waits for its end."""


def _become_the_release(folder):
    python = str(released_python())
    os.execv(python, [python, "-I", "-m", "kinscore_cli", "site", "run", "--dir", str(folder)])


def test_a_released_agent_stays_connected_and_outlives_the_old_certificate(tmp_path, monkeypatch):
    released_python()
    command("--version")  # Loads the libraries before the certificate starts to run out.
    monkeypatch.setattr(
        authorities.Authority, "create", partial(authorities.Authority.create, lifetime=OLD_LIFETIME)
    )
    with Federation(tmp_path, ["released", "new"]) as fed:
        old_end = fed.authority.certificate.not_valid_after_utc
        folder = fed.folders["released"]
        config = folder / "site.toml"
        config.write_text(re.sub(r"(?m)^samples = .*", "", config.read_text()))
        fed.start(tamper={"released": partial(_become_the_release, folder)})
        for step in (["roll-over"], ["renew", "--coordinator", fed.address]):
            assert command("federation", *step, "--dir", tmp_path / "authority")[0] == 0
        assert command("study", "sites", "--dir", fed.operator)[0] == 0
        assert fed.run(sample="real").state == "done"
        assert [line["event"] for line in fed.log("released")].count("connected") == 1

        # It holds the old certificate of the authority, and now meets the coordinator's new one.
        fed.kill(COORDINATOR)
        fed.start(COORDINATOR)
        until(lambda: fed.online() == {"released", "new"})
        assert datetime.now(UTC) < old_end, "the machine is too slow for OLD_LIFETIME"

        assert (
            command("federation", "sign", folder / identity.REQUEST, "--dir", tmp_path / "authority")[0] == 0
        )
        time.sleep((old_end - datetime.now(UTC)).total_seconds() + 2)
        with Client(fed.operator) as client:
            assert client.wait(client.submit(fed.schema, sample="real").id, timeout=180).state == "done"
        assert fed.processes["released"].is_alive()
