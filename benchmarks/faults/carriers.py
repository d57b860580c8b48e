"""What befalls a folder on its way. One site goes by folder, or all do, and one trip meets the fault."""

import shutil
from contextlib import suppress
from functools import partial

from benchmarks.faults.trial import SITES, Kind
from kinscore.errors import KinscoreError
from kinscore_coordinator.studies.scheduler import Scheduler
from kinscore_wire.letters.folder import path_of
from tests import tampering
from tests.commands import command
from tests.federation import COORDINATOR, until


class _OnATrip(Kind):
    @classmethod
    def by_folder(cls, fault):
        return SITES if fault.later % 3 == 0 else ("c",) if fault.party == COORDINATOR else (fault.party,)

    def plant(self):
        return tampering.together

    def begin(self):
        self.sites, self.trips, self.earlier = self.fed.by_folder, 0, {}
        self.site = self.party if self.party in self.sites else self.sites[-1]
        self.way = ("to-site", "from-site")[self.fault.later % 2]
        self.path = path_of(self.fed.stick, self.site, self.way)
        for name in self.sites:
            self.exchange(name)
        self.fed.carry()

    def is_due(self):
        """The trips before the fault."""
        if self.trial.study and self.trips < self.fault.step % (8 if len(self.sites) > 1 else 2):
            self.watch()
            return False
        return bool(self.trial.study)

    def strike(self):
        self.carry()
        if self.way == "from-site":
            self.exchange(self.site)
        self.befall()

    def watch(self):
        self.trips += 1
        self.carry()
        for name in self.sites:
            self.exchange(name)
        self.carry()

    def check(self, status):
        for _ in range(2):
            self.watch()
        super().check(status)

    def carry(self):
        if self.path.exists():
            self.earlier.setdefault("content", self.path.read_bytes())
        return " ".join(self.fed.carry())

    def exchange(self, name):
        code, said = command(
            "site",
            "exchange",
            self.fed.stick,
            "--yes",
            "--dir",
            self.fed.folders[name],
            prepare=self.trial.witness,
        )
        assert code == 0, said
        return said

    def refusal(self):
        """What the file's reader says of it."""
        if self.way == "from-site":
            return self.carry()
        return command("site", "exchange", self.fed.stick, "--yes", "--dir", self.fed.folders[self.site])[1]


class Lost(_OnATrip):
    def befall(self):
        shutil.rmtree(self.fed.stick)


class Stale(_OnATrip):
    def befall(self):
        self.watch()
        self.path.write_bytes(self.earlier["content"])
        assert "older than" in (said := self.refusal()), said


class CarriedTwice(_OnATrip):
    def befall(self):
        self.refusal()
        assert " before" in (said := self.refusal()), said


class HalfCopied(_OnATrip):
    def befall(self):
        content = self.path.read_bytes()
        self.path.write_bytes(content[: len(content) * (self.fault.later % 10) // 10])
        assert "incomplete" in (said := self.refusal()), said


class KilledExchange(_OnATrip):
    """Just before or just after it pays, or with its replies made and not yet written."""

    def befall(self):
        self.carry()
        deaths = [partial(tampering.at_step, step, tampering.die) for step in (0, 1)]
        deaths += (
            partial(tampering.at_step_named, step, tampering.die) for step in ("contribute", "deliver")
        )
        home = self.fed.folders[self.site]
        command(
            "site", "exchange", self.fed.stick, "--yes", "--dir", home, prepare=deaths[self.fault.later % 4]
        )


def _die_in_a_carry(armed, after):
    """Once the flag is set: before it takes a folder's replies, or after, with the folder not yet noted."""
    take = Scheduler.take_carried

    async def taking(*arguments):
        if armed.exists() and not after:
            tampering.die()
        outcomes = await take(*arguments)
        if armed.exists():
            tampering.die()
        return outcomes

    Scheduler.take_carried = taking


class KilledInCarry(_OnATrip):
    at_coordinator = True

    def plant(self):
        self.armed = self.fed.folder / "armed"
        return partial(_die_in_a_carry, self.armed, self.fault.step // 8 % 2)

    def befall(self):
        self.armed.touch()
        with suppress(KinscoreError):
            for _ in range(3):
                self.watch()
        self.armed.unlink()
        self.fed.kill(COORDINATOR)
        self.trial.restart(COORDINATOR)
        until(lambda: self.fed.online() is not None)
