"""What training with a set of partners really did to a member, by scikit-learn and without kinscore."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import polars as pl

from studies.forecast.cases import Case, classes, tables
from studies.training.cache import cached
from studies.training.sites import LABEL

Learner = Literal["linear", "personalised", "boosting"]
_PENALTIES = np.geomspace(0.3, 3000, 9)
_BOOSTING = {"max_iter": 60, "learning_rate": 0.08, "max_leaf_nodes": 8, "max_bins": 63}
_IMAGE_COMPONENTS = 24
"""Boosting sees images through their principal components: ten classes on every pixel take too long."""


@dataclass(frozen=True)
class Test:
    error: float
    """The mean squared error, which for classes is the Brier score."""
    auc: float


@cache
def _arrays(federation: str) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    sites = tables(federation)
    table = pl.concat(sites.values(), how="vertical_relaxed")
    features = table.drop(LABEL)
    texts = features.select(pl.selectors.string()).columns
    x = (features.to_dummies(texts) if texts else features).cast(pl.Float64).to_numpy()
    missing = np.isnan(x)
    x = np.ma.masked_array(x, missing)
    x = np.hstack([((x - x.mean(0)) / x.std(0)).filled(0).clip(-5, 5), missing[:, missing.any(0)]])
    ends = np.cumsum([len(site) for site in sites.values()])[:-1]
    parts = zip(np.split(x, ends), np.split(table[LABEL].to_numpy(), ends), strict=True)
    return dict(zip(sites, parts, strict=True))


def _fitted(x: np.ndarray, y: np.ndarray, count: int, learner: Learner):
    from sklearn import decomposition, dummy, ensemble, linear_model, pipeline

    if count and len(np.unique(y)) < 2:
        return dummy.DummyClassifier().fit(x, y)
    if learner == "boosting":
        kind = ensemble.HistGradientBoostingClassifier if count else ensemble.HistGradientBoostingRegressor
        model = kind(**_BOOSTING, early_stopping=False)
        if count > 2:
            model = pipeline.make_pipeline(decomposition.PCA(_IMAGE_COMPONENTS, random_state=0), model)
        return model.fit(x, y)
    ridge = linear_model.RidgeCV(alphas=_PENALTIES).fit(x, np.eye(count)[y] if count else y)
    if not count:
        return ridge
    # Ridge's leave-one-out penalty, on the logistic scale, whose curvature is about the squared error.
    strength = ridge.alpha_ * max(-ridge.best_score_, 1e-3)
    solver = "newton-cholesky" if count == 2 else "lbfgs"
    return linear_model.LogisticRegression(C=1 / strength, solver=solver, tol=1e-3).fit(x, y)


def _train(case: Case, sites: tuple[str, ...], learner: Learner) -> dict[str, Test]:
    from scipy.stats import rankdata

    arrays, count = _arrays(case.federation), classes(case.federation)

    def rows(site: str, part: int) -> tuple[np.ndarray, np.ndarray]:
        x, y = (values[case.rows[site][part]] for values in arrays[site])
        if learner == "personalised":
            # A wide indicator is hardly penalised, so each site has an intercept of its own.
            x = np.hstack([x, np.tile([10.0 * (site == other) for other in sites], (len(y), 1))])
        return x, y

    x, y = map(np.concatenate, zip(*(rows(site, 0) for site in sites), strict=True))
    model, tests = _fitted(x, y, count, learner), {}
    for site in set(sites) & set(case.members):
        x, y = rows(site, 1)
        if not count:
            tests[site] = Test(float(np.mean((model.predict(x) - y) ** 2)), np.nan)
            continue
        risks = np.zeros((len(y), count))
        risks[:, model.classes_] = model.predict_proba(x)
        auc = np.nan
        if count == 2 and 0 < y.sum() < len(y):
            auc = (rankdata(risks[:, 1])[y == 1].mean() - (y.sum() + 1) / 2) / (len(y) - y.sum())
        tests[site] = Test(float(np.mean((risks - np.eye(count)[y]) ** 2)), float(auc))
    return tests


@cache
def _tests(case: Case, sites: tuple[str, ...], learner: Learner) -> dict[str, Test]:
    places = "".join(str(int(site in sites)) for site in case.rows)
    return cached("forecast-truth", f"{case.name} {places} {learner}", lambda: _train(case, sites, learner))


def _both(case: Case, member: str, partners: Iterable[str], learner: Learner) -> tuple[Test, Test]:
    alone = _tests(case, (member,), "linear" if learner == "personalised" else learner)[member]
    sites = tuple(sorted({member, *partners}))
    return _tests(case, sites, learner)[member] if len(sites) > 1 else alone, alone


def loss(case: Case, member: str, partners: Iterable[str], learner: Learner) -> float:
    """log(the member's error on its held-out rows with these partners / its error alone)."""
    together, alone = _both(case, member, partners, learner)
    return float(np.log(together.error / alone.error))


def auc_gain(case: Case, member: str, partners: Iterable[str], learner: Learner) -> float:
    together, alone = _both(case, member, partners, learner)
    return together.auc - alone.auc


def best_in_hindsight(case: Case, member: str, learner: Learner) -> float:
    """The least real loss among no partner, each one, and the best two, three and so on up to all."""
    peers = [site for site in case.rows if site != member]
    peers.sort(key=lambda peer: loss(case, member, [peer], learner))
    return min(loss(case, member, peers[:count], learner) for count in range(len(peers) + 1))
