"""How good each member's forecast and advice were, on its held-out rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from kinscore.advice.forecast.constants import Constants
from kinscore.advice.forecast.members import own_view, shared_forecast
from kinscore.result import Forecast, ForecastView, Option
from studies.forecast import runs, truth
from studies.forecast.cases import Case

_LEARNERS = ("linear", "boosting")
_RISE, _LARGE = np.log(1.02), np.log(1.05)
_FIELDS = {"linear": "loss", "personalised": "personalised_loss", "boosting": "flexible_loss"}


@dataclass(frozen=True)
class Advised:
    case: Case
    forecast: Forecast

    @property
    def member(self) -> str:
        return self.case.members[0]

    @property
    def peers(self) -> list[str]:
        return [site for site in self.case.rows if site != self.member]

    @property
    def options(self) -> list[Option]:
        """Each single partner and all of them, which do not depend on the forecast."""
        return [option for option in self.forecast.options if len(option.partners) in (1, len(self.peers))]

    def loss(self, partners: Sequence[str], learner: truth.Learner) -> float:
        return truth.loss(self.case, self.member, partners, learner)

    def rows_added(self, option: Option) -> float:
        return sum(len(self.case.rows[site][0]) for site in option.partners)


def advised(cases: Sequence[Case], constants: Mapping[str, Constants], view: ForecastView) -> list[Advised]:
    def forecast(case: Case) -> Forecast:
        run, member, fitted = runs.run(case), case.members[0], constants[case.federation]
        if view == "own":
            return own_view(member, run.seen_by(member), run.layout, fitted)
        return shared_forecast(run.released, run.layout, constants=fitted).forecasts[member]

    return [Advised(case, forecast(case)) for case in cases]


def following(members: Sequence[Advised], choose: Callable[[Advised], Sequence[str]]) -> list[str]:
    """For each learner the mean loss and the members hurt, then the share of the best gain."""
    cells, shares = [], []
    for learner in _LEARNERS:
        real = np.array([each.loss(choose(each), learner) for each in members])
        best = [truth.best_in_hindsight(each.case, each.member, learner) for each in members]
        shares.append(real.sum() / np.minimum(best, real).sum())
        cells += [f"{real.mean():+.3f}", f"{np.mean(real > _RISE):.1%}"]
    return [*cells, f"{np.mean(shares) + 0:.0%}"]


def _figures(members: Sequence[Advised], target: str) -> np.ndarray:
    """Five columns: the real figure, the forecast, the two ends of its interval, and the rows added."""
    rows = []
    for each in members:
        for option in each.options:
            if target.endswith("AUC"):
                field, real = "auc_gain", truth.auc_gain(each.case, each.member, option.partners, target[:-4])
            else:
                field, real = _FIELDS[target], each.loss(option.partners, target)
            if getattr(option, field) is not None and np.isfinite(real):
                interval = getattr(option, f"{field}_interval")
                rows.append((real, getattr(option, field), *interval, each.rows_added(option)))
    return np.array(rows)


def correlations(members: Sequence[Advised], *, by_rows: bool = False) -> Iterator[str]:
    for target in (*_FIELDS, "linear AUC", "boosting AUC"):
        real, forecast, _, _, added = _figures(members, target).T
        if by_rows:
            forecast = added if target.endswith("AUC") else -added
        yield f"{spearmanr(forecast, real).statistic:.2f}"


def intervals(members: Sequence[Advised]) -> Iterator[str]:
    """How often each holds the real figure, and excludes 0 on the right side of a real change beyond 5%."""
    for target in (*_FIELDS, "linear AUC"):
        real, _, low, high, _ = _figures(members, target).T
        sure = np.where(real > 0, low > 0, high < 0)[np.abs(real) > _LARGE]
        yield f"{np.mean((low <= real) & (real <= high)):.0%}; {sure.mean():.0%} of {len(sure)}"
