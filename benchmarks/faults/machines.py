"""Processes that die, networks that fail, and disks that fill or rot."""

import random
import time
from functools import partial

from benchmarks.faults.trial import Kind
from kinscore.errors import KinscoreError
from kinscore_coordinator.calls import health
from kinscore_wire.program.audit import AuditLog
from tests import tampering


class Kill(Kind):
    def plant(self):
        return partial(tampering.at_step, self.fault.step, tampering.die)

    def is_due(self):
        return not self.fed.processes[self.party].is_alive()

    def strike(self):
        self.fed.kill(self.party)
        self.while_down()
        self.trial.restart(self.party)

    def while_down(self):
        pass


class KillCoordinator(Kill):
    at_coordinator = True


class Cut(Kind):
    def strike(self):
        self.fed.relays[self.party].cut()


class Pause(Kind):
    def strike(self):
        self.fed.relays[self.party].pause(3)


class BlackHole(Kind):
    def strike(self):
        self.fed.relays[self.party].black_hole()


class _FullDisk(Kind):
    def plant(self):
        return partial(tampering.at_step, self.fault.step, tampering.fill_disk)

    def is_due(self):
        return tampering.is_disk_full(self.fed.processes[self.party])

    def strike(self):
        self.while_full()
        time.sleep(0.5)
        tampering.free_disk(self.fed.processes[self.party])

    def while_full(self):
        pass


class CoordinatorDisk(_FullDisk):
    at_coordinator = True

    def while_full(self):
        try:
            health.probe(self.folder)
        except KinscoreError as error:
            assert "cannot use its disk" in str(error), error
        else:
            raise AssertionError("it says that it is serving")


class AgentDisk(_FullDisk):
    def check(self, status):
        self.fed.kill(self.party)
        code, said = self.command("run", prepare=tampering.fill_disk)
        assert code == 1 and "File too large" in said and "backup" not in said, said
        # A study can end before a site whose disk was full has its result.
        self.trial.restart(self.party)
        super().check(status)


class DamagedLog(Kind):
    """A line of a site's audit log rots. Later, the log is deleted."""

    def strike(self):
        log = AuditLog(self.folder)
        with log.held(), log.path.open("r+b") as file:
            lines = file.readlines()
            file.seek(sum(map(len, lines[: random.Random(self.fault.later).randrange(len(lines))])) + 20)
            file.write(b"\xff\0\xff")

    def check(self, status):
        assert (status.state, status.pairs_done) == ("done", 3), status
        self.trial.check_nothing_lost()
        self.trial.check_paid(self.party, 1)
        self.fed.kill(self.party)
        log = AuditLog(self.folder)
        code, said = self.command("audit")
        shown = sum(line[:5].strip().isdigit() for line in said.splitlines())
        assert (code, shown) == (1, log.path.read_bytes().count(b"\n") - 1), said
        log.path.unlink()
        log.head_path.unlink()
        assert self.command("audit")[0] == 1
