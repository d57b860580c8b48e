"""One study with one fault in it, and the checks that hold for every kind of fault."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from benchmarks.faults import witness
from kinscore.errors import KinscoreError
from kinscore_wire.letters.keys import STUDY_KEYS
from tests import tampering
from tests.commands import command
from tests.federation import COORDINATOR, Federation, until

SITES = ("a", "b", "c")
STEPS = {COORDINATOR: 200, "a": 60, "b": 36, "c": 36}
"""About the steps that each party takes. A step that is never reached is drawn again."""
RHO = 0.5


@dataclass(frozen=True)
class Fault:
    kind: str
    party: str
    step: int
    later: int = 1
    """For a fault in two parts, such as a backup and its restore: the steps between them."""
    sample: str = "real"

    @classmethod
    def draw(cls, kind, at_coordinator, generator):
        party = COORDINATOR if at_coordinator else generator.choice(SITES)
        step, later = generator.randrange(STEPS[party]), generator.randrange(1, STEPS[party])
        return cls(kind, party, step, later, generator.choice(("real", "stand-in")))


class Kind:
    """By default the party stands still at its step while `strike` runs, and the study ends unharmed."""

    at_coordinator = False
    config = None
    """Of the coordinator."""

    def __init__(self, trial):
        self.trial, self.fed, self.fault = trial, trial.fed, trial.fault
        self.party, self.folder = trial.fault.party, trial.fed.folders[trial.fault.party]
        self.flag = trial.fed.folder / "held"

    @classmethod
    def by_folder(cls, fault):
        return ()

    def plant(self):
        """What runs first in the party's process."""
        return partial(tampering.at_step, self.fault.step, partial(tampering.hold, self.flag))

    def begin(self):
        """Once the parties run, and before the study is submitted."""

    def is_due(self):
        return self.flag.exists()

    def strike(self):
        raise NotImplementedError

    def watch(self):
        """Called again and again after the strike, while the study runs."""

    def check(self, status):
        self.trial.check_unharmed(status)

    def command(self, *arguments, **options):
        """As the party's administrator."""
        group = COORDINATOR if self.party == COORDINATOR else "site"
        return command(group, *arguments, "--dir", self.folder, **options)


class Trial:
    def __init__(self, folder, fault, kind, patience):
        self.fault, self._deadline = fault, time.monotonic() + patience
        self.stack = ExitStack()
        self.fed = self.stack.enter_context(
            Federation(folder, SITES, link={}, coordinator=kind.config, by_folder=kind.by_folder(fault))
        )
        self._releases = folder / "releases.jsonl"
        self._releases.touch()
        self._kind, self.study, self.finished = kind(self), None, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stack.close()

    def run(self):
        kind, struck, status = self._kind, False, None
        tamper = dict.fromkeys(self.fed.folders, self.witness)
        tamper[self.fault.party] = partial(tampering.together, self.witness, kind.plant())
        self.fed.start(tamper=tamper)
        kind.begin()
        while not (status and status.state != "running"):
            assert time.monotonic() < self._deadline, "the study hangs"
            time.sleep(0.1)
            status = self._look()
            if struck:
                kind.watch()
            elif struck := kind.is_due():
                kind.strike()
                kind.flag.unlink(missing_ok=True)
                status = None
        if struck:
            kind.check(status)
        return struck

    def submit(self, **options):
        return self.fed.submit(sample=self.fault.sample, **options)

    def restart(self, party):
        self.fed.spawn(party, self.witness)

    def scores(self, study):
        return {(pair.a, pair.b): pair.score for pair in self.fed.client.result(study).pairs}

    def check_unharmed(self, status):
        assert (status.state, status.pairs_done) == ("done", 3), status
        self.check_nothing_lost()
        self.fed.audit(COORDINATOR)
        for name in SITES:
            self.check_paid(name, 1)
            spent = self.fed.site(name).ledger.spent()
            assert (spent.rows, spent.results) == ((150, 2) if self.fault.sample == "real" else (0, 0))
            assert self.fed.audit(name, "budget spent"), f"{name} has not logged its payment"
            until(lambda name=name: self.fed.audit(name, "result received"))
        keys = [folder / STUDY_KEYS / self.study for folder in self.fed.folders.values()]
        until(lambda: not any(key.exists() for key in keys))

    def check_nothing_lost(self):
        assert self.scores(self.study) == self.finished, "a finished pair was lost or scored again"

    def check_paid(self, name, most):
        """Its ledger covers all that left the site, and charges for no more than `most` studies."""
        owed, spent = witness.payments_owed(self._releases, name), self.fed.site(name).ledger.spent().rho
        assert 0 < owed * RHO <= spent <= most * RHO, f"{name} owes {owed} payments, and has spent {spent}"

    @property
    def witness(self):
        return partial(witness.watch, self._releases)

    def _look(self):
        """The study's status, unless the coordinator cannot answer."""
        if self._kind.at_coordinator and self._kind.flag.exists():
            return None
        try:
            self.study = self.study or self.submit(request_id="once")
            status = self.fed.client.status(self.study)
            if status.pairs_done > len(self.finished):
                self.finished = self.scores(self.study) | self.finished
        except KinscoreError:
            return None
        return status
