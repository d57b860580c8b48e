"""Windows, as far as Linux can stand in for it: a Python without the modules that only POSIX has."""

import json
import subprocess
import sys

from tests.federation import write_site

PROGRAM = """
import contextlib, io, json, sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
from kinscore_cli.main import main

outcomes = []
for line in sys.argv[1:]:
    sys.argv, said = ["kinscore", *line.split()], io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        try:
            main()
        except SystemExit as stop:
            outcomes.append((stop.code, said.getvalue()))
print(json.dumps(outcomes))
"""
REFUSED = (
    "demo",
    "simulate a.csv b.csv",
    "site run",
    "coordinator run",
    "cluster init x",
    "federation init x",
)
WORKING = {
    "compare a.csv b.csv --label sick": 0,
    "schema draft a.csv --label sick --out schema.toml": 0,
    "operator init me --coordinator hub:1 --dir operator": 0,
    "study list --dir operator": 2,
}


def test_each_command_works_or_says_that_it_cannot_before_it_makes_anything(tmp_path):
    write_site(tmp_path / "a.csv", 0), write_site(tmp_path / "b.csv", 1)
    command = [sys.executable, "-c", PROGRAM, *REFUSED, *WORKING]
    outcomes = json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=300))
    assert [status for status, _ in outcomes] == [*[1] * len(REFUSED), *WORKING.values()]
    assert all("Windows lacks" in said for _, said in outcomes[: len(REFUSED)])
    assert "credential.json" in outcomes[-1][1]
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "b.csv", "schema.toml", "operator"}
