"""Slips that could undo what a site chose, made once a study has ended."""

import os
import shutil
from functools import partial
from pathlib import Path

from benchmarks.faults.trial import RHO, Kind
from tests import tampering
from tests.commands import Command, command, sit_down
from tests.federation import until


class _Slip(Kind):
    def strike(self):
        pass

    def as_authority(self, *arguments):
        code, said = command(
            "federation", *arguments, "--dir", "authority", prepare=partial(sit_down, self.fed.folder)
        )
        assert code == 0, said

    def publish(self):
        self.as_authority("publish", "--coordinator", self.fed.address, "--schema", self.fed.schema_path)

    def join(self, name, folder, **options):
        invitation, data = self.fed.folder / f"{name}.invitation", self.fed.files[self.party]
        return command("site", "join", invitation, "--data", data, "--dir", folder, **options)


class RestoredAfterWithdrawal(_Slip):
    def strike(self):
        assert self.command("backup", self.fed.folder / "backup")[0] == 0

    def check(self, status):
        super().check(status)
        assert self.command("withdraw", "--yes")[0] == 0
        self.fed.kill(self.party)
        shutil.rmtree(self.folder)
        shutil.copytree(self.fed.folder / "backup", self.folder)
        for _ in range(2):
            code, said = self.command("run")
            assert code == 2 and "has withdrawn" in said, said
            self.command("reconcile")
        assert [site.name for site in self.fed.client.sites() if site.withdrawn] == [self.party]


class InvitedAgain(_Slip):
    """The site loses its folder, and joins anew under its name."""

    def check(self, status):
        super().check(status)
        self.fed.kill(self.party)
        shutil.rmtree(self.folder)
        self.publish()
        self.as_authority("revoke", self.party)
        self.as_authority("invite", self.party)
        assert self.join(self.party, self.folder)[0] == 0
        self.as_authority("admit")
        code, said = self.command("run")
        assert code == 2 and "site reconcile" in said, said
        assert self.command("reconcile")[0] == 0
        assert self.fed.site(self.party).ledger.spent().rho == RHO


def _at_rename(number, action):
    """Each file that joining writes arrives by a rename."""
    replace, count = os.replace, iter(range(1000))

    def counted(*arguments, **options):
        if next(count) == number:
            action()
        replace(*arguments, **options)

    os.replace = counted
    Path.replace = lambda path, target: counted(path, target)


class InterruptedJoin(_Slip):
    """A newcomer's `site join` is killed, or meets a full disk, and is run again."""

    RENAMES = 12

    def check(self, status):
        super().check(status)
        folder, action = self.fed.folder / "new", (tampering.die, tampering.fill_disk)[self.fault.step % 2]
        self.publish()
        self.as_authority("invite", "new")
        self.join("new", folder, prepare=partial(_at_rename, self.fault.later % self.RENAMES, action))
        code, said = self.join("new", folder)
        assert code == 0, said
        self.as_authority("admit")
        with Command("site", "run", "--dir", folder) as agent:
            until(lambda: not agent.process.is_alive() or "new" in self.fed.online())
            assert agent.process.is_alive(), agent.output
        assert command("site", "audit", "--dir", folder)[0] == 0
