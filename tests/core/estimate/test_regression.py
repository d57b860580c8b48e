from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from kinscore.errors import ProtocolError
from kinscore.estimate.frame import MOST_AXES
from kinscore.estimate.regression import Regression, corners, exact_regression
from kinscore.privacy.noise import rehearsal
from kinscore.study import local, steps
from tests.linear_sites import OPEN, PRIVATE, SLOPES, prepared, site


def test_class_codes_lie_as_far_apart_as_one_hot_ones():
    assert pdist(corners(5)) == pytest.approx(pdist(np.eye(5)))
    assert corners(5).sum(axis=0) == pytest.approx(0)


def test_the_pooled_model_is_near_least_squares_although_it_sees_only_classes():
    sites = [site("a", 3000, classes=0), site("b", 2000, classes=0, shift=0.3)]
    frame = prepared(*sites, settings=OPEN)[0].frame
    found = (frame.axes @ frame.model.weights)[:, 0] / (frame.scale * 12)
    in_label_units = found * 24 * frame.target_scale
    x, value = np.vstack([each.x for each in sites]), np.concatenate([each.value for each in sites])
    assert in_label_units == pytest.approx(np.linalg.lstsq(x - x.mean(axis=0), value)[0], abs=0.08)


@pytest.mark.parametrize("classes", [2, 0])
def test_a_noised_release_lies_near_the_exact_one(classes):
    other = site("b", 4000, classes=classes, slopes=SLOPES[::-1], level=0.8)
    made = prepared(site("a", 4000, classes=classes), other)[1]
    noised, exact = made.summary.forecast, exact_regression(other, made.frame)
    assert np.linalg.norm(noised.gradient - exact.gradient) < 0.2 * np.linalg.norm(exact.gradient)
    assert noised.outcome == pytest.approx(exact.outcome, abs=0.03)
    assert noised.spread == pytest.approx(exact.spread, rel=0.3)
    assert noised.covariance == pytest.approx(exact.covariance, abs=0.08)


@pytest.mark.parametrize("classes", [2, 4, 0])
def test_the_gradients_error_is_the_noise_that_it_states(classes):
    sites, errors = [site(name, 400, classes=classes) for name in "ab"], []
    for seed in range(8):
        with rehearsal(seed):
            made = local.prepare(sites, PRIVATE)
        for each in made:
            noised = each.summary.forecast
            errors.append(
                (noised.gradient - exact_regression(each.dataset, each.frame).gradient)
                / noised.gradient_noise
            )
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(1, abs=0.25)


def test_wide_rows_are_cut_to_directions_that_keep_the_pooled_model():
    slopes = np.r_[np.zeros(74), SLOPES]
    (made,) = prepared(site("a", 3000, classes=0, slopes=slopes), settings=OPEN)
    release = made.summary.forecast
    assert release.gradient.shape == (MOST_AXES, 1)
    explained = release.variances @ release.weights[:, 0] ** 2
    assert explained / release.spread == pytest.approx(SLOPES @ SLOPES, rel=0.3)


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
