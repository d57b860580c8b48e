"""What the Compose file declares. check_containers.py checks what an engine makes of it."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.deploy.containers import DEPLOY

SITES = ("ashby", "brook", "cedar")


@pytest.fixture(scope="module")
def compose():
    """The file as Compose itself reads it."""

    def succeeds(command):
        return shutil.which(command[0]) and subprocess.run(command, capture_output=True).returncode == 0

    for program in (["docker", "compose"], ["docker-compose"]):
        # Compose 1 has no `ls`, and cannot read the file.
        if succeeds([*program, "ls", "--help"]) and succeeds([*program, "version"]):
            break
    else:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Docker Compose 2 is not installed")

    def config(*options):
        command = [*program, "-f", DEPLOY / "compose.yaml", *options, "config", "--format", "json"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    plain, whole = config(), config("--profile", "cluster")
    assert set(whole["services"]) - set(plain["services"]) == {"cluster-init", "scheduler", "worker"}
    return whole


def mounting(compose, volume):
    return {
        name
        for name, service in compose["services"].items()
        if any(mount["source"] == volume for mount in service["volumes"])
    }


def test_a_site_shares_a_network_with_the_coordinator_alone(compose):
    services = compose["services"]
    assert all(network["internal"] for network in compose["networks"].values())
    for site in SITES:
        own = set(services[site]["networks"])
        reached = {name for name, service in services.items() if own & set(service.get("networks", ()))}
        assert reached == {site, "coordinator"}


def test_one_site_has_no_network_and_shares_a_stick_with_the_operator_alone(compose):
    assert compose["services"]["dale"]["network_mode"] == "none"
    assert mounting(compose, "stick") == {"dale", "study"}


def test_a_volume_with_a_key_or_rows_is_mounted_by_its_owner_alone(compose):
    assert mounting(compose, "authority") == {"authority"}
    assert mounting(compose, "database-socket") == {"database", "coordinator"}
    assert mounting(compose, "cluster") == {"cluster-init", "scheduler", "worker"}
    assert mounting(compose, "coordinator") == {"coordinator", "coordinator-init", "cluster-init"}
    for site in (*SITES, "dale"):
        assert mounting(compose, site) == {site, f"{site}-init"}
    assert compose["services"]["database"]["network_mode"] == "none"


def test_no_container_is_root_or_publishes_a_port(compose):
    last_stage = (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    (image_user,) = re.findall(r"(?m)^USER (\w+)", last_stage)
    built = compose["services"]["coordinator-init"]["image"]
    for service in compose["services"].values():
        user = service.get("user", image_user if service["image"] == built else "root")
        assert user not in ("root", "0")
        assert (service["read_only"], service["cap_drop"], service.get("ports")) == (True, ["ALL"], None)
