"""Run every command of the administrator's and the operator's page, as one federation's life."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from kinscore.errors import KinscoreError
from kinscore_coordinator import Client
from kinscore_wire.pki.identity import Identity
from tests.commands import Command, sit_down
from tests.federation import until, write_site
from tests.postgres import free_port

DOCS = Path(__file__).parents[2] / "docs"
MEMBERS = ("st-mary", "lakeside", "riverside", "northgate", "westfield")


def blocks(page, language):
    """Each section's blocks of code, by its heading."""
    sections = re.findall(r"^## (.+?)\n(.*?)(?=^## |\Z)", (DOCS / page).read_text(), re.M | re.S)
    found = {heading: re.findall(rf"```{language}\n(.*?)```", text, re.S) for heading, text in sections}
    return {heading: code for heading, code in found.items() if code}


class Tally:
    """What all the readers together have typed and handed over."""

    def __init__(self):
        self.commands, self.files = [], []

    def hand_over(self, giver, name, taker, as_name=None):
        self.files.append(name)
        shutil.copy(giver.folder / name, taker.folder / (as_name or name))

    def take(self):
        """The approvals, the other commands and the files since the last time."""
        approvals = sum(words[:2] == ["site", "approve"] for words in self.commands)
        counts = approvals, len(self.commands) - approvals, len(self.files)
        self.commands, self.files = [], []
        return counts


class Reader:
    """Someone who follows a page in a folder of their own, and answers yes once for each command."""

    def __init__(self, page, folder, stack, tally, words):
        self.sections, self.folder = blocks(page, "sh"), folder
        self._stack, self._tally, self._words = stack, tally, dict(words)
        self.unread = {(heading, n) for heading, code in self.sections.items() for n in range(len(code))}
        folder.mkdir()

    def follow(self, heading, block=0, wait=True):
        """Returns the output. A last command that serves or is not waited for is returned while it runs."""
        self.unread.discard((heading, block))
        *lines, last = self.sections[heading][block].replace("\\\n", "").splitlines()
        output = "".join(map(self._type, lines))
        if not wait or re.search(r" (--)?run ", last):
            return self._start(last)
        return output + self._type(last)

    def _start(self, line, stdout=None):
        for word, meant in self._words.items():
            line = line.replace(word, meant)
        program, *words = shlex.split(line)
        assert program == "kinscore"
        self._tally.commands.append(words)
        return self._stack.enter_context(
            Command(*words, prepare=partial(sit_down, self.folder, "y\n", stdout))
        )

    def _type(self, line):
        variable, command = re.fullmatch(r"(?:(\w+)=\$\()?(.*?)\)?", line).groups()
        status, output = self._start(command, variable and self.folder / variable).finish()
        assert status == 0, (line, output)
        if variable:
            self._words[f"${variable}"] = (self.folder / variable).read_text().strip()
        return output


