from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from kinscore.errors import ProtocolError
from kinscore.privacy import noise
from kinscore.privacy.gradient import Regression, exact_regression, release_gradient
from kinscore.privacy.pooled_model import MOST_DIRECTIONS, POOLED_MODEL
from kinscore.privacy.targets import LABEL_CENTRE, LABEL_SCALE, corners
from kinscore.study import local, steps
from tests.linear_sites import OPEN, PRIVATE, SLOPES, prepared, site

WIDE = np.r_[SLOPES, np.zeros(134)]


def queries(dataset, made, answers=None):
    """Every (sums, sensitivity) of the forecast's releases. Each is answered as in `answers`, if given."""
    asked = []

    def record(sums, sensitivity, rho, rows):
        asked.append((sums.copy(), sensitivity))
        return (answers or asked)[len(asked) - 1][0].copy(), 1e-3

    with mock.patch.object(noise, "add_noise", record):
        for statistic in (LABEL_CENTRE, LABEL_SCALE, POOLED_MODEL):
            if statistic.applies(dataset.layout, PRIVATE):
                statistic.release(dataset, made.frame, 0.02)
        release_gradient(dataset, made.frame, made.columns.moments, made.summary.classes, 0.1)
    return asked


def with_first_row(dataset, x, y, value):
    values = None if dataset.value is None else np.r_[value, dataset.value[1:]]
    return replace(dataset, x=np.vstack([x, dataset.x[1:]]), y=np.r_[y, dataset.y[1:]], value=values)


@pytest.mark.parametrize(("classes", "slopes"), [(2, SLOPES), (5, SLOPES), (0, SLOPES), (2, WIDE)])
def test_a_replaced_row_can_move_each_sum_far_but_never_past_its_sensitivity(classes, slopes):
    base, rng = site("a", 80, classes=classes, slopes=slopes), np.random.default_rng(0)
    (made,) = prepared(base, settings=OPEN)
    first = queries(base, made)
    found = []
    for _ in range(60):
        x = rng.choice([0, 0.3, 1, 6, 1e9]) * rng.choice([-1, 1], len(slopes))
        for y, value in ((0, rng.choice([-1e9, -12, 0, 1])), (max(classes, 2) - 1, rng.choice([0.1, 3, 12]))):
            found.append(queries(with_first_row(base, x, y, value), made, first))
    for place, (_, sensitivity) in enumerate(first):
        assert {asked[place][1] for asked in found} == {sensitivity}
        farthest = pdist([asked[place][0].ravel() for asked in found]).max()
        assert 0.5 * sensitivity < farthest <= sensitivity * (1 + 1e-9)


@pytest.mark.parametrize("classes", [2, 0])
@pytest.mark.parametrize("sample", ["real", "stand-in"])
def test_a_study_with_a_forecast_spends_exactly_its_rho(classes, sample):
    spent = []

    def record(sums, sensitivity, rho, rows):
        spent.append(rho if sums.size else 0)
        return sums, 1e-3

    with mock.patch.object(noise, "add_noise", record):
        local.prepare([site("a", 200, classes=classes)], PRIVATE.model_copy(update={"sample": sample}))
    assert sum(spent) == pytest.approx(PRIVATE.rho)


def test_class_codes_lie_as_far_apart_as_one_hot_ones():
    assert pdist(corners(5)) == pytest.approx(pdist(np.eye(5)))
    assert corners(5).sum(axis=0) == pytest.approx(0)


def test_without_noise_the_pooled_model_is_least_squares():
    sites = [site("a", 3000, classes=0), site("b", 2000, classes=0, shift=0.3)]
    frame = prepared(*sites, settings=OPEN)[0].frame
    model = frame.pooled[POOLED_MODEL.name]
    found = (model["axes"] @ model["weights"])[:, 0] / (frame.scale * 12)
    in_label_units = found * 24 * frame.pooled[LABEL_SCALE.name]["scale"]
    x, value = np.vstack([each.x for each in sites]), np.concatenate([each.value for each in sites])
    assert in_label_units == pytest.approx(np.linalg.lstsq(x - x.mean(axis=0), value)[0], abs=0.005)


@pytest.mark.parametrize("classes", [2, 0])
def test_a_noised_release_lies_near_the_exact_one(classes):
    other = site("b", 4000, classes=classes, slopes=SLOPES[::-1], level=0.8)
    made = prepared(site("a", 4000, classes=classes), other)[1]
    noised, exact = made.summary.forecast, exact_regression(other, made.frame)
    assert np.linalg.norm(noised.gradient - exact.gradient) < 0.2 * np.linalg.norm(exact.gradient)
    assert noised.outcome == pytest.approx(exact.outcome, abs=0.03)
    assert noised.spread == pytest.approx(exact.spread, rel=0.3)
    assert np.array_equal(noised.covariance, np.diag(noised.variances))


def test_wide_rows_are_cut_to_directions_that_keep_the_pooled_model():
    slopes = np.r_[np.zeros(74), SLOPES]
    (made,) = prepared(site("a", 3000, classes=0, slopes=slopes), settings=OPEN)
    release = made.summary.forecast
    assert release.gradient.shape == (MOST_DIRECTIONS, 1)
    explained = release.variances @ release.weights[:, 0] ** 2
    assert explained / release.spread == pytest.approx(SLOPES @ SLOPES, rel=0.15)


@pytest.fixture(scope="module")
def made():
    return prepared(site("a", 300, classes=3))[0]


def test_a_summary_carries_the_release_whole(made):
    arrived = steps.read_summary(made.summary.to_arrays(), made.frame.layout, PRIVATE).forecast
    assert all(
        np.array_equal(vars(arrived)[name], sent) for name, sent in vars(made.summary.forecast).items()
    )


def test_a_summary_without_the_release_that_the_study_asks_for_is_refused(made):
    with pytest.raises(ProtocolError, match="whether there is a forecast"):
        steps.read_summary(replace(made.summary, forecast=None).to_arrays(), made.frame.layout, PRIVATE)


@pytest.mark.parametrize(
    "fault",
    [
        {"rows": 0},
        {"spread": 0.0},
        {"gradient_noise": -1.0},
        {"variances": np.zeros(6)},
        {"covariance": -np.eye(6)},
        {"gradient": np.zeros((6, 1))},
        {"mean": np.full(6, np.nan)},
        {"outcome": np.full(2, 1e200)},
    ],
    ids=lambda fault: next(iter(fault)),
)
def test_a_release_out_of_shape_or_range_is_refused(made, fault):
    with pytest.raises(ProtocolError, match="A forecast release"):
        Regression.from_arrays(replace(made.summary.forecast, **fault).to_arrays(), made.frame.layout)
