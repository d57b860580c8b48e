"""What training with a set of partners really did to a member, by scikit-learn."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from studies.forecast.cases import Case
from studies.real_sites import Held
from studies.training.cache import cached

Learner = Literal["linear", "personalised", "boosting", "cross-validated"]
_PENALTIES = np.geomspace(0.3, 3000, 9)
_BOOSTING = {"max_iter": 60, "learning_rate": 0.08, "max_leaf_nodes": 8, "max_bins": 63}


@dataclass(frozen=True)
class Test:
    error: float
    """The mean squared error, which for two classes is the Brier score."""
    auc: float


def outcome(site: Held) -> np.ndarray:
    return site.y if site.value is None else site.value


def tested(predicted: np.ndarray, site: Held) -> Test:
    """`predicted` holds values, or risks of the second class."""
    from scipy.stats import rankdata

    y, auc = outcome(site), np.nan
    if site.value is None and 0 < y.sum() < len(y):
        auc = (rankdata(predicted)[y == 1].mean() - (y.sum() + 1) / 2) / (len(y) - y.sum())
    return Test(float(np.mean((predicted - y) ** 2)), float(auc))


def scaler(x: np.ndarray):
    """Standardises by these rows, fills gaps with the mean, and cuts at five standard deviations."""
    known = np.ma.masked_invalid(x)
    mean, deviation = known.mean(0).filled(0), known.std(0).filled(0)
    scale = np.where(deviation > 1e-12, deviation, np.inf)
    return lambda rows: np.nan_to_num((rows - mean) / scale).clip(-5, 5)


def fitted(x: np.ndarray, y: np.ndarray, learner: Learner):
    """The function that predicts."""
    from sklearn import ensemble, linear_model

    continuous = y.dtype.kind == "f"
    if np.ptp(y) == 0:
        return lambda rows: np.full(len(rows), float(y[0]))
    if learner == "boosting":
        kind = (
            ensemble.HistGradientBoostingRegressor if continuous else ensemble.HistGradientBoostingClassifier
        )
        model = kind(**_BOOSTING, early_stopping=False)
    elif continuous:
        model = linear_model.RidgeCV(alphas=_PENALTIES)
    elif learner == "cross-validated" and np.bincount(y).min() >= 5:
        model = linear_model.LogisticRegressionCV(
            Cs=np.geomspace(1e-3, 10, 9), scoring="neg_log_loss", solver="newton-cholesky"
        )
    else:
        # Ridge's leave-one-out penalty, on the logistic scale, whose curvature is about the squared error.
        ridge = linear_model.RidgeCV(alphas=_PENALTIES).fit(x, y)
        strength = ridge.alpha_ * max(-ridge.best_score_, 1e-3)
        model = linear_model.LogisticRegression(C=1 / strength, solver="newton-cholesky", tol=1e-3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        model.fit(x, y)
    return model.predict if continuous else lambda rows: model.predict_proba(rows)[:, 1]


def _train(case: Case, names: tuple[str, ...], learner: Learner) -> dict[str, Test]:
    training = [case.training(name) for name in names]
    scaled = scaler(np.vstack([site.x for site in training]))

    def inputs(site: Held) -> np.ndarray:
        # A wide indicator is hardly penalised, so each site has an intercept of its own.
        own = [10.0 * (site.name == name) for name in names if learner == "personalised"]
        return np.hstack([scaled(site.x), np.tile(own, (site.rows, 1))])

    predict = fitted(np.vstack([*map(inputs, training)]), np.concatenate([*map(outcome, training)]), learner)
    tests = (case.test(name) for name in names if name in case.members)
    return {site.name: tested(predict(inputs(site)), site) for site in tests}


@cache
def _tests(case: Case, names: tuple[str, ...], learner: Learner) -> dict[str, Test]:
    places = "".join(str(int(site in names)) for site in case.rows)
    return cached("forecast-truth", f"{case.name} {places} {learner}", lambda: _train(case, names, learner))


def test(case: Case, member: str, partners: Iterable[str], learner: Learner) -> Test:
    """Alone, a linear model's penalty is cross-validated in full. On more rows it matters less."""
    names = tuple(sorted({member, *partners}))
    return _tests(case, names, "cross-validated" if learner != "boosting" and len(names) == 1 else learner)[
        member
    ]


def loss(case: Case, member: str, partners: Iterable[str], learner: Learner) -> float:
    """log(the member's error on its held-out rows with these partners / its error alone)."""
    return float(np.log(test(case, member, partners, learner).error / test(case, member, (), learner).error))


def auc_gain(case: Case, member: str, partners: Iterable[str]) -> float:
    return test(case, member, partners, "linear").auc - test(case, member, (), "linear").auc


def best_in_hindsight(case: Case, member: str) -> float:
    """The least real linear loss among no partner, each one, and the best two, three and so on up to all."""
    peers = [site for site in case.rows if site != member]
    peers.sort(key=lambda peer: loss(case, member, [peer], "linear"))
    return min(loss(case, member, peers[:count], "linear") for count in range(len(peers) + 1))
