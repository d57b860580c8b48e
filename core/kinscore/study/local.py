"""A study's steps in one process, for data sets that one party holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kinscore.estimate.frame import FRAME_ROUNDS, Frame
from kinscore.privacy.censoring import at_horizon
from kinscore.result import PairResult, Result
from kinscore.rows import Dataset, Rows
from kinscore.score.columns import column_view
from kinscore.score.pair import assess, pair_costs
from kinscore.score.sample import gather, seeded_positions
from kinscore.settings import Settings
from kinscore.study import steps
from kinscore.study.assembly import assemble
from kinscore.study.own_view import OwnData, with_own_views
from kinscore.transport.problem import Transport
from kinscore.transport.solve import solve

Progress = Callable[[int, int], None]
"""Takes the pairs done and the pairs in all."""
OPEN = Settings(mode="open", rho=math.inf, sample="real")


@dataclass(frozen=True, eq=False)
class LocalSite(steps.Contribution):
    """What a site's agent would hold once the frame is finished."""

    name: str
    frame: Frame
    dataset: Dataset


def run(datasets: Sequence[Dataset], settings: Settings, progress: Progress | None = None) -> Result:
    """A whole study, with each site's own view."""
    sites = prepare(datasets, settings)
    pairs = all_pairs(len(sites), lambda a, b: score_pair(sites[a], sites[b], settings), progress)
    result = assemble(datasets[0].layout, settings, {site.name: site.summary for site in sites}, pairs)
    held = {site.name: OwnData(site.dataset, site.frame) for site in sites}
    releases = {site.name: site.summary.forecast for site in sites if site.summary.forecast}
    return with_own_views(result, held, releases)


def all_pairs(
    sites: int, score: Callable[[int, int], PairResult], progress: Progress | None
) -> tuple[PairResult, ...]:
    pairs: list[PairResult] = []
    for a, b in combinations(range(sites), 2):
        pairs.append(score(a, b))
        if progress:
            progress(len(pairs), math.comb(sites, 2))
    return tuple(pairs)


def with_known_classes(dataset: Dataset, settings: Settings) -> Dataset:
    """The rows that a study reads. For a time-to-event label, each call spends on a new censoring curve."""
    return at_horizon(dataset, steps.release_curve(dataset, settings)) if dataset.layout.horizon else dataset


def build_frame(
    datasets: Sequence[Dataset], settings: Settings = OPEN, rounds: int = FRAME_ROUNDS
) -> tuple[Frame, list[steps.Release]]:
    """The frame, and each site's last release for it."""
    layout = datasets[0].layout
    own = [steps.release_round(dataset, None, None, settings) for dataset in datasets]
    frame = steps.pool_round(layout, None, 0, own, settings)
    for round in range(1, rounds):
        own = [
            steps.release_round(each, frame, made, settings) for each, made in zip(datasets, own, strict=True)
        ]
        frame = steps.pool_round(layout, frame, round, own, settings)
    return frame, own


def seeded_rows(dataset: Dataset, settings: Settings) -> Rows:
    return gather(dataset, seeded_positions(dataset, settings.rows, settings.seed or 0))


def join(dataset: Dataset, frame: Frame, own: steps.Release | None, settings: Settings) -> LocalSite:
    made = steps.finish(
        dataset, frame, own, settings, lambda: seeded_positions(dataset, settings.rows, settings.seed or 0)
    )
    return LocalSite(**vars(made), name=dataset.name, frame=frame, dataset=dataset)


def prepare(datasets: Sequence[Dataset], settings: Settings) -> list[LocalSite]:
    """Every site's releases at `settings.rho`, with real noise."""
    datasets = [with_known_classes(dataset, settings) for dataset in datasets]
    frame, own = build_frame(datasets, settings)
    return [join(dataset, frame, made, settings) for dataset, made in zip(datasets, own, strict=True)]


def transport(a: LocalSite, b: LocalSite, settings: Settings) -> list[Transport]:
    cosines = a.sample.unit.astype(np.float32) @ b.sample.unit.astype(np.float32).T
    costs = pair_costs(a.summary, b.summary, a.frame.layout, settings)
    return solve(
        cosines,
        a.sample.classes,
        b.sample.classes,
        costs,
        regularisation=settings.regularisation,
        solver=settings.solver,
    )


def score_pair(a: LocalSite, b: LocalSite, settings: Settings) -> PairResult:
    layout = a.frame.layout
    pair = assess(a.name, b.name, a.summary, b.summary, transport(a, b, settings), layout, settings)
    return pair.replace(columns=column_view(layout, a.frame, a.name, a.columns, b.name, b.columns))
