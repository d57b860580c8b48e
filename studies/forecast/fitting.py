"""The advice's constants, fitted by the likelihood of real losses, with one federation left out at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.optimize import minimize

from kinscore.advice.constants import CONSTANTS, Calibration, Constants, Prior
from kinscore.advice.forecast import T_95, Forecaster, Ideal, Outlook
from kinscore.advice.posterior import Posterior
from studies.forecast import runs, truth
from studies.forecast.cases import FEDERATIONS, UNSEEN, Case, family

PRIORS = tuple(Prior(*each) for each in product((0.002, 0.006), (0.0005, 0.0015), (50,)))
_LINEAR = ("credit", "spared", "misfit", "relative_misfit")
_FLEXIBLE = ("flexible_harm", "telling_apart", "flexible_credit", "flexible_misfit")


@dataclass(frozen=True)
class Examples:
    ideal: Ideal
    families: np.ndarray
    linear: np.ndarray
    boosting: np.ndarray
    """NaN where it was not trained."""


def examples(cases: Sequence[Case], prior: Prior) -> Examples:
    """Each member's judged options, in its own view."""
    ideals, real = [], []
    for case in cases:
        member = case.members[0]
        posterior = Posterior(runs.seen_by(case, member), runs.run(case).frame.layout, prior)
        options = case.options(member)
        sets = np.array([[name in (member, *partners) for name in posterior.names] for partners in options])
        forecaster = Forecaster(posterior, CONSTANTS.calibration)
        ideals.append(
            vars(forecaster.changes(sets, np.array([posterior.names.index(member)])).ideal).values()
        )
        for partners in options:
            boosted = truth.loss(case, member, partners, "boosting") if case.is_boosted else np.nan
            real.append((family(case.federation), truth.loss(case, member, partners, "linear"), boosted))
    return Examples(
        Ideal(*map(np.concatenate, zip(*ideals, strict=True))), *map(np.array, zip(*real, strict=True))
    )


def surprise(outlook: Outlook, real: np.ndarray) -> np.ndarray:
    """Minus the log density of the distribution that `Outlook.chance_below` follows."""
    scale = np.where(real > outlook.median, outlook.above, outlook.below) / T_95
    return np.log(scale) + 1.5 * np.log(2 + ((real - outlook.median) / scale) ** 2)


def _fitted(found: Examples, used: np.ndarray) -> tuple[float, Calibration]:
    def tuned(start: Calibration, fields: Sequence[str], cost) -> tuple[float, Calibration]:
        def constants(logs: np.ndarray) -> Calibration:
            return replace(start, **dict(zip(fields, np.exp(logs).tolist(), strict=True)))

        logs = np.log([getattr(start, field) for field in fields])
        best = minimize(lambda logs: cost(constants(logs)), logs, method="L-BFGS-B", options={"ftol": 1e-5})
        return best.fun, constants(best.x)

    ideal = found.ideal
    cost, calibration = tuned(
        CONSTANTS.calibration, _LINEAR, lambda each: surprise(ideal.linear(each), found.linear)[used].mean()
    )
    linear = ideal.linear(calibration)
    return cost, tuned(
        calibration,
        _FLEXIBLE,
        lambda each: np.nanmean(surprise(ideal.flexible(linear, each), found.boosting)[used]),
    )[1]


def fit(by_prior: dict[Prior, Examples], without: str | None = None) -> Constants:
    fits = {prior: _fitted(found, found.families != without) for prior, found in by_prior.items()}
    prior = min(fits, key=lambda prior: fits[prior][0])
    return Constants(prior, fits[prior][1])


def left_out(by_prior: dict[Prior, Examples]) -> dict[str, Constants]:
    """For each federation, constants that were fitted without it."""
    fits = {name: fit(by_prior, name) for name in dict.fromkeys(map(family, FEDERATIONS))}
    return {name: fits[family(name)] for name in FEDERATIONS} | dict.fromkeys(UNSEEN, CONSTANTS)
