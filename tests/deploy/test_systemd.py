"""The systemd units, as far as they can be checked without starting them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.containers import DEPLOY

UNITS = DEPLOY / "systemd"


@pytest.fixture(params=["site", "coordinator"])
def unit(request, tmp_path):
    """A copy that starts the command of this environment."""
    name = f"kinscore-{request.param}.service"
    text = (UNITS / name).read_text().replace("/opt/kinscore/bin", str(Path(sys.executable).parent))
    (tmp_path / name).write_text(text)
    return tmp_path / name


def setting(unit, name):
    (value,) = re.findall(rf"(?m)^{name}=(.*)", unit.read_text())
    return value


def test_systemd_accepts_the_unit_and_rates_it_well_confined(unit):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    # A misspelt setting is only a warning. The threshold is in tenths: 2.0 on systemd's scale of 10.
    for check in (["verify"], ["security", "--offline=true", "--threshold=20"]):
        done = subprocess.run(["systemd-analyze", *check, unit], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        assert unit.name not in done.stderr


def test_the_unit_does_not_restart_a_party_that_was_never_set_up(unit):
    done = subprocess.run(
        setting(unit, "ExecStart").split(),
        cwd=unit.parent,
        env={"PATH": os.defpath},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert str(done.returncode) == setting(unit, "RestartPreventExitStatus")
    assert f"`{unit.stem.replace('-', ' ')} init`" in done.stderr


def test_the_units_user_is_declared_with_the_units_folder_as_its_home(unit):
    declared = re.findall(r"(?m)^u (\S+) .* (\S+)$", (UNITS / "kinscore.sysusers.conf").read_text())
    home = f"/var/lib/{setting(unit, 'StateDirectory')}"
    assert (setting(unit, "User"), home) in declared
    assert setting(unit, "WorkingDirectory") == home
