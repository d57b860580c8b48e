"""The member's model beside its rivals, each against scikit-learn on the member's rows alone."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from kinscore.advice.constants import Constants
from kinscore.advice.member.models import Member
from studies.forecast import runs, truth
from studies.forecast.cases import Case
from studies.forecast.members import RISE, Advised
from studies.training.cache import cached

_FOLDS = 5


def _lasso(x: np.ndarray, y: np.ndarray, start: np.ndarray, strength: float, *, logistic: bool) -> np.ndarray:
    """The penalty is on the distance from `start`, and spares the intercept in the first column."""
    penalty = np.tile(np.r_[0, np.full(x.shape[1] - 1, strength)], 2)

    def objective(parts: np.ndarray) -> tuple[float, np.ndarray]:
        sums = x @ (start + np.subtract(*np.split(parts, 2)))
        loss = np.logaddexp(0, sums) - y * sums if logistic else (sums - y) ** 2 / 2
        slope = x.T @ ((expit(sums) if logistic else sums) - y) / len(y)
        return loss.mean() + penalty @ parts, np.r_[slope, -slope] + penalty

    found = minimize(
        objective, 0 * penalty, jac=True, bounds=[(0, None)] * len(penalty), options={"ftol": 1e-7}
    )
    return start + np.subtract(*np.split(found.x, 2))


def trans_lasso(case: Case, member: str) -> truth.Test:
    """Without privacy: a lasso on all sites' rows, then a cross-validated correction on the member's."""
    sites, own, test = [case.training(name) for name in case.rows], case.training(member), case.test(member)
    pooled, scaled = (
        np.concatenate([*map(truth.outcome, sites)]),
        truth.scaler(np.vstack([s.x for s in sites])),
    )
    logistic = own.value is None
    origin, unit = (0, 1) if logistic else (pooled.mean(), pooled.std())
    link = expit if logistic else np.asarray

    def inputs(*sites) -> np.ndarray:
        return np.pad(scaled(np.vstack([site.x for site in sites])), ((0, 0), (1, 0)), constant_values=1)

    x, y = inputs(own), (truth.outcome(own) - origin) / unit
    rate = pooled.std() / unit * np.sqrt(2 * np.log(x.shape[1]))
    first = _lasso(
        inputs(*sites), (pooled - origin) / unit, 0 * x[0], rate / 2 / np.sqrt(len(pooled)), logistic=logistic
    )

    def error(strength: float) -> float:
        folds = (np.arange(len(y)) % _FOLDS == fold for fold in range(_FOLDS))
        fits = ((out, _lasso(x[~out], y[~out], first, strength, logistic=logistic)) for out in folds)
        return sum(np.sum((link(x[out] @ model) - y[out]) ** 2) for out, model in fits)

    strength = min(rate / np.sqrt(len(y)) * np.array([2, 1, 0.5, 0.25]), key=error)
    return truth.tested(
        origin + unit * link(inputs(test) @ _lasso(x, y, first, strength, logistic=logistic)), test
    )


def tests(advised: Advised, constants: Constants) -> dict[str, truth.Test]:
    case, member = advised.case, advised.member
    run, rows = runs.run(case), case.test(member)
    peers = {name: release for name, release in run.released.items() if name != member}
    models = Member(case.training(member), run.frame, peers, constants.prior).models()

    def tested(model) -> truth.Test:
        predicted = model.predict_encoded(rows.layout, rows.x)
        return truth.tested(predicted if model.classes is None else predicted[:, 1], rows)

    return {
        "the member's model": tested(models.borrowed),
        "the same learner without peers": tested(models.alone),
        "the peers' model without the member": tested(models.peers),
        "pooling with the recommended partners": truth.test(
            case, member, advised.forecast.recommended, "linear"
        ),
        "pooling with everyone, an intercept each": truth.test(case, member, peers, "personalised"),
        "pooling with everyone": truth.test(case, member, peers, "linear"),
        "Trans-Lasso, without privacy": cached(
            "forecast-rival", case.name, lambda: trans_lasso(case, member)
        ),
    }


def table(members: Sequence[Advised], constants: Mapping[str, Constants]) -> Iterator[list[str]]:
    """For each model the mean change in log error, the members hurt, and the mean gain in AUC."""
    found = [tests(each, constants[each.case.federation]) for each in members]
    alone = [truth.test(each.case, each.member, (), "linear") for each in members]
    for name in found[0]:
        pairs = [(each[name], base) for each, base in zip(found, alone, strict=True)]
        change = np.log([test.error / base.error for test, base in pairs])
        auc = np.nanmean([test.auc - base.auc for test, base in pairs])
        yield [name, f"{change.mean():+.3f}", f"{np.mean(change > RISE):.1%}", f"{auc:+.3f}"]
