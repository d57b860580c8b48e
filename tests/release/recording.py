"""A copy of the recorded federation, in which each party runs today's code or the release's."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from kinscore.errors import KinscoreError
from kinscore_coordinator import Client
from kinscore_wire.program.audit import AuditLog
from tests.federation import COORDINATOR, PROCESSES, until
from tests.postgres import free_port
from tests.release.environment import released_python
from tests.release.keys import write_key

RECORDED = Path(__file__).parent / "recorded"
INDEX = json.loads((RECORDED / "index.json").read_text())
STUDIES = INDEX["studies"]
"""The ids of the studies "done", "blind", "repeat", "partial", "cancelled", "waiting" and "interrupted"."""
SITES = ("Ashby", "Brook", "Cedar", "Dale")
"""Dale approves each study by hand."""


def printed(name):
    """What a command of the release printed."""
    return json.loads((RECORDED / "printed" / f"{name}.json").read_text())


def _command(arguments, python, output, log):
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    if python:
        os.execv(python, [python, "-I", "-m", "kinscore_cli", *arguments])
    from kinscore_cli.main import main

    sys.argv = ["kinscore", *arguments]
    main()


class Recording:
    """`released` names the parties that have not upgraded."""

    def __init__(self, folder, released=()):
        self.folder, self._released, self._processes = Path(folder), set(released), []
        shutil.copytree(RECORDED, self.folder, dirs_exist_ok=True)
        self.schema = self.folder / "schema.toml"
        write_key(self.folder / "authority" / "authority-key.pem")
        address = f"127.0.0.1:{free_port()}"
        for party in (COORDINATOR, "operator", *SITES):
            write_key(self.folder / party / "key.pem")
            config = self.folder / party / f"{'site' if party in SITES else party}.toml"
            config.write_text(re.sub(r"127\.0\.0\.1:\d+", address, config.read_text()))
        self.client = Client(self.folder / "operator")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.join()
        self.client.close()

    def start(self):
        """The running studies of the recording go on from here."""
        for party in (COORDINATOR, *SITES):
            role = "site" if party in SITES else party
            self._processes.append(self._spawn(party, [role, "run"], os.devnull))
        until(self._all_online, 180)
        return self

    def kinscore(self, party, *arguments, exits=0):
        """Run a command in a party's folder, with that party's version, and return what it printed."""
        output = self.folder / "stdout"
        process = self._spawn(party, arguments, output)
        process.join()
        assert process.exitcode == exits, (self.folder / party / "stderr.log").read_text()[-2000:]
        return output.read_text()

    def json(self, party, *arguments, exits=0):
        return json.loads(self.kinscore(party, *arguments, "--json", exits=exits))

    def released_program(self, function, *arguments):
        """Call `function(client, *arguments)` under the release, with its `Client`.

        Only the function's source travels, so it does its own imports. Arguments and value are JSON.
        """
        program = f"""{textwrap.dedent(inspect.getsource(function))}
import json, sys, kinscore_coordinator
with kinscore_coordinator.Client(sys.argv[1]) as client:
    print(json.dumps({function.__name__}(client, *json.loads(sys.argv[2]))))
"""
        values = json.dumps(arguments, default=str)
        command = [released_python(), "-I", "-c", program, self.folder / "operator", values]
        return json.loads(subprocess.check_output(command))

    def wait(self, study):
        return self.client.wait(study, timeout=240)

    def rho(self, site, study):
        """What the site's ledger has charged for the study."""
        entries = self.json(site, "site", "status")["studies"]
        return sum(entry["rho"] for entry in entries if entry["study"] == study)

    def audit(self, site, event, study):
        """The site's audit entries of one event, such as "sent", in the study."""
        entries = AuditLog(self.folder / site).entries()
        return [entry for entry in entries if (entry["event"], entry.get("study")) == (event, study)]

    def _spawn(self, party, arguments, output):
        python = str(released_python()) if party in self._released else None
        arguments = [*map(str, arguments), "--dir", str(self.folder / party)]
        process = PROCESSES.Process(
            target=_command, args=(arguments, python, output, self.folder / party / "stderr.log")
        )
        process.start()
        return process

    def _all_online(self):
        assert all(process.is_alive() for process in self._processes), f"see stderr.log under {self.folder}"
        try:
            return {site.name for site in self.client.sites() if site.online} == set(SITES)
        except KinscoreError:
            return False
