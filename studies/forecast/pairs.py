"""The verdicts and the plan: are they right, stable and safe?"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from kinscore.advice.advisor import Advisor, decided_sites
from kinscore.advice.constants import Constants
from kinscore.estimate.regression import exact_regression
from studies.forecast import runs, truth
from studies.forecast.cases import Case, at_most
from studies.forecast.members import RISE
from studies.real_sites import Held
from studies.training.cache import seed_of

VERDICTS = ("pool", "personalise", "separate", "inconclusive")
FAULTS = ("none", "dealt at random", "reversed")
_RUNS = 3
Fitted = Mapping[str, Constants]


def _own(run: runs.Run, result, rows: Held, constants: Constants):
    advisor = Advisor({**run.released, rows.name: exact_regression(rows, run.frame)}, rows.layout, constants)
    place = next(site.place for site in result.sites if site.name == rows.name)
    return advisor.forecast(rows.name, "own", place, undecided=rows.name not in decided_sites(result))


def steadiness(case: Case, constants: Constants) -> list[float]:
    """The shares of pairs with two decided verdicts, of open ones, and of members that doubt a peer."""
    made = [runs.run(case, repeat) for repeat in range(_RUNS)]
    results = [run.advised(constants) for run in made]
    table = np.array([[pair.verdict for pair in result.pairs] for result in results])
    doubts = [
        bool(_own(run, result, case.training(name), constants).unconfirmed)
        for repeat, (run, result) in enumerate(zip(made, results, strict=True))
        for name in [*case.rows][repeat::_RUNS]
    ]
    flipped = [len(set(verdicts) - {"inconclusive"}) > 1 for verdicts in table.T]
    return [np.mean(flipped), np.mean(table == "inconclusive"), np.mean(doubts)]


def stability(rows: int, constants: Fitted) -> list[str]:
    """Each federation counts the same, however many pairs it has."""
    return [
        f"{share:.1%}"
        for share in np.mean([steadiness(c, constants[c.federation]) for c in at_most(rows)], 0)
    ]


def rightness(cases: Sequence[Case], constants: Fitted) -> Iterator[list[str]]:
    """For each real outcome, how many pairs got each verdict."""
    counts: Counter[tuple[str, str]] = Counter()
    for case in cases:
        for pair in runs.run(case).advised(constants[case.federation]).pairs:
            if {pair.a, pair.b} <= set(case.members):
                worst = max(
                    truth.loss(case, a, [b], "linear") for a, b in ((pair.a, pair.b), (pair.b, pair.a))
                )
                outcome = "both gain" if worst < 0 else "a side loses over 2%" if worst > RISE else "neither"
                counts[outcome, pair.verdict] += 1
    for outcome in ("both gain", "neither", "a side loses over 2%"):
        yield [outcome, *(str(counts[outcome, verdict]) for verdict in VERDICTS)]


def plans(cases: Sequence[Case], constants: Fitted) -> Iterator[list[str]]:
    """The members' mean real loss, and the shares helped and hurt by over 2%."""
    found: dict[str, list[float]] = {
        "the plan": [],
        "everyone, one model": [],
        "everyone, an intercept each": [],
    }
    for case in cases:
        for site in runs.run(case).advised(constants[case.federation]).sites:
            if site.name in case.members:
                learner = "personalised" if site.place.sharing == "slopes" else "linear"
                ways = ((site.place.partners, learner), (case.rows, "linear"), (case.rows, "personalised"))
                for losses, way in zip(found.values(), ways, strict=True):
                    losses.append(truth.loss(case, site.name, *way))
    for name, losses in found.items():
        yield [
            name,
            f"{np.mean(losses):+.3f}",
            *(f"{np.mean(side * np.array(losses) > RISE):.0%}" for side in (-1, 1)),
        ]


def _with_fault(site: Held, fault: str, rng: np.random.Generator) -> Held:
    order = np.arange(site.rows)
    if fault == "dealt at random":
        order = rng.permutation(order)
    elif fault == "reversed" and site.value is None:
        return replace(site, y=1 - site.y)
    elif fault == "reversed":
        order[np.argsort(site.value)] = np.argsort(site.value)[::-1]
    return replace(site.part(order), x=site.x)


def faults(rows: int, constants: Fitted) -> Iterator[list[str]]:
    """One of up to six sites gets the fault. How many others have it recommended, and unconfirmed."""
    for fault in FAULTS:
        found = []
        for case in at_most(rows):
            *sound, last = [case.training(name) for name in case.rows][:6]
            name, fitted = f"{case.name} {fault}", constants[case.federation]
            run = runs.released(
                name, [*sound, _with_fault(last, fault, np.random.default_rng(seed_of(name)))]
            )
            result = run.advised(fitted)
            forecasts = (_own(run, result, site, fitted) for site in sound)
            found += [(last.name in each.recommended, last.name in each.unconfirmed) for each in forecasts]
        yield [fault, *(f"{share:.0%}" for share in np.mean(found, axis=0))]
