"""What a study can hope to tell, before any budget is spent: its real steps, run on made-up, alike sites."""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import combinations, pairwise
from statistics import fmean

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import InputError
from kinscore.limits import MAX_SITES
from kinscore.privacy.noise import rehearsal
from kinscore.result import LIKELY, PairResult, Record, Result, StudyWarning
from kinscore.rows import Layout
from kinscore.score.warnings import FEWEST_IN_CLASS
from kinscore.settings import Settings
from kinscore.study import local
from kinscore.study.assembly import assemble
from kinscore.study.synthetic import synthetic_site

_MOST_ROWS, _MOST_CELLS = 20_000, 2_000_000
"""A larger site is made up at this size."""
_SITE_RUNS, _MOST_RUNS = 40, 10
"""Few sites get more runs than many."""
_ALL_PAIRS_UP_TO = 6
_SCORED_RUNS = 3
_MORE = 2


class PlannedSite(Record):
    name: str
    rows: int
    loss: float | None = None
    """The mean of `Place.loss`. None without a label."""
    chance_of_claim: float | None = None
    """The share of runs in which the study would tell the site that it can expect a gain."""
    weak_classes: tuple[str, ...] = ()
    """Those of which it would have too few rows."""


class PlannedPair(Record):
    a: str
    b: str
    width: float
    """Of the excess's 90% interval."""
    chance_of_pool: float


class Outcome(Record):
    """What the runs of one study gave."""

    rho: float | None
    """None where there is no noise."""
    sites: tuple[PlannedSite, ...]
    decided: float
    """The share of pairs whose verdict was not inconclusive."""


class Plan(Outcome):
    format: int = 1
    runs: int
    pairs: tuple[PlannedPair, ...]
    """Of more than six sites, only those that are next in size."""
    with_more_rows: Outcome
    with_more_rho: Outcome | None
    """Each with twice as much."""
    warnings: tuple[str, ...] = ()


def plan(
    layout: Layout,
    rows: Mapping[str, int],
    class_mix: Mapping[str, Mapping[str, float]] | None,
    settings: Settings,
) -> Plan:
    """`class_mix` holds shares or counts for any site.

    Classes that it leaves out divide equally what its shares leave of 1, and a site that it leaves out has
    equal classes.
    """
    if not 2 <= len(rows) <= MAX_SITES:
        raise InputError(f"A study takes 2 to {MAX_SITES} sites, not {len(rows)}.")
    for name, count in rows.items():
        if not 2 <= count <= 2**36:
            raise InputError(f"{name}: a site needs from 2 to {2**36:,} rows, not {count}.")
    for name in class_mix or {}:
        if name not in rows:
            raise InputError(f'There is a class mix for "{name}", but the sites are: {", ".join(rows)}.')
    mixes = {name: _mix(name, (class_mix or {}).get(name, {}), layout) for name in rows}
    few = len(rows) <= _ALL_PAIRS_UP_TO
    scored = [*combinations(rows, 2)] if few else [*pairwise(sorted(rows, key=rows.__getitem__))]

    def outcome(rows: Mapping[str, int], rho: float, scored_runs: int) -> tuple[Outcome, list[Result]]:
        runs = min(math.ceil(_SITE_RUNS / len(rows)), _MOST_RUNS)
        # With a label the verdicts need no score, which takes most of the time.
        with_scores = scored_runs if layout.labelled and settings.label_weight else runs
        results = [
            _run(layout, rows, mixes, settings, rho, scored * (n < with_scores), n) for n in range(runs)
        ]
        return _outcome(layout, rows, mixes, rho, results), results

    asked, results = outcome(rows, settings.rho, _SCORED_RUNS)
    found: dict[frozenset[str], list[PairResult]] = {}
    for pair in (pair for result in results for pair in result.pairs):
        found.setdefault(frozenset((pair.a, pair.b)), []).append(pair)
    return Plan(
        **vars(asked),
        runs=len(results),
        pairs=tuple(_pair(a, b, found[frozenset((a, b))]) for a, b in scored),
        with_more_rows=outcome({name: _MORE * count for name, count in rows.items()}, settings.rho, 0)[0],
        with_more_rho=outcome(rows, _MORE * settings.rho, 0)[0] if settings.rho < math.inf else None,
        warnings=_warnings(asked, mixes, layout, results[:_SCORED_RUNS]),
    )


