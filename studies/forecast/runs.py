"""kinscore's releases for a case, by the steps that a real study runs.

The noise has the product's scale but is drawn by NumPy, from a seed. So the study can be repeated.
"""

from dataclasses import dataclass
from functools import cache
from unittest import mock

import numpy as np

from kinscore.data.dataset import open_dataset
from kinscore.data.draft.drafting import draft, profile
from kinscore.estimate.regression import Regression, exact_regression
from kinscore.privacy import noise
from kinscore.result import ForecastView
from kinscore.rows import Layout
from kinscore.settings import Settings
from kinscore.study import local
from studies.forecast.cases import Case, tables
from studies.real_sites import Held, held
from studies.training.cache import cached, seed_of
from studies.training.sites import LABEL

_SETTINGS = Settings(rows=2, sample="stand-in")
"""The default budget, shared as in a default study. The sample plays no part in the forecast."""


@dataclass(frozen=True)
class Run:
    released: dict[str, Regression]
    exact: dict[str, Regression]
    """What each tested member computes for its own eyes."""
    layout: Layout

    def seen_by(self, member: str, view: ForecastView = "own") -> dict[str, Regression]:
        return {**self.released, member: self.exact[member]} if view == "own" else self.released


@cache
def datasets(federation: str) -> dict[str, Held]:
    sites = tables(federation)
    schema, _ = draft([profile(name, table, label=LABEL) for name, table in sites.items()])
    return {name: held(open_dataset(name, table, schema)) for name, table in sites.items()}


def released(name: str, sites: list[Held], members: list[str]) -> Run:
    rng = np.random.default_rng(seed_of(f"noise of {name}"))

    def add_noise(sums: np.ndarray, sensitivity: float, rho: float, _: int) -> tuple[np.ndarray, float]:
        deviation = noise.deviation(sensitivity, rho) if sums.size else 0.0
        return rng.normal(sums, deviation), deviation

    with mock.patch.object(noise, "add_noise", add_noise):
        prepared = local.prepare(sites, _SETTINGS)
    return Run(
        {site.name: site.summary.forecast for site in prepared},
        {site.name: exact_regression(site, prepared[0].frame) for site in sites if site.name in members},
        sites[0].layout,
    )


def run(case: Case, repeat: int = 0) -> Run:
    name = f"{case.name} {repeat}"

    def compute() -> Run:
        sites = [site.part(case.rows[site.name][0]) for site in datasets(case.federation).values()]
        return released(name, sites, case.members)

    return cached("forecast-releases", name, compute)
