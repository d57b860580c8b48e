import numpy as np
import pytest
from scipy.linalg import sqrtm

from kinscore.advice.forecast.random_effects import Departures


@pytest.mark.parametrize("outputs", [1, 3, 7])
def test_draws_and_traces_are_those_of_the_whole_covariances(outputs):
    random = np.random.default_rng(outputs)
    departures = Departures(np.array([0, 1, 0]), random.normal(size=(3, 5, outputs)))
    variances, (left, right) = random.random((3, 3)), random.normal(size=(2, 3, 6, 4))
    covariances = departures.covariances(variances)

    roots = np.array([sqrtm(each) for each in covariances])
    assert departures.draws(variances, left) == pytest.approx(roots @ left)
    whole = np.trace(left @ right.mT @ covariances, axis1=1, axis2=2)
    assert np.sum(variances * departures.traces(left, right), axis=1) == pytest.approx(whole)