def _run(
    layout: Layout,
    rows: Mapping[str, int],
    mixes: Mapping[str, Floats],
    settings: Settings,
    rho: float,
    scored: list[tuple[str, str]],
    seed: int,
) -> Result:
    most = max(min(_MOST_ROWS, _MOST_CELLS // len(layout.features)), settings.rows)
    # Where even the smallest site is cut down, a larger rho keeps the noise on a mean as it would be.
    rho *= max(min(rows.values()) / most, 1) ** 2
    settings = settings.model_copy(update={"rho": rho, "rows": settings.rows if scored else 2})
    rng = np.random.default_rng([seed, 1])
    made = [synthetic_site(name, layout, min(count, most), mixes[name], rng) for name, count in rows.items()]
    with rehearsal(seed):
        sites = {site.name: site for site in local.prepare(made, settings)}
    pairs = {frozenset(both): PairResult(a=both[0], b=both[1], score=0) for both in combinations(rows, 2)}
    pairs |= {frozenset((a, b)): local.score_pair(sites[a], sites[b], settings) for a, b in scored}
    return assemble(layout, settings, {name: site.summary for name, site in sites.items()}, [*pairs.values()])


def _outcome(
    layout: Layout, rows: Mapping[str, int], mixes: Mapping[str, Floats], rho: float, results: list[Result]
) -> Outcome:
    sites = []
    for at, (name, count) in enumerate(rows.items()):
        rare = (
            label
            for label, share in zip(layout.classes, mixes[name], strict=True)
            if count * share < FEWEST_IN_CLASS
        )
        site = PlannedSite(name=name, rows=count, weak_classes=tuple(rare) if layout.labelled else ())
        if places := [place for result in results if (place := result.sites[at].place)]:
            claims = fmean((place.chance_of_gain or 0) >= LIKELY for place in places)
            site = site.replace(loss=fmean(place.loss for place in places), chance_of_claim=claims)
        sites.append(site)
    decided = fmean(
        pair.verdict != "inconclusive" for result in results for pair in result.pairs if pair.verdict
    )
    return Outcome(rho=rho if rho < math.inf else None, sites=tuple(sites), decided=decided)


def _pair(a: str, b: str, runs: list[PairResult]) -> PlannedPair:
    width = fmean(pair.excess_interval[1] - pair.excess_interval[0] for pair in runs if pair.excess_interval)
    return PlannedPair(a=a, b=b, width=width, chance_of_pool=fmean(pair.verdict == "pool" for pair in runs))


def _warnings(
    asked: Outcome, mixes: Mapping[str, Floats], layout: Layout, results: list[Result]
) -> tuple[str, ...]:
    """Rare classes, and what most of these runs warned of."""
    given = Counter(
        part for result in results for each in result.warning_details or () for part in each.singly
    )
    warnings = [each for each, runs in given.items() if 2 * runs > len(results) and each.code != "no-label"]
    for site in asked.sites:
        expected = dict(zip(layout.classes, site.rows * mixes[site.name], strict=True))
        if listed := ", ".join(f'{expected[label]:.0f} of "{label}"' for label in site.weak_classes):
            text = f"{site.name}: too few rows to describe a class ({listed})."
            warnings.append(StudyWarning(code="rare-class", sites=(site.name,), text=text))
    return tuple(each.text for each in StudyWarning.merged(warnings))


def _mix(name: str, given: Mapping[str, float], layout: Layout) -> Floats:
    for label, share in given.items():
        if label not in layout.classes:
            raise InputError(
                f'{name}: there is no class "{label}". Choose from: {", ".join(layout.classes)}.'
            )
        if not 0 <= share < math.inf:
            raise InputError(f'{name}: the share of "{label}" must be 0 or more, not {share}.')
    total, others = sum(given.values()), len(layout.classes) - len(given)
    if others and total > 1 + 1e-9:
        raise InputError(
            f"{name}: the class mix adds up to more than 1. Give shares, or every class's count."
        )
    mix = np.array([given.get(label, max(1 - total, 0) / max(others, 1)) for label in layout.classes], float)
    if not mix.any():
        raise InputError(f"{name}: the class mix is 0 for every class.")
    normalised: Floats = mix / mix.sum()
    return normalised
