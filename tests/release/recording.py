"""A copy of a federation that a release recorded, in which every party runs today's code."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

from kinscore.errors import KinscoreError
from kinscore_coordinator import Client
from tests.federation import COORDINATOR, PROCESSES, until
from tests.postgres import free_port
from tests.release.keys import restore_key, write_key

RECORDED = Path(__file__).parent / "recorded"
VERSIONS = ("1", "2")
"""Of commits 3e56a4d and e95136a."""
SITES = ("Ashby", "Brook", "Cedar", "Dale")
"""Dale approves each study by hand."""


def index(version):
    return json.loads((RECORDED / version / "index.json").read_text())


def printed(version, name):
    """What a command of that release printed."""
    return json.loads((RECORDED / version / "printed" / f"{name}.json").read_text())


def prints(pattern):
    """The version and the name of each file in `printed` that matches."""
    return sorted((path.parts[-3], path.stem) for path in RECORDED.glob(f"*/printed/{pattern}"))


def _command(arguments, output, log):
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    from kinscore_cli.main import main

    sys.argv = ["kinscore", *arguments]
    main()


class Recording:
    def __init__(self, folder, version):
        self.folder, self.version, self._processes = Path(folder), version, []
        self.studies = index(version)["studies"]
        """Their ids, by names such as "done", "blind", "partial", "waiting" and "interrupted"."""
        shutil.copytree(RECORDED / version, self.folder, dirs_exist_ok=True)
        write_key(self.folder / "authority" / "authority-key.pem")
        for invitation in self.folder.glob("*.invitation"):
            restore_key(invitation)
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
        for party in (COORDINATOR, *SITES):
            role = "site" if party in SITES else party
            self._processes.append(self._spawn(party, [role, "run"], os.devnull))
        until(self._all_online, 180)
        return self

    def kinscore(self, party, *arguments, exits=0):
        """Run a command in a party's folder, and return what it printed."""
        output = self.folder / "stdout"
        process = self._spawn(party, arguments, output)
        process.join()
        assert process.exitcode == exits, (self.folder / party / "stderr.log").read_text()[-2000:]
        return output.read_text()

    def json(self, party, *arguments, exits=0):
        return json.loads(self.kinscore(party, *arguments, "--json", exits=exits))

    def wait(self, study):
        return self.client.wait(study, timeout=240)

    def rho(self, site, study):
        """What the site's ledger has charged for the study."""
        entries = self.json(site, "site", "status")["studies"]
        return sum(entry["rho"] for entry in entries if entry["study"] == study)

    def _spawn(self, party, arguments, output):
        arguments = [*map(str, arguments), "--dir", str(self.folder / party)]
        log = self.folder / party / "stderr.log"
        process = PROCESSES.Process(target=_command, args=(arguments, output, log))
        process.start()
        return process

    def _all_online(self):
        assert all(process.is_alive() for process in self._processes), f"see stderr.log under {self.folder}"
        try:
            return {site.name for site in self.client.sites() if site.online} == set(SITES)
        except KinscoreError:
            return False
