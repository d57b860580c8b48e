"""`kinscore.compare`: the score without privacy, for data that one party holds."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TypeAlias

from kinscore.data.dataset import open_dataset
from kinscore.data.draft.drafting import draft, profile
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.source import Source, site_name
from kinscore.decision.groups import conclude
from kinscore.decision.pair import scored
from kinscore.decision.warnings import study_warnings
from kinscore.errors import InputError
from kinscore.limits import MAX_SITES
from kinscore.metric import as_given as paper
from kinscore.metric.distances import METHODS, distance
from kinscore.metric.frame import Frame
from kinscore.metric.sample import unit_rows
from kinscore.metric.weights import cost_shares, weighted_costs
from kinscore.privacy.censoring import AtHorizon
from kinscore.result import PairResult, Result, SiteResult, StudyWarning
from kinscore.rows import Dataset
from kinscore.settings import Settings
from kinscore.study import local
from kinscore.study.assembly import assemble
from kinscore.transport.solve import solve

__all__ = ["compare"]

_Path: TypeAlias = str | os.PathLike[str]
_Scorer: TypeAlias = Callable[[int, int], PairResult]


def compare(
    sites: Mapping[str, Source] | Iterable[_Path],
    label: str | None = None,
    *,
    schema: Schema | _Path | None = None,
    mappings: Mapping[str, SiteMapping | _Path] | None = None,
    drop: str | Iterable[str] = (),
    no_label: bool = False,
    time: str | None = None,
    horizon: float | None = None,
    rows: int = 1000,
    seed: int = 0,
    as_given: bool = False,
    method: str = "ot",
    feature_weight: float = 1,
    label_weight: float = 1,
    epsilon: float = 1e-3,
    solver: str = "fast",
    progress: Callable[[int, int], None] | None = None,
) -> Result:
    """Score every pair of sites, from 0 (alike) to 1. Nothing is private: all rows are read here.

    Args:
        sites: Each site's name and its data: a path, a pandas or Polars frame, or `(x, y)` arrays.
            A list of paths names each site after its file.
        label: The label's column. Arrays, image folders and a schema need none.
        schema: A schema or its path. Without one, it is drafted from the data.
        mappings: For any site, the mapping of its own names and codes onto the schema, or its path.
        drop: Columns to leave out.
        no_label: Score the features alone. The paper's bands do not apply then.
        time: For a time-to-event outcome, the column that says how long each row was followed.
            `label` then says whether the event ended that time.
        horizon: The time, in that column's units, by which the event counts.
        rows: The size of each site's sample. Statistics use all rows.
        seed: Picks the samples.
        as_given: The paper's formula to the letter, in raw units. It has no floor and no verdict.
        method: "ot", or another distance: "otdd", "aad", "wasserstein" or "kl".
        feature_weight: The weight of the cosine cost.
        label_weight: The weight of the distance between classes.
        epsilon: The entropic regulariser of the transport plan.
        solver: "fast", or "exact" for the unregularised plan.
        progress: Called with the pairs done and the pairs in all.

    Raises:
        InputError: A source or an argument is wrong. The message says where, and what to do.
    """
    settings = Settings.checked(
        mode="open",
        rho=math.inf,
        rows=rows,
        seed=seed,
        feature_weight=feature_weight,
        label_weight=label_weight,
        epsilon=epsilon,
        solver=solver,
    )
    if method != "ot" and method not in METHODS:
        raise InputError(f'There is no method "{method}". Choose one of: ot, {", ".join(METHODS)}.')
    sources = _named(sites)
    site_mappings = _mappings(mappings or {}, sources)
    drop = (drop,) if isinstance(drop, str) else tuple(drop)
    warnings: list[StudyWarning] = []
    if schema is None:
        profiles = [
            profile(
                name,
                source,
                label=label,
                drop=drop,
                no_label=no_label,
                time=time,
                horizon=horizon,
                mapping=site_mappings.get(name),
            )
            for name, source in sources.items()
        ]
        schema, remarks = draft(profiles, as_given=as_given)
        warnings += (StudyWarning(code="draft", sites=tuple(sources), text=text) for text in remarks)
    else:
        given = schema if isinstance(schema, Schema) else Schema.load(schema)
        schema = given.narrowed(label, drop, no_label, time, horizon)
    datasets = [open_dataset(name, data, schema, site_mappings.get(name)) for name, data in sources.items()]
    layout = datasets[0].layout
    cost_shares(layout, settings)
    warnings += (
        StudyWarning(code="data", sites=(dataset.name,), text=text)
        for dataset in datasets
        for text in dataset.warnings
    )
    warnings += _copies(datasets)

    if method == "ot" and not as_given:
        prepared = local.prepare(datasets, settings)
        pairs = _all_pairs(
            len(datasets), lambda a, b: local.score_pair(prepared[a], prepared[b], settings), progress
        )
        result = assemble(layout, settings, {site.name: site.summary for site in prepared}, pairs)
    else:
        datasets = [_followed_to_horizon(dataset, settings) for dataset in datasets]
        if method == "ot":
            score = _to_the_letter(datasets, settings)
            warnings += study_warnings(layout, settings)
        else:
            score = _other_distance(datasets, settings, method, as_given)
        entries = tuple(
            SiteResult(name=dataset.name, rows=dataset.rows, sample_rows=min(dataset.rows, settings.rows))
            for dataset in datasets
        )
        result = conclude(
            Result(
                mode="open",
                method=method,
                as_given=as_given or None,
                classes=layout.classes if layout.labelled else None,
                sites=entries,
                pairs=_all_pairs(len(datasets), score, progress),
            )
        )
    return result.replace(label=schema.label_name).warned(before=warnings)


def _named(sites: Mapping[str, Source] | Iterable[_Path]) -> dict[str, Source]:
    usage = 'Give the sites as {"name": data, ...}, or as a list of paths.'
    sources: dict[str, Source] = {}
    if isinstance(sites, Mapping):
        sources = {str(name): source for name, source in sites.items()}
        if len(sources) < len(sites) or not all(name.strip() for name in sources):
            raise InputError("Every site needs a name of its own.")
    elif isinstance(sites, str | bytes) or hasattr(sites, "columns") or not isinstance(sites, Iterable):
        raise InputError(usage)
    else:
        for path in sites:
            if not isinstance(path, str | os.PathLike):
                raise InputError(usage)
            name = site_name(path)
            if name in sources:
                raise InputError(
                    f'{sources[name]} and {path} would both be the site "{name}". '
                    "A site is named after its file: rename one, or compare it with a copy."
                )
            sources[name] = path
    if not 2 <= len(sources) <= MAX_SITES:
        raise InputError(f"A comparison takes 2 to {MAX_SITES} sites, not {len(sources)}.")
    return sources


def _mappings(
    given: Mapping[str, SiteMapping | _Path], sites: Mapping[str, Source]
) -> dict[str, SiteMapping]:
    for name in given:
        if name not in sites:
            raise InputError(f'There is a mapping for "{name}", but the sites are: {", ".join(sites)}.')
    return {name: m if isinstance(m, SiteMapping) else SiteMapping.load(m) for name, m in given.items()}


def _copies(datasets: Sequence[Dataset]) -> list[StudyWarning]:
    return [
        StudyWarning(
            code="copies",
            sites=(a.name, b.name),
            text=f"{a.name} and {b.name} hold the same data, "
            "so they score below the floor of two separate samples.",
        )
        for a, b in combinations(datasets, 2)
        if a.fingerprint == b.fingerprint
    ]


def _all_pairs(
    sites: int, score: _Scorer, progress: Callable[[int, int], None] | None
) -> tuple[PairResult, ...]:
    pairs: list[PairResult] = []
    for a, b in combinations(range(sites), 2):
        pairs.append(score(a, b))
        if progress:
            progress(len(pairs), math.comb(sites, 2))
    return tuple(pairs)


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
            epsilon=settings.epsilon,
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
