"""Scores with no floor and no verdict: the paper's formula to the letter, and other distances."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from kinscore.advice.groups import conclude
from kinscore.errors import InputError
from kinscore.estimate.frame import Frame
from kinscore.privacy.censoring import AtHorizon
from kinscore.result import PairResult, Result, SiteResult
from kinscore.rows import Dataset
from kinscore.score import as_given as paper
from kinscore.score.distances import distance
from kinscore.score.pair import scored
from kinscore.score.sample import unit_rows
from kinscore.score.warnings import study_warnings
from kinscore.score.weights import weighted_costs
from kinscore.settings import Settings
from kinscore.study import local
from kinscore.transport.solve import solve

_Scorer: TypeAlias = Callable[[int, int], PairResult]


def scored_otherwise(
    datasets: Sequence[Dataset],
    settings: Settings,
    method: str,
    as_given: bool,
    progress: local.Progress | None,
) -> Result:
    layout = datasets[0].layout
    datasets = [_followed_to_horizon(dataset, settings) for dataset in datasets]
    if method == "ot":
        score = _to_the_letter(datasets, settings)
    else:
        score = _other_distance(datasets, settings, method, as_given)
    result = Result(
        mode="open",
        method=method,
        as_given=as_given or None,
        classes=layout.classes if layout.labelled else None,
        sites=tuple(
            SiteResult(name=dataset.name, rows=dataset.rows, sample_rows=min(dataset.rows, settings.rows))
            for dataset in datasets
        ),
        pairs=local.all_pairs(len(datasets), score, progress),
    )
    return conclude(result.warned(study_warnings(layout, settings) if method == "ot" else ()))


def _followed_to_horizon(dataset: Dataset, settings: Settings) -> Dataset:
    """For a method without a verdict, which cannot call a pair inconclusive."""
    known = local.with_known_classes(dataset, settings)
    if isinstance(known, AtHorizon) and known.curve.reach < 1:
        raise InputError(f"{dataset.name}: follow-up is too short for the horizon. Choose a shorter one.")
    return known


def _column_frame(datasets: Sequence[Dataset]) -> Frame:
    """The pooled centre and scale, without a label space."""
    return local.build_frame(datasets, rounds=2)[0]


def _to_the_letter(datasets: Sequence[Dataset], settings: Settings) -> _Scorer:
    frame, layout = _column_frame(datasets), datasets[0].layout
    samples = [local.seeded_rows(dataset, settings) for dataset in datasets]
    units = [unit_rows(paper.filled(sample.x, frame)) for sample in samples]
    gaussians = [paper.class_gaussians(dataset, frame) for dataset in datasets]

    def score(a: int, b: int) -> PairResult:
        distances = paper.distances(gaussians[a], gaussians[b], len(layout.classes))
        costs = weighted_costs(distances, layout, settings)
        (transport,) = solve(
            units[a] @ units[b].T,
            frame.classes(samples[a].y),
            frame.classes(samples[b].y),
            replace(costs, labels=costs.labels[:1]),
            regularisation=settings.regularisation,
            solver=settings.solver,
        )
        return scored(datasets[a].name, datasets[b].name, transport, distances, layout, settings)

    return score


def _other_distance(datasets: Sequence[Dataset], settings: Settings, method: str, as_given: bool) -> _Scorer:
    frame = _column_frame(datasets)
    samples = []
    for dataset in datasets:
        sample = local.seeded_rows(dataset, settings)
        x = paper.filled(sample.x, frame) if as_given else frame.standardise(sample.x)
        samples.append(replace(sample, x=x, y=frame.classes(sample.y)))

    def score(a: int, b: int) -> PairResult:
        value = distance(method, samples[a], samples[b], seed=settings.seed or 0, layout=frame.layout)
        return PairResult(a=datasets[a].name, b=datasets[b].name, score=value)

    return score
