"""What operators and administrators do, or leave undone, while a study runs."""

import os
import signal
import tempfile
import time
from functools import partial

from benchmarks.faults.trial import RHO, SITES, Kind
from tests.commands import Command, command
from tests.federation import COORDINATOR, until


class SpentPartner(Kind):
    """A site with budget for one study is asked for two more, whose every pair needs it."""

    def plant(self):
        self.fed.set_policy(self.party, max_rho_total=RHO)
        return super().plant()

    def strike(self):
        self.rivals = [self.trial.submit(focus=self.party) for _ in range(2)]

    def check(self, status):
        ended = [status, *map(self.fed.wait, self.rivals)]
        self.trial.check_nothing_lost()
        assert sum(study.state == "done" for study in ended) == 1, ended
        for name in SITES:
            # The first study has a pair that does not need that site.
            self.trial.check_paid(name, 1 if name == self.party or status.state == "done" else 2)


class CancelledStudy(Kind):
    """A second study waits for a person at the site, and is cancelled, perhaps while the agent is away."""

    def strike(self):
        pass

    def check(self, status):
        super().check(status)
        self.fed.set_policy(self.party, approval="manual")
        site, waiting = self.fed.site(self.party), self.trial.submit(focus=self.party)
        until(lambda: self._answer(waiting) == "pending")
        if self.fault.later % 2:
            self.fed.kill(self.party)
        self.end(waiting)
        if self.fault.later % 2:
            self.trial.restart(self.party)
        until(lambda: site.entry(waiting).state == "closed")
        code, said = self.command("approve", waiting, "--yes")
        assert code and "cancelled or ran out of time" in said, said
        for name in SITES:
            self.trial.check_paid(name, 1)

    def end(self, study):
        self.fed.client.cancel(study)

    def _answer(self, study):
        return next(m.state for m in self.fed.client.status(study).members if m.name == self.party)


class ExpiredStudy(CancelledStudy):
    """Its time for approval runs out while the coordinator is down."""

    SECONDS = 8
    config = {"approval_days": SECONDS / 86_400}  # noqa: RUF012

    def end(self, study):
        self.fed.kill(COORDINATOR)
        time.sleep(self.SECONDS)
        self.trial.restart(COORDINATOR)
        until(lambda: self.fed.online() is not None)
        assert "approved the study in time" in self.fed.wait(study, timeout=self.SECONDS - 1).reason


class Withdrawal(Kind):
    def strike(self):
        assert self.command("withdraw", "--yes")[0] == 0
        self.trial.finished = {pair: s for pair, s in self.trial.finished.items() if self.party not in pair}

    def check(self, status):
        client, others = self.fed.client, [name for name in SITES if name != self.party]
        assert (status.state, status.pairs_done) == ("partial", 1), status
        self.trial.check_nothing_lost()
        assert any(f"{self.party} withdrew" in warning for warning in client.result(status.id).warnings)
        assert [site.name for site in client.sites() if site.withdrawn] == [self.party]
        for name in others:
            self.trial.check_paid(name, 1)
        assert [member.name for member in client.status(self.trial.submit()).members] == others


class OddArguments(Kind):
    """An id that is not UTF-8, and a study that is to wait for nobody."""

    def strike(self):
        odd = os.fsdecode(b"\xff" + self.trial.study.encode())
        for code, said in (
            command("study", ("status", "result", "cancel", "resume")[self.fault.later % 4], odd, *self._dir),
            self.command(("result", "approve")[self.fault.later % 2], odd),
        ):
            assert code == 2 and "UTF-8" in said, said

    def check(self, status):
        super().check(status)
        self.fed.kill(self.party)
        until(lambda: self.party not in self.fed.online())
        options = ("--schema", self.fed.schema_path, "--focus", self.party, "--patience", 0, "--wait")
        code, said = command("study", "submit", *options, *self._dir)
        assert code == 1 and "offline for 0 s" in said, said

    @property
    def _dir(self):
        return "--dir", self.fed.operator


def _own_group(scratch):
    os.setsid()
    tempfile.tempdir = str(scratch)


class QuitSimulation(Kind):
    """Ctrl-\\ reaches a simulation that runs beside the study, at a seeded moment after it has made keys."""

    def strike(self):
        scratch = self.fed.folder / "scratch"
        scratch.mkdir()
        arguments = ("simulate", *self.fed.files.values(), "--label", "sick", "--mode", "blind")
        with Command(*arguments, prepare=partial(_own_group, scratch)) as simulation:
            until(lambda: list(scratch.glob("*/*/key.pem")))
            time.sleep(self.fault.later / 1000)
            os.killpg(simulation.process.pid, signal.SIGQUIT)
            assert simulation.finish()[0] == 128 + signal.SIGQUIT
        assert not list(scratch.glob("kinscore-*"))
