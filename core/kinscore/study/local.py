"""A study's steps in one process, for data sets that one party holds: `compare`, tests and experiments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinscore.decision.columns import column_view
from kinscore.decision.pair import assess, pair_costs
from kinscore.decision.summary import Summary, summarise
from kinscore.metric.frame import FRAME_ROUNDS, Frame
from kinscore.metric.sample import Sample, embed, gather, seeded_positions
from kinscore.privacy.release import ColumnRelease, Moments, column_release, pool, release_moments
from kinscore.result import PairResult
from kinscore.rows import Dataset, Rows
from kinscore.settings import Settings
from kinscore.transport.problem import Transport
from kinscore.transport.solve import solve


@dataclass(frozen=True, eq=False)
class LocalSite:
    """What a site's agent would hold once the frame is finished."""

    name: str
    frame: Frame
    sample: Sample
    summary: Summary
    columns: ColumnRelease


def build_frame(
    datasets: Sequence[Dataset], rho: float, rounds: int = FRAME_ROUNDS
) -> tuple[Frame, list[list[Moments]]]:
    """The frame, and each site's releases for it."""
    layout = datasets[0].layout
    own = [[release_moments(dataset, None, 0, rho)] for dataset in datasets]
    frame = pool(layout, None, 0, [made[0] for made in own])
    for round in range(1, rounds):
        for dataset, made in zip(datasets, own, strict=True):
            made.append(release_moments(dataset, frame, round, rho))
        frame = pool(layout, frame, round, [made[round] for made in own])
    return frame, own


def seeded_rows(dataset: Dataset, settings: Settings) -> Rows:
    return gather(dataset, seeded_positions(dataset, settings.rows, settings.seed or 0))


def join(dataset: Dataset, frame: Frame, own: Sequence[Moments], settings: Settings) -> LocalSite:
    sample = embed(seeded_rows(dataset, settings), frame)
    summary = summarise(dataset, frame, sample, settings)
    return LocalSite(dataset.name, frame, sample, summary, column_release(dataset, frame, settings.rho, own))


def prepare(datasets: Sequence[Dataset], settings: Settings) -> list[LocalSite]:
    """Every site's releases at `settings.rho`, with real noise."""
    frame, own = build_frame(datasets, settings.rho)
    return [join(dataset, frame, made, settings) for dataset, made in zip(datasets, own, strict=True)]


def transport(a: LocalSite, b: LocalSite, settings: Settings) -> list[Transport]:
    cosines = a.sample.unit.astype(np.float32) @ b.sample.unit.astype(np.float32).T
    costs = pair_costs(a.summary, b.summary, a.frame.layout, settings)
    return solve(
        cosines, a.sample.classes, b.sample.classes, costs, epsilon=settings.epsilon, solver=settings.solver
    )


def score_pair(a: LocalSite, b: LocalSite, settings: Settings) -> PairResult:
    layout = a.frame.layout
    pair = assess(a.name, b.name, a.summary, b.summary, transport(a, b, settings), layout, settings)
    columns = column_view(layout, a.frame, a.name, a.columns, b.name, b.columns)
    return pair.model_copy(update={"columns": columns})
