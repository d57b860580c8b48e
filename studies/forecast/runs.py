"""kinscore's releases for a case, by the steps that a real study runs.

The noise has the product's scale but is drawn by NumPy, from a seed. So the study can be repeated.
"""

from dataclasses import dataclass
from itertools import combinations

from kinscore.advice.advisor import advised
from kinscore.advice.constants import Constants
from kinscore.estimate.frame import Frame
from kinscore.estimate.regression import Regression, exact_regression
from kinscore.privacy.noise import rehearsal
from kinscore.result import PairResult, Result, SiteResult
from kinscore.settings import Settings
from kinscore.study import local
from studies.forecast.cases import Case
from studies.real_sites import Held
from studies.training.cache import cached, seed_of


@dataclass(frozen=True)
class Run:
    frame: Frame
    released: dict[str, Regression]

    def advised(self, constants: Constants) -> Result:
        """Without scores. A study also says `separate` where its transport finds swapped classes."""
        sites = [SiteResult(name=name, rows=release.rows) for name, release in self.released.items()]
        pairs = [PairResult(a=a, b=b, score=0) for a, b in combinations(self.released, 2)]
        result = Result(mode="masked", sites=sites, pairs=pairs)
        return advised(result, self.released, self.frame.layout, constants)


def released(name: str, sites: list[Held], rho: float = 0.5) -> Run:
    def compute() -> Run:
        # The sample plays no part in the advice, so it is as small as can be.
        with rehearsal(seed_of(f"noise of {name}")):
            prepared = local.prepare(sites, Settings(rows=2, rho=rho))
        return Run(prepared[0].frame, {site.name: site.summary.forecast for site in prepared})

    return cached("forecast-releases", f"{name} {rho}", compute)


def run(case: Case, repeat: int = 0, rho: float = 0.5) -> Run:
    return released(f"{case.name} {repeat}", [case.training(site) for site in case.rows], rho)


def seen_by(case: Case, member: str) -> dict[str, Regression]:
    """The releases, with the member's exact figures in place of its own."""
    made = run(case)
    return {**made.released, member: exact_regression(case.training(member), made.frame)}
