"""How good each member's forecast and advice were, on its held-out rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from kinscore.advice.advisor import Advisor, decided_sites
from kinscore.advice.constants import Constants
from kinscore.result import LIKELY, Forecast, ForecastView
from studies.forecast import runs, truth
from studies.forecast.cases import Case

RISE = np.log(1.02)
FIELDS = {
    "linear": "loss",
    "personalised": "personalised_loss",
    "boosting": "flexible_loss",
    "AUC": "auc_gain",
}


@dataclass(frozen=True)
class Advised:
    case: Case
    forecast: Forecast

    @property
    def member(self) -> str:
        return self.case.members[0]

    def loss(self, partners: Sequence[str], learner: truth.Learner = "linear") -> float:
        return truth.loss(self.case, self.member, partners, learner)


def advised(case: Case, constants: Constants) -> dict[ForecastView, Advised]:
    member, run = case.members[0], runs.run(case)
    result = run.advised(constants)
    site = next(site for site in result.sites if site.name == member)
    advisor = Advisor(runs.seen_by(case, member), run.frame.layout, constants)
    own = advisor.forecast(member, "own", site.place, undecided=member not in decided_sites(result))
    return {"own": Advised(case, own), "shared": Advised(case, site.forecast)}


def following(members: Sequence[Advised], choose: Callable[[Advised], Sequence[str]]) -> list[str]:
    """The mean linear loss, the members hurt, and the share of the best gain."""
    real = np.array([each.loss(choose(each)) for each in members])
    best = np.minimum([truth.best_in_hindsight(each.case, each.member) for each in members], real)
    return [f"{real.mean():+.3f}", f"{np.mean(real > RISE):.1%}", f"{real.sum() / best.sum() + 0:.0%}"]


def _figures(members: Sequence[Advised], target: str) -> np.ndarray:
    """Five rows: the real figure, the forecast, the two ends of its interval, and the chance of a gain."""
    rows, field = [], FIELDS[target]
    for each in members:
        for partners in (
            each.case.options(each.member) if target != "boosting" or each.case.is_boosted else ()
        ):
            option = each.forecast.option(partners)
            real = (
                truth.auc_gain(each.case, each.member, partners)
                if target == "AUC"
                else each.loss(partners, target)
            )
            if getattr(option, field) is not None and np.isfinite(real):
                rows.append(
                    (
                        real,
                        getattr(option, field),
                        *getattr(option, f"{field}_interval"),
                        option.chance_of_gain,
                    )
                )
    return np.array(rows).reshape(-1, 5).T


def forecasts(members: Sequence[Advised]) -> Iterator[str]:
    """For each figure, its rank correlation with the real one, and how often its interval holds that."""
    for target in FIELDS:
        real, forecast, low, high, _ = _figures(members, target)
        held = (low <= real) & (real <= high)
        yield f"{spearmanr(forecast, real).statistic:.2f}; {held.mean():.0%}" if len(real) else ""


def chances(members: Sequence[Advised]) -> Iterator[str]:
    """How many options gained in each band of chances, then the share of clear gains called likely."""
    real, *_, chance = _figures(members, "linear")
    band = np.digitize(chance, [0.2, 0.4, 0.6, LIKELY])
    yield from (
        f"{np.mean(real[band == n] < 0):.0%} of {np.sum(band == n)}" if n in band else "" for n in range(5)
    )
    yield f"{np.mean(chance[real < -RISE] >= LIKELY):.0%}"
