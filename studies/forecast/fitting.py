"""The advice's constants, fitted to real losses, with one federation left out at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.optimize import minimize

from kinscore.advice.constants import CONSTANTS, Calibration, Constants, Prior
from kinscore.advice.forecast import Forecaster, Ideal, Outlook
from kinscore.advice.posterior import Posterior
from studies.forecast import runs, truth
from studies.forecast.cases import FEDERATIONS, UNSEEN, Case, family

PRIORS = (Prior(0.002, 0.0005, 50), Prior(0.006, 0.0015, 50), Prior(0.02, 0.005, 0))
_LINEAR = ("spared", "misfit_below", "misfit_above", "relative_misfit")
_FLEXIBLE = ("flexible_harm", "telling_apart", "flexible_credit", "flexible_misfit")
_QUANTILES, _T_80 = (0.05, 0.2, 0.5, 0.8, 0.95), 0.363
"""The second is where the forecast's distribution reaches 80%, as a share of where it reaches 95%."""


@dataclass(frozen=True)
class Examples:
    ideal: Ideal
    families: np.ndarray
    test_rows: np.ndarray
    scales: np.ndarray
    """Of a miss, so that a few great harms do not decide the fit. They are the same under every prior."""
    linear: np.ndarray
    boosting: np.ndarray
    """NaN where it was not trained."""


def examples(cases: Sequence[Case], prior: Prior) -> Examples:
    """Each member's judged options, in its own view."""
    ideals, real = [], []
    for case in cases:
        member, options = case.members[0], case.options(case.members[0])
        scales = _ideal(case, CONSTANTS.prior)
        ideals.append(vars(_ideal(case, prior)).values())
        for partners, scale in zip(options, scales.room + np.abs(scales.draws.mean(axis=1)) / 3, strict=True):
            linear = truth.loss(case, member, partners, "linear")
            boosted = truth.loss(case, member, partners, "boosting") if case.is_boosted else np.nan
            real.append((family(case.federation), len(case.rows[member][1]), scale + 0.003, linear, boosted))
    ideal = Ideal(*map(np.concatenate, zip(*ideals, strict=True)))
    return Examples(ideal, *map(np.array, zip(*real, strict=True)))


@cache
def _ideal(case: Case, prior: Prior) -> Ideal:
    member = case.members[0]
    posterior = Posterior(runs.seen_by(case, member), runs.run(case).frame.layout, prior)
    sets = np.array([[name in (member, *each) for name in posterior.names] for each in case.options(member)])
    members = np.array([posterior.names.index(member)])
    return Forecaster(posterior, CONSTANTS.calibration).changes(sets, members).ideal


def quantile_loss(outlook: Outlook, real: np.ndarray) -> np.ndarray:
    """It is least where each of five quantiles of the forecast has its share of real figures below it."""
    sides = (-outlook.below, -_T_80 * outlook.below, 0, _T_80 * outlook.above, outlook.above)
    misses = (real - outlook.median - side for side in sides)
    return sum(np.maximum(q * miss, (q - 1) * miss) for q, miss in zip(_QUANTILES, misses, strict=True))


def _fitted(found: Examples, used: np.ndarray) -> tuple[float, Calibration]:
    def tuned(start: Calibration, fields: Sequence[str], cost) -> tuple[float, Calibration]:
        def constants(logs: np.ndarray) -> Calibration:
            return replace(start, **dict(zip(fields, np.exp(logs).tolist(), strict=True)))

        logs = np.log([getattr(start, field) for field in fields])
        best = minimize(lambda logs: cost(constants(logs)), logs, method="L-BFGS-B", options={"ftol": 1e-5})
        return best.fun, constants(best.x)

    ideal = found.ideal
    # A forecast is of the error on all future rows. A test on few rows adds its own noise.
    size = ideal.room + np.abs(ideal.draws.mean(axis=1))
    noise, weights = 2 * np.sqrt(size / found.test_rows), used / found.scales

    def cost(outlook: Outlook, real: np.ndarray) -> float:
        return float(np.nanmean(weights * quantile_loss(outlook.widened(noise, noise), real)))

    least, calibration = tuned(CONSTANTS.calibration, _LINEAR, lambda c: cost(ideal.linear(c), found.linear))
    linear = ideal.linear(calibration)
    return least, tuned(calibration, _FLEXIBLE, lambda c: cost(ideal.flexible(linear, c), found.boosting))[1]


def fit(by_prior: dict[Prior, Examples], without: str | None = None) -> Constants:
    fits = {prior: _fitted(found, found.families != without) for prior, found in by_prior.items()}
    prior = min(fits, key=lambda prior: fits[prior][0])
    return Constants(prior, fits[prior][1])


def left_out(by_prior: dict[Prior, Examples]) -> dict[str, Constants]:
    """For each federation, constants that were fitted without it."""
    fits = {name: fit(by_prior, name) for name in dict.fromkeys(map(family, FEDERATIONS))}
    return {name: fits[family(name)] for name in FEDERATIONS} | dict.fromkeys(UNSEEN, CONSTANTS)