def test_the_pages_commands_take_a_federation_from_set_up_to_withdrawal(tmp_path):
    words = {"kinscore.example.org": "127.0.0.1", "0.0.0.0": "127.0.0.1", "7443": str(free_port())}
    with ExitStack() as stack:
        tally = Tally()
        hub = Reader("operator.md", tmp_path / "hub", stack, tally, words | {"readmitted": "sick"})
        sites = {
            name: Reader("site-admin.md", tmp_path / name, stack, tally, words | {"st-mary": name})
            for name in (*MEMBERS, "hilltop", "valley")
        }
        mary, valley = sites["st-mary"], sites["valley"]
        write_site(hub.folder / "pilot.csv", seed=99, rows=2000)
        for seed, site in enumerate(sites.values()):
            write_site(site.folder / "patients.csv", seed)

        def join(*names):
            agents = []
            for name in names:
                tally.hand_over(hub, f"{name}.invitation", sites[name])
                agents.append(sites[name].follow("Join"))
            until(lambda: all("waiting for admission" in agent.output for agent in agents), 180)
            return agents

        def approve(*names):
            def all_are_asked():
                newest = client.studies()[-1:]
                return {m.name for study in newest for m in study.members if m.state == "pending"} == set(
                    names
                )

            until(all_are_asked, 180)
            pages = [sites[name].follow("Approve a study") for name in names]
            assert all("What it costs" in page and page.count("[y/N]") == 1 for page in pages)
            return pages

        coordinator = hub.follow("Set up")
        until(lambda: "listening" in coordinator.output, 120)
        client = stack.enter_context(Client(hub.folder / "operator"))
        hub.follow("Invite sites")
        draft = hub.folder / "schema.toml"
        draft.write_text(draft.read_text().replace("\ndraft = true", ""))
        hub.follow("Invite sites", 1)
        agent, *_ = join(*MEMBERS)
        assert hub.follow("Admit them").count("Admitted") == 5
        first = hub.follow("Run a study", wait=False)
        approve(*MEMBERS)
        status, shown = first.finish()
        assert status == 0 and all(name in shown for name in MEMBERS)
        assert (client.studies()[0].state, client.studies()[0].pairs_done) == ("done", 10)
        approvals, others, files = tally.take()
        assert approvals + others <= 20 and files <= 5

        review = " ".join(mary.follow("Check and review").split())
        assert all(w in review for w in ("age, pulse, ward", "epsilon 4.89", "outbound TCP to 127.0.0.1"))
        hub.follow("Plan and follow a study")
        assert '"member":"st-mary"' in hub.follow("Read the result")
        assert "<html" in (hub.folder / "study.html").read_text()
        ((example,),) = blocks("operator.md", "python").values()
        printed = subprocess.check_output(
            [sys.executable, "-c", example], cwd=hub.folder, text=True, timeout=120
        )
        assert len(re.findall(r"^\S+ \S+ 0\.", printed, re.M)) == 10
        until(lambda: "result received" in (mary.folder / "site/audit.jsonl").read_text())
        seen = mary.follow("See what happened")
        assert all(w in seen for w in ("rho 0.5 (epsilon", "kind=summary  to=coordinator", "is intact"))

        tally.take()
        hub.follow("Add a site")
        join("hilltop")
        resuming = hub.follow("Add a site", 1, wait=False)
        assert all("Joins: hilltop" in page for page in approve(*MEMBERS, "hilltop")[:-1])
        assert "done, 15 of 15 pairs" in resuming.finish()[1]
        approvals, others, files = tally.take()
        assert (approvals, files) == (6, 1) and others <= 4

        with (sites["lakeside"].folder / "site/mapping-1.toml").open("a") as mapping:
            mapping.write("\n[columns.pulse]\noffset = 2\n")
        assert "changed its data or mapping" in hub.follow("Ask again").partition("[y/N]")[0]
        costs = [page.partition("What it costs")[2] for page in approve(*MEMBERS, "hilltop")]
        assert [re.search(r"rho [\d.]+", cost)[0] for cost in costs] == ["rho 0", "rho 0.5", *["rho 0"] * 4]
        client.cancel(client.studies()[-1].id)

        assert re.search(r"rho +0\.5 +2\.5 +2 ", mary.follow("Next quarter"))
        hub.follow("Next quarter")
        assert "cancelled" in hub.follow("Next quarter", 1)

        schema = (hub.folder / "schema.toml").read_text()
        (hub.folder / "schema-v2.toml").write_text(schema.replace('"south"', '"south", "west"'))
        hub.follow("Change the schema")
        until(lambda: "new schema" in agent.output)
        assert "Approved schema 2" in mary.follow("When the schema changes")

        tally.hand_over(hub, "schema.toml", valley)
        valley.follow("Join by files")
        tally.hand_over(valley, "site/request.csr", hub, "valley.csr")
        hub.follow("By files")
        tally.hand_over(hub, "valley.credential.json", valley)
        valley.follow("Join by files", 1)
        until(
            lambda: "valley" in _online(client) and "valley" in (mary.folder / "site/roster.json").read_text()
        )
        assert "Joins: valley" in mary.follow("When members change")

        before = Identity.load(mary.folder / "site").holder.expires
        hub.follow("Renew and revoke")
        until(lambda: Identity.load(mary.folder / "site").holder.expires > before)
        until(lambda: _online(client) == {*MEMBERS, "valley"})
        assert "site's data: 3" in mary.follow("Leave")
        assert agent.finish()[0] == 0
        assert "site withdrawn  site=st-mary" in hub.follow("Watch it")
        assert hub.unread == mary.unread & valley.unread == set()


def _online(client):
    try:
        return {site.name for site in client.sites() if site.online}
    except KinscoreError:
        return set()
