"""Figures of predictions against outcomes.

scikit-learn and SciPy give each estimate. Its standard error comes from each row's influence on it, which for
the AUC is the method of DeLong et al. (1988), and for a slope the sandwich. A censored outcome is weighted by
the inverse chance of staying under follow-up (Graf et al., 1999; Uno et al., 2007). The intervals take those
weights as known, which makes them a little wide.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit
from scipy.stats import CensoredData, ecdf, t

from kinscore.arrays import Floats, Ints
from kinscore.model.performance import CurvePoint, Interval, Performance
from kinscore.rows import TIME_MARGIN

_Z = 1.959964
_MOST_POINTS, _ROWS_A_POINT = 10, 20
_SUREST = 1e-12
"""A chance is kept this far from 0 and 1, so that it has log odds."""


def of_values(predicted: Floats, values: Floats) -> Performance:
    from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score

    rows, errors, spread = len(values), values - predicted, (values - values.mean()) ** 2
    mse, mae = mean_squared_error(values, predicted), mean_absolute_error(values, predicted)
    found: dict[str, Any] = {"rmse": math.sqrt(mse), "mae": mae}
    if mse > 0:
        squares = (errors**2 / mse - 1) / rows
        found["rmse_interval"] = _on_log_scale(math.sqrt(mse), squares / 2)
        found["mae_interval"] = _on_log_scale(mae, (np.abs(errors) / mae - 1) / rows)
    if np.ptp(values) > 0:
        found["r2"] = r2_score(values, predicted)
        if mse > 0 and (
            left := _on_log_scale(1 - found["r2"], squares - (spread / spread.mean() - 1) / rows)
        ):
            found["r2_interval"] = 1 - left[1], 1 - left[0]
    if np.ptp(predicted) > 0:
        centred = predicted - predicted.mean()
        found["calibration_slope"] = slope = centred @ values / (centred @ centred)
        residuals = values - values.mean() - slope * centred
        found["calibration_slope_interval"] = _around(slope, centred * residuals / (centred @ centred))
    curve = tuple(
        CurvePoint(
            rows=len(part),
            predicted=predicted[part].mean(),
            observed=(mean := values[part].mean()),
            observed_interval=_around(mean, (values[part] - mean) / len(part)),
        )
        for part in _neighbours(predicted)
    )
    return Performance(rows=rows, calibration_curve=curve, **found)


def of_classes(chances: Floats, y: Ints, classes: Sequence[str], *, by_class: bool = True) -> Performance:
    """`chances` is rows by classes, and `y` indexes them."""
    weights = np.ones(len(y))
    if len(classes) == 2:
        return _of_risks(chances[:, 1], y, weights)
    truth = np.eye(len(classes), dtype=np.int64)[y]
    each = {
        name: _of_risks(chances[:, at], truth[:, at], weights) for at, name in enumerate(classes) if by_class
    }
    found = _brier(((chances - truth) ** 2).sum(axis=1), weights)
    ranked = [_auc(chances[:, at], truth[:, at], weights) for at in np.flatnonzero(np.ptp(truth, axis=0))]
    if ranked:
        auc, influence = (np.mean(part, axis=0) for part in zip(*ranked, strict=True))
        found |= {"auc": auc, "auc_interval": _on_logit_scale(auc, influence)}
    return Performance(rows=len(y), classes=each or None, **found)


def of_events(risks: Floats, time: Floats, event: Ints, horizon: float) -> Performance:
    """`risks` are chances of an event by the horizon. If no row reaches it, there are only counts."""
    time = np.where(np.abs(time - horizon) <= TIME_MARGIN * horizon, horizon, time)
    y = ((event == 1) & (time <= horizon)).astype(np.int64)
    censored = (y == 0) & (time < horizon)
    counts = {"rows": len(y), "events": int(y.sum()), "censored": int(censored.sum())}
    # Events come first among equal times, as for Kaplan and Meier.
    order = 2.0 * np.unique(np.minimum(time, horizon), return_inverse=True)[1] + 1 - y
    staying = ecdf(CensoredData.right_censored(order, ~censored)).sf
    if censored[order.argmax()]:
        return Performance(**counts)
    weights = np.where(censored, 0, 1 / staying.evaluate(order - 0.5))
    return _of_risks(risks, y, weights).model_copy(update=counts)


def _of_risks(risks: Floats, y: Ints, weights: Floats) -> Performance:
    found = _brier((risks - y) ** 2, weights)
    observed, expected = weights * y, risks.sum()
    if expected > _SUREST:
        found["observed_over_expected"] = ratio = observed.sum() / expected
        if ratio > 0:
            influence = weights * (y / observed.sum() - 1 / len(y)) - (risks / expected - 1 / len(y))
            found["observed_over_expected_interval"] = _on_log_scale(ratio, influence)
    known = weights > 0
    if np.ptp(y[known]):
        auc, influence = _auc(risks[known], y[known], weights[known])
        found |= {"auc": auc, "auc_interval": _on_logit_scale(auc, influence)}
        found |= _slope(risks[known], y[known], weights[known])
    curve = tuple(
        _point(risks[part], y[part], weights[part]) for part in _neighbours(risks) if known[part].any()
    )
    return Performance(rows=len(y), events=int(y.sum()), calibration_curve=curve, **found)


def _brier(squares: Floats, weights: Floats) -> dict[str, Any]:
    brier = float(np.average(squares, weights=weights))
    influence = weights * (squares - brier) / weights.sum()
    return {"brier": brier, "brier_interval": _on_log_scale(brier, influence / brier) if brier > 0 else None}


def _auc(risks: Floats, y: Ints, weights: Floats) -> tuple[float, Floats]:
    from sklearn import metrics

    level = np.unique(risks, return_inverse=True)[1]
    others, cases = (np.bincount(level, weights * (y == k)) / weights[y == k].sum() for k in (0, 1))
    curve = (np.append(0, each[::-1].cumsum()) for each in (others, cases))
    auc = float(metrics.auc(*(rates / rates[-1] for rates in curve)))
    outranked = np.where(
        y == 1, (others.cumsum() - others / 2)[level], 1 - (cases.cumsum() - cases / 2)[level]
    )
    # One row of a class says nothing of how that class varies.
    influence = weights * (outranked - auc) / np.bincount(y, weights)[y]
    return auc, influence if np.bincount(y).min() > 1 else np.zeros(len(y))


def _slope(risks: Floats, y: Ints, weights: Floats) -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression

    odds = logit(np.clip(risks, _SUREST, 1 - _SUREST))
    # Where the classes do not overlap, the likelihood has no maximum.
    if odds[y == 1].min() >= odds[y == 0].max() or odds[y == 0].min() >= odds[y == 1].max():
        return {}
    x = np.column_stack([np.ones(len(y)), (odds - odds.mean()) / odds.std()])
    fit = LogisticRegression(C=1e12, fit_intercept=False, tol=1e-9, max_iter=1000).fit(x, y, weights)
    fitted = expit(x @ fit.coef_[0])
    information = x.T * (weights * fitted * (1 - fitted)) @ x
    influence = weights * (y - fitted) * (x @ np.linalg.pinv(information)[1]) / odds.std()
    slope = fit.coef_[0, 1] / odds.std()
    return {"calibration_slope": slope, "calibration_slope_interval": _around(slope, influence)}


def _neighbours(predicted: Floats) -> list[Ints]:
    """Up to ten groups of about equal size, by prediction. Equal predictions stay together."""
    points = int(np.clip(len(predicted) // _ROWS_A_POINT, 1, _MOST_POINTS))
    group = np.searchsorted(np.quantile(predicted, np.linspace(0, 1, points + 1)[1:-1]), predicted)
    return [np.flatnonzero(group == each) for each in np.unique(group)]


def _point(risks: Floats, y: Ints, weights: Floats) -> CurvePoint:
    """With Wilson's interval, for as many rows as the weights are worth."""
    rate, pad = float(np.average(y, weights=weights)), _Z**2 * (weights @ weights) / weights.sum() ** 2
    centre, half = (rate + pad / 2) / (1 + pad), math.sqrt(pad * (rate * (1 - rate) + pad / 4)) / (1 + pad)
    interval = max(centre - half, 0), min(centre + half, 1)
    return CurvePoint(rows=len(y), predicted=risks.mean(), observed=rate, observed_interval=interval)


def _around(estimate: float, influence: Floats) -> Interval | None:
    """None where the rows show no variation to go by."""
    rows = len(influence)
    if rows < 3 or (variance := float(influence @ influence)) < (1e-10 * estimate) ** 2 + 1e-300:
        return None
    half = t.ppf(0.975, rows - 1) * math.sqrt(variance * rows / (rows - 1))
    return estimate - half, estimate + half


def _on_log_scale(estimate: float, relative_influence: Floats) -> Interval | None:
    ends = _around(1.0, relative_influence)
    return ends and (estimate * math.exp(ends[0] - 1), estimate * math.exp(ends[1] - 1))


def _on_logit_scale(share: float, influence: Floats) -> Interval | None:
    ends = _around(logit(share), influence / (share * (1 - share))) if _SUREST < share < 1 - _SUREST else None
    return ends and (expit(ends[0]), expit(ends[1]))
