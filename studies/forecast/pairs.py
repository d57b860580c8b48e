"""The verdicts and coalitions of the shared forecast: are they right, stable and safe?"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from kinscore.advice.forecast.constants import Constants
from kinscore.advice.forecast.members import own_view, shared_forecast
from kinscore.advice.forecast.verdicts import judged
from kinscore.result import PairResult
from studies.forecast import runs, truth
from studies.forecast.cases import FEDERATIONS, Case, uncut
from studies.real_sites import Held
from studies.training.cache import cached, seed_of

VERDICTS = ("pool", "personalise", "separate", "inconclusive")
FAULTS = ("none", "dealt at random", "flipped")
_CHANGE = np.log(1.02)
_RUNS, _STUDIES = 3, 2


def verdicts(run: runs.Run, constants: Constants) -> dict[tuple[str, str], str]:
    """By the forecast alone. A study also says `separate` where its transport finds swapped classes."""
    pairs = [PairResult(a=a, b=b, score=0) for a, b in itertools.combinations(run.released, 2)]
    shared = shared_forecast(run.released, run.layout, constants=constants)
    return {(pair.a, pair.b): pair.verdict for pair in judged(pairs, shared, run.layout)}


def stability(constants: Mapping[str, Constants]) -> Iterator[list[str]]:
    """For each uncut federation: its pairs, those whose verdict changes in three runs, and the open ones."""
    total = np.zeros(3)
    for case in uncut():
        found = [
            verdicts(runs.run(case, repeat=n), constants[case.federation]) for n in range(_RUNS * _STUDIES)
        ]
        table = np.array([list(each.values()) for each in found]).reshape(_STUDIES, _RUNS, -1)
        changed = (table != table[:, :1]).any(axis=1)
        counts = table.shape[-1] * np.array([1, changed.mean(), np.mean(table == "inconclusive")])
        total += counts
        yield _shares(case.federation, counts)
    yield _shares("**all**", total)


def _shares(name: str, counts: np.ndarray) -> list[str]:
    return [name, f"{counts[0]:.0f}", *(f"{count / counts[0]:.0%}" for count in counts[1:])]


def rightness(cases: Sequence[Case], constants: Mapping[str, Constants]) -> Iterator[list[str]]:
    """For each learner and real outcome, how many pairs got each verdict."""
    found = [(case, verdicts(runs.run(case), constants[case.federation])) for case in cases]
    for learner in ("linear", "boosting"):
        counts: Counter[tuple[str, str]] = Counter()
        for case, by_pair in found:
            for (a, b), verdict in by_pair.items():
                if not {a, b} <= set(case.members):
                    continue
                worst = max(truth.loss(case, a, [b], learner), truth.loss(case, b, [a], learner))
                outcome = (
                    "both gain" if worst < -_CHANGE else "a side loses" if worst > _CHANGE else "neither"
                )
                counts[outcome, verdict] += 1
        for outcome in ("both gain", "neither", "a side loses"):
            yield [learner, outcome, *(str(counts[outcome, verdict]) for verdict in VERDICTS)]


def coalitions(cases: Sequence[Case], constants: Mapping[str, Constants]) -> Iterator[list[str]]:
    """For each learner: the members of coalitions, their mean real loss, and the shares helped and hurt."""
    found = []
    for case in cases:
        run = runs.run(case)
        shared = shared_forecast(run.released, run.layout, constants=constants[case.federation])
        found += [
            (case, name, each.members)
            for each in shared.coalitions
            for name in each.members
            if name in case.members
        ]
    for learner in ("linear", "boosting"):
        real = np.array([truth.loss(*member, learner) for member in found])
        shares = (f"{np.mean(side * real > _CHANGE):.0%}" for side in (-1, 1))
        yield [
            learner,
            f"{len(found)} of {sum(len(case.cuts) for case in cases)}",
            f"{real.mean():+.3f}",
            *shares,
        ]


def _with_fault(site: Held, fault: str, rng: np.random.Generator) -> Held:
    order = np.arange(site.rows)
    if fault == "dealt at random":
        order = rng.permutation(order)
    elif fault == "flipped" and site.value is None:
        return replace(site, y=(site.y + 1) % len(site.layout.classes))
    elif fault == "flipped":
        order[np.argsort(site.value)] = np.argsort(site.value)[::-1]
    return replace(site.part(order), x=site.x)


def _halves(federation: str, fault: str, repeat: int) -> runs.Run:
    name = f"{federation}/halves {fault} {repeat}"

    def compute() -> runs.Run:
        rng = np.random.default_rng(seed_of(name))
        a, b = max(runs.datasets(federation).values(), key=lambda site: site.rows).split(0.5, rng)
        return runs.released(name, [a, _with_fault(b, fault, rng)], ["a"])

    return cached("forecast-releases", name, compute)


def faults(constants: Mapping[str, Constants]) -> Iterator[list[str]]:
    """Two halves of each federation's largest site. The second has the fault."""
    for fault in FAULTS:
        counts: Counter[str] = Counter()
        for federation, repeat in itertools.product(FEDERATIONS, range(3)):
            run, fitted = _halves(federation, fault, repeat), constants[federation]
            counts[verdicts(run, fitted)["a", "b"]] += 1
            counts["recommended"] += len(own_view("a", run.seen_by("a"), run.layout, fitted).recommended)
        yield [fault, *(str(counts[key]) for key in (*VERDICTS, "recommended"))]
