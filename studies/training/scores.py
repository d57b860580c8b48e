"""kinscore's figures for the study's sites, from the steps that a real study runs.

Summaries and transports are cached. What follows from them is worked out afresh.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from kinscore.data.dataset import open_dataset
from kinscore.data.draft.drafting import draft, profile
from kinscore.result import PairResult
from kinscore.rows import Dataset, Layout
from kinscore.score.distances import distance
from kinscore.score.pair import assess
from kinscore.score.summary import Summary
from kinscore.settings import Settings
from kinscore.study import local
from kinscore.transport.problem import Transport
from studies.training.cache import cached
from studies.training.sites import LABEL, Site

OPEN = Settings(mode="open", rho=math.inf, sample="real", seed=0)
OTHER_DISTANCES = {"OTDD": "otdd", "AAD": "aad", "Wasserstein": "wasserstein", "KL": "kl"}


def datasets(sites: Sequence[Site]) -> list[Dataset]:
    schema, _ = draft([profile(site.name, site.table, label=LABEL) for site in sites])
    return [open_dataset(site.name, site.table, schema) for site in sites]


def _solved(sites: Sequence[Site], settings: Settings) -> tuple[Layout, list[Summary], list[list[Transport]]]:
    prepared = local.prepare(datasets(sites), settings)
    transports = [local.transport(a, b, settings) for a, b in itertools.combinations(prepared, 2)]
    return prepared[0].frame.layout, [site.summary for site in prepared], transports


def scored(name: str, sites: Sequence[Site], settings: Settings) -> list[PairResult]:
    """Every pair of these sites, as one study."""
    weights = f"{settings.feature_weight:g}-{settings.label_weight:g}"
    key = f"{name} rho {settings.rho:g} rows {settings.rows} at {settings.regularisation:g}, {weights}"
    layout, summaries, transports = cached("scores", key, lambda: _solved(sites, settings))
    pairs = itertools.combinations(zip(sites, summaries, strict=True), 2)
    return [
        assess(first.name, second.name, a, b, solves, layout, settings)
        for ((first, a), (second, b)), solves in zip(pairs, transports, strict=True)
    ]


def other_distances(name: str, sites: Sequence[Site]) -> dict[str, float]:
    """As `compare --method` gives them: on the same samples, standardised in the same frame."""

    def compute() -> dict[str, float]:
        both = datasets(sites)
        frame, _ = local.build_frame(both, rounds=2)
        samples = (local.seeded_rows(dataset, OPEN) for dataset in both)
        a, b = (replace(s, x=frame.standardise(s.x), y=frame.classes(s.y)) for s in samples)
        return {
            title: distance(method, a, b, layout=frame.layout) for title, method in OTHER_DISTANCES.items()
        }

    return cached("distances", name, compute)
