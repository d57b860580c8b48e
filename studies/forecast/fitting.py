"""The forecast's constants, fitted with one federation left out at a time."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares, linprog

from kinscore.advice.forecast import calibration
from kinscore.advice.forecast.changes import Changes, Federation
from kinscore.advice.forecast.constants import CONSTANTS, Constants, Flexible, Margin, Prior
from kinscore.result import ForecastView
from studies.forecast import runs, truth
from studies.forecast.cases import FEDERATIONS, Case

PRIORS = tuple(
    replace(CONSTANTS.prior, change=change, curvature=curvature)
    for change, curvature in itertools.product((0.001, 0.004), (2.0, 5.0))
)
_SCALES = {"linear": 0.05, "personalised": 0.05, "flexible": 0.05, "auc": 0.02}
"""Misses count in full up to about this size, and in proportion to the forecast beyond it."""
_TAILS, _NEAR_TAIL = 0.1, 0.09
"""The share of real figures that an interval may miss, and the part of it on the side that faces 0."""


def _arrays(changes: Changes) -> list[np.ndarray]:
    return list(vars(changes).values())


@dataclass(frozen=True)
class Examples:
    """One entry for each member, view and option."""

    federations: np.ndarray
    views: np.ndarray
    shared: Changes
    personalised: Changes
    real: dict[str, np.ndarray]

    def part(self, view: ForecastView, without: str | None) -> "Examples":
        kept = (self.views == view) & (self.federations != without)
        changes = (Changes(*(a[kept] for a in _arrays(each))) for each in (self.shared, self.personalised))
        real = {kind: figures[kept] for kind, figures in self.real.items()}
        return Examples(self.federations[kept], self.views[kept], *changes, real)

    def estimates(self, constants: Constants, kind: str) -> np.ndarray:
        """The forecasts, and the two ends of their intervals before any widening."""
        return calibration.estimates(self.shared, self.personalised, constants, noised=False)[kind].T


def real_figures(case: Case, member: str, partners: Sequence[str]) -> dict[str, float]:
    return {
        "linear": truth.loss(case, member, partners, "linear"),
        "personalised": truth.loss(case, member, partners, "personalised"),
        "flexible": truth.loss(case, member, partners, "boosting"),
        "auc": truth.auc_gain(case, member, partners, "linear"),
    }


def examples(cases: Sequence[Case], prior: Prior) -> Examples:
    """Each single partner, and all of them."""
    labels, shared, personalised, real = [], [], [], []
    for case, view in itertools.product(cases, ("own", "shared")):
        for member in case.members:
            federation = Federation(runs.run(case).seen_by(member, view), prior)
            place, names = federation.names.index(member), np.array(federation.names)
            own = federation.each[place]
            partners = np.vstack([federation.each[~own], ~own])
            shared.append(_arrays(federation.shared(partners | own, np.array([place]))))
            personalised.append(_arrays(federation.personalised(partners | own, np.array([place]))))
            real += [real_figures(case, member, names[sites].tolist()) for sites in partners]
            labels += [(case.federation, view)] * len(partners)
    changes = (Changes(*np.hstack(parts)) for parts in (shared, personalised))
    by_kind = {kind: np.array([figures[kind] for figures in real]) for kind in _SCALES}
    return Examples(*np.array(labels).T, *changes, by_kind)


def _misses(found: Examples, constants: Constants, kind: str) -> np.ndarray:
    values, real = (
        np.arcsinh(a / _SCALES[kind]) for a in (found.estimates(constants, kind)[0], found.real[kind])
    )
    return np.nan_to_num(values - real)


def _least(found: Examples, kind: str, count: int, made: Callable[..., Constants]) -> Constants:
    def misses(numbers: np.ndarray) -> np.ndarray:
        return _misses(found, made(*numbers), kind)

    fitted = least_squares(misses, np.full(count, 0.5), bounds=(0, 10), loss="soft_l1", ftol=1e-5)
    return made(*fitted.x.round(3).tolist())


def _margin(terms: np.ndarray, beyond: np.ndarray, weights: np.ndarray, tails: np.ndarray) -> Margin:
    """Quantile regression with weights that are not negative, as the dual linear programme."""
    bounds = np.stack([-tails * weights, (1 - tails) * weights], axis=1)
    solved = linprog(-beyond, A_ub=terms.T, b_ub=np.zeros(terms.shape[1]), bounds=bounds)
    return Margin(*np.abs(solved.ineqlin.marginals).round(3).tolist())


def _margins(found: Examples, constants: Constants, kind: str) -> tuple[Margin, Margin]:
    changes = found.personalised if kind == "personalised" else found.shared
    values, known = found.estimates(constants, kind)[0], ~np.isnan(found.real[kind])
    deviation = changes.auc_deviation if kind == "auc" else changes.deviation
    terms, beyond = calibration.margin_terms(values, deviation, changes), found.real[kind] - values
    weights = 1 / np.hypot(_SCALES[kind], values)

    def towards(side: int) -> Margin:
        tails = np.where(side * values < 0, _NEAR_TAIL, _TAILS - _NEAR_TAIL)
        return _margin(terms[known], side * beyond[known], weights[known], tails[known])

    return towards(-1), towards(1)


def _widening(shared: Examples, constants: Constants) -> float:
    values, low, high = shared.estimates(constants, "linear")
    real = shared.real["linear"]
    needed = (real - values) / (np.where(real > values, high, low) - values)
    return round(float(np.quantile(needed, 1 - _TAILS)), 3)


def fit(by_prior: dict[Prior, Examples], without: str | None = None) -> Constants:
    def with_linear(prior: Prior) -> tuple[float, Constants]:
        found = by_prior[prior].part("own", without)
        fitted = _least(found, "linear", 1, lambda gain: replace(CONSTANTS, prior=prior, gain=gain))
        return float(np.hypot(1, _misses(found, fitted, "linear")).sum()), fitted

    _, linear = min(map(with_linear, by_prior), key=lambda scored: scored[0])
    found = by_prior[linear.prior].part("own", without)
    flexible = _least(found, "flexible", 5, lambda *x: replace(linear, flexible=Flexible(*x)))
    fitted = _least(found, "auc", 1, lambda factor: replace(flexible, auc=factor))
    fitted = replace(fitted, margins={kind: _margins(found, fitted, kind) for kind in _SCALES})
    return replace(fitted, widening=_widening(by_prior[fitted.prior].part("shared", without), fitted))


def left_out(by_prior: dict[Prior, Examples]) -> dict[str, Constants]:
    """For each federation, the constants that the others give."""
    return {federation: fit(by_prior, federation) for federation in FEDERATIONS}
