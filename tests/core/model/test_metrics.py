import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from scipy.stats import linregress, t
from sklearn import metrics as reference

from kinscore.model import metrics


def both(risks):
    return np.column_stack([1 - risks, risks])


def test_auc_and_its_error_are_those_published_for_hanley_and_mcneils_ratings():
    """Radiology 143 (1982), table I: an area of 0.893. DeLong's standard error for it is 0.0307."""
    ratings = np.repeat([1, 2, 3, 4, 5] * 2, [33, 6, 6, 11, 2, 3, 2, 2, 11, 33])
    found = metrics.of_classes(both(ratings / 6), np.repeat([0, 1], [58, 51]), "ny")
    assert found.auc == pytest.approx(0.893, abs=5e-4)
    error = np.diff(logit(found.auc_interval))[0] / 2 / t.ppf(0.975, 108) * found.auc * (1 - found.auc)
    assert error == pytest.approx(0.0307, abs=3e-4)


def test_observed_events_are_kaplan_and_meiers_for_freireichs_trial():
    """The 21 patients on 6-MP, of whom 0.448 are in remission at week 23."""
    time = np.array([6, 6, 6, 7, 10, 13, 16, 22, 23, 6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35.0])
    found = metrics.of_events(np.full(21, 0.5), time, np.repeat([1, 0], [9, 12]), 23)
    assert found.observed_over_expected * 0.5 == pytest.approx(1 - 0.448, abs=5e-4)
    assert (found.rows, found.events, found.censored) == (21, 9, 7)


def test_figures_of_values_and_of_many_classes_are_scikit_learns():
    random = np.random.default_rng(0)
    predicted = random.normal(size=300)
    values = 0.7 * predicted + random.normal(size=300)
    found = metrics.of_values(predicted, values)
    assert found.rmse**2 == pytest.approx(reference.mean_squared_error(values, predicted))
    assert found.r2 == pytest.approx(reference.r2_score(values, predicted))
    assert found.calibration_slope == pytest.approx(linregress(predicted, values).slope)
    chances = softmax(random.normal(size=(300, 4)), axis=1)
    y = (random.random((300, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    found = metrics.of_classes(chances, y, "abcd")
    assert found.auc == pytest.approx(reference.roc_auc_score(y, chances, multi_class="ovr"))
    each = [reference.brier_score_loss(y == k, chances[:, k]) for k in range(4)]
    assert [c.brier for c in found.classes.values()] == pytest.approx(each)
    assert found.brier == pytest.approx(sum(each))


def follow(random, rows, censored):
    """The model's log odds are twice the true ones."""
    odds = random.normal(-0.5, 1, rows)
    time = random.exponential(-1 / np.log(expit(-odds)))
    end = random.exponential(1.5, rows) if censored else np.inf
    return metrics.of_events(expit(2 * odds), np.minimum(time, end), (time <= end).astype(int), 1)


def measure(random, rows, _):
    predicted = random.normal(size=rows)
    return metrics.of_values(predicted, 0.5 * predicted + 0.5 * random.normal(size=rows))


@pytest.mark.parametrize(
    ("draw", "figures"),
    [
        (follow, "auc brier observed_over_expected calibration_slope"),
        (measure, "rmse mae r2 calibration_slope"),
    ],
)
def test_intervals_hold_the_figure_of_a_large_uncensored_population(draw, figures):
    random = np.random.default_rng(1)
    truth, runs = draw(random, 100_000, False), [draw(random, 400, True) for _ in range(100)]
    assert truth.calibration_slope == pytest.approx(0.5, abs=0.02)
    for figure in figures.split():
        ends = np.array([getattr(run, f"{figure}_interval") for run in runs])
        assert np.mean((ends[:, 0] < getattr(truth, figure)) & (getattr(truth, figure) < ends[:, 1])) >= 0.88
        spread = np.std([getattr(run, figure) for run in runs])
        assert np.diff(ends).mean() / 3.92 == pytest.approx(spread, rel=0.3)


@pytest.mark.filterwarnings("error")
def test_a_figure_that_the_rows_cannot_give_is_left_out():
    risks = np.linspace(0.1, 0.9, 6)
    no_events = metrics.of_classes(both(risks), np.zeros(6, int), "ny")
    assert (no_events.events, no_events.auc, no_events.observed_over_expected) == (0, None, 0)
    parted = metrics.of_classes(both(risks), np.repeat([0, 1], 3), "ny")
    assert (parted.auc, parted.auc_interval, parted.calibration_slope) == (1, None, None)
    assert metrics.of_events(risks, risks, np.zeros(6, int), 5).brier is None
    assert metrics.of_values(np.ones(1), np.ones(1)).r2 is None
    assert metrics.of_classes(both(risks[:1]), np.ones(1, int), "ny").brier == pytest.approx(0.81)
