"""Run every command of the administrator's and the operator's page, as one federation's life."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from kinscore.data.draft.drafting import draft, profile
from kinscore.errors import KinscoreError
from kinscore_coordinator import Client
from kinscore_site.ledger import Ledger
from tests.federation import until, write_site
from tests.postgres import free_port

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    """Each section's code, by its heading."""
    sections = re.findall(r"^## (.+?)\n(.*?)(?=^## |\Z)", (DOCS / page).read_text(), re.M | re.S)
    found = {heading: re.findall(rf"```{language}\n(.*?)```", text, re.S) for heading, text in sections}
    return {heading: "".join(code) for heading, code in found.items() if code}


class Reader:
    """Someone who follows a page in a folder of their own, and answers yes."""

    def __init__(self, page, folder, stack, words):
        self.sections, self.folder, self._stack, self._words = blocks(page, "sh"), folder, stack, words
        self.unread = set(self.sections)
        self._environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        folder.mkdir()

    def follow(self, heading, wait=True):
        self.unread.discard(heading)
        text, output = self.sections[heading].replace("\\\n", ""), ""
        for word, meant in self._words.items():
            text = text.replace(word, meant)
        for line in text.splitlines():
            variable, command = re.fullmatch(r"(?:(\w+)=\$\()?(.*?)\)?", line).groups()
            process = self._stack.enter_context(
                subprocess.Popen(
                    ["bash", "-c", f"exec {command}"],
                    cwd=self.folder,
                    env=self._environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            self._stack.callback(process.kill)
            if " run " in command or not wait:
                return process
            printed = process.communicate("y\n", timeout=240)[0]
            assert process.returncode == 0, line
            output += printed
            if variable:
                self._environment[variable] = printed.strip()
        return output


def waits_for_approval(reader):
    ledger = Ledger(reader.folder / "site")
    states = [entry.state for entry in ledger.entries()]
    ledger.close()
    return "pending" in states


def test_the_pages_commands_take_a_federation_from_set_up_to_withdrawal(tmp_path):
    words = {"kinscore.example.org": "127.0.0.1", "0.0.0.0": "127.0.0.1", "7443": str(free_port())}
    with ExitStack() as stack:
        hub = Reader("operator.md", tmp_path / "hub", stack, words)
        names = ("st-mary", "lakeside", "hilltop")
        sites = {
            name: Reader("site-admin.md", tmp_path / name, stack, words | {"st-mary": name}) for name in names
        }
        mary, lakeside, hilltop = sites.values()
        files = [write_site(site.folder / "patients.csv", seed) for seed, site in enumerate(sites.values())]
        schema, _ = draft(
            [profile(name, path, label="sick") for name, path in zip(names, files, strict=True)]
        )
        for reader in (hub, *sites.values()):
            (reader.folder / "schema.toml").write_text(schema.to_toml())

        def join(name):
            shutil.copy(hub.folder / f"{name}.credential.json", sites[name].folder)
            return sites[name].follow("Join")

        def approve(*readers):
            for reader in readers:
                until(lambda: waits_for_approval(reader), 120)  # noqa: B023
                assert "What it costs" in reader.follow("Approve a study")

        hub.follow("Set up")
        for name, site in sites.items():
            review = " ".join(site.follow("Set up").split())
            shutil.copy(site.folder / "site/request.csr", hub.folder / f"{name}.csr")
        assert all(
            words in review for words in ("age, pulse, ward", "epsilon 5.23", "outbound TCP to 127.0.0.1")
        )
        hub.follow("Admit sites")
        agent, _ = join("st-mary"), join("lakeside")
        client = stack.enter_context(Client(hub.folder / "operator"))
        until(lambda: _online(client) == 2, 120)

        hub.follow("Run a study")
        approve(mary, lakeside)
        assert '"member":"st-mary"' in hub.follow("Read the result")
        assert "<html" in (hub.folder / "study.html").read_text()
        (example,) = blocks("operator.md", "python").values()
        printed = subprocess.check_output(
            [sys.executable, "-c", example], cwd=hub.folder, text=True, timeout=120
        )
        assert printed.startswith("st-mary lakeside 0.")
        seen = mary.follow("See what happened")
        assert all(
            words in seen for words in ("rho 0.5 (epsilon", "kind=summary  to=coordinator", "is intact")
        )

        hub.sections["A later site"] = "kinscore federation sign hilltop.csr --dir authority"
        hub.follow("A later site")
        join("hilltop")
        for site in (mary, lakeside):
            roster = site.folder / "site/roster.json"
            until(lambda: roster.exists() and "hilltop" in roster.read_text(), 120)  # noqa: B023
            assert "Joins: hilltop" in site.follow("When members change")
        resuming = hub.follow("Add a site, or try again", wait=False)
        approve(mary, lakeside, hilltop)
        assert "done, 3 of 3 pairs" in resuming.communicate(timeout=240)[0]

        assert re.search(r"rho +0\.5 +2\.5 +2 ", mary.follow("Next quarter"))
        assert "cancelled" in hub.follow("Next quarter")
        hub.follow("Renew and revoke")
        until(lambda: _online(client) == 2)
        assert "site's data: 2" in mary.follow("Leave")
        assert agent.wait(120) == 0
        assert "site withdrawn  site=st-mary" in hub.follow("Watch it")
        assert hub.unread == mary.unread == set()


def _online(client):
    try:
        return sum(site.online for site in client.sites())
    except KinscoreError:
        return 0
