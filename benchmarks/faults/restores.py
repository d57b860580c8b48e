"""Backups that are put back, and copies that run beside their original."""

import shutil
from functools import partial

from benchmarks.faults.machines import Kill, KillCoordinator
from benchmarks.faults.trial import SITES, Kind
from kinscore.errors import InputError
from kinscore_coordinator.config import CoordinatorConfig
from tests import tampering
from tests.commands import Command, command
from tests.federation import COORDINATOR, until
from tests.postgres import free_port


class _Restore(Kind):
    def rejoin(self):
        """Start the agent as if nothing had happened. Only if it refuses is the ledger reconciled."""
        log = self.folder / "stderr.log"
        log.write_text("")
        self.trial.restart(self.party)
        agent = self.fed.processes[self.party]
        until(lambda: not agent.is_alive() or '"connected"' in log.read_text())
        if '"connected"' not in log.read_text():
            assert "kinscore site reconcile" in log.read_text(), log.read_text()
            assert self.command("reconcile")[0] == 0
            self.trial.restart(self.party)

    def check(self, status):
        """The restored site may have lost its part in the study. It must be able to join the next one."""
        client = self.fed.client
        self.trial.check_nothing_lost()
        try:
            following = client.repeat(status.id).id
        except InputError:
            following = self.trial.submit()
        assert (ended := self.fed.wait(following)).state == "done", ended
        for name in SITES:
            # A site that lost its first payment with the study pays for that study again, and then the next.
            self.trial.check_paid(name, 3 if name == self.party else 2)


class LedgerWithoutWal(_Restore, Kill):
    def strike(self):
        self.fed.kill(self.party)
        for journal in self.folder.glob("ledger.sqlite-*"):
            journal.unlink()
        self.rejoin()


class OlderLedger(_Restore):
    """A backup at the fault's step, and its restore some steps later or after the study."""

    restored = False

    def plant(self):
        die = partial(tampering.at_step, self.fault.step + self.fault.later, tampering.die)
        return partial(tampering.together, super().plant(), die)

    def strike(self):
        self.backup = self.fed.folder / "backup"
        assert self.command("backup", self.backup)[0] == 0

    def watch(self):
        if not (self.restored or self.fed.processes[self.party].is_alive()):
            self.restore()

    def check(self, status):
        if not self.restored:
            self.restore()
        super().check(status)

    def restore(self):
        self.restored = True
        self.fed.kill(self.party)
        self.put_back()
        self.rejoin()

    def put_back(self):
        for file in self.folder.glob("ledger.sqlite*"):
            file.unlink()
        shutil.copy2(self.backup / "ledger.sqlite", self.folder)


class OlderFolder(OlderLedger):
    def put_back(self):
        shutil.rmtree(self.folder)
        shutil.copytree(self.backup, self.folder)


class SecondAgent(Kind):
    def strike(self):
        self.copy = self.fed.folder / "copy"
        assert self.command("backup", self.copy)[0] == 0
        self.second = self.trial.stack.enter_context(Command("site", "run", "--dir", self.copy))
        until(lambda: "Another agent is connected" in self.second.output)

    def check(self, status):
        super().check(status)
        assert '"connected"' not in self.second.output


class SecondCoordinator(Kind):
    at_coordinator = True

    def strike(self):
        copy = self.fed.folder / "copy"
        shutil.copytree(self.folder, copy, ignore=shutil.ignore_patterns("coordinator.sqlite*"))
        database = f"sqlite:///{self.folder / 'coordinator.sqlite'}"
        config = CoordinatorConfig(format=1, listen=f"127.0.0.1:{free_port()}", database=database)
        (copy / "coordinator.toml").write_text(config.commented())
        code, said = command(COORDINATOR, "run", "--dir", copy)
        assert code and "Another coordinator is using this database" in said, said


class EmptyDatabase(KillCoordinator):
    def while_down(self):
        files = {file: file.read_bytes() for file in self.folder.glob("coordinator.sqlite*")}
        (self.folder / "coordinator.sqlite").write_bytes(b"")
        code, said = self.command("run")
        assert code and "is empty" in said, said
        for file, content in files.items():
            file.write_bytes(content)
