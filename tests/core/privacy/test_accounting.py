import math

import numpy as np
import pytest
from scipy import integrate, stats

from kinscore.privacy import noise
from kinscore.privacy.accounting import DELTA, best_guess, epsilon, members_found


@pytest.mark.parametrize("rho", [1e-3, 0.5, 2.0])
def test_at_epsilon_two_gaussians_differ_by_delta(rho):
    mu, factor = math.sqrt(2 * rho), math.exp(epsilon(rho))
    start = mu / 2 + epsilon(rho) / mu
    beyond = integrate.quad(
        lambda x: stats.norm.pdf(x, mu) - factor * stats.norm.pdf(x), start, 40, epsabs=1e-14
    )
    assert beyond[0] == pytest.approx(DELTA, rel=1e-4)


def test_the_default_budget_means_what_the_docs_say():
    assert [epsilon(0.5), best_guess(0.5), members_found(0.5)] == pytest.approx(
        [4.89, 0.691, 0.092], abs=4e-3
    )


def test_a_discrete_gaussian_is_a_continuous_one_rounded_at_random():
    scale, rounding, whole = 6.0, noise._ROUNDING_SCALE, np.arange(-150, 151)
    points = np.linspace(-70, 70, 1401)
    rounded = np.exp(-((whole - points[:, None]) ** 2) / (2 * rounding**2))
    found = stats.norm.pdf(points, scale=scale) * 0.1 @ (rounded / rounded.sum(axis=1, keepdims=True))
    discrete = np.exp(-(whole**2) / (2 * (scale**2 + rounding**2)))
    assert found[110:191] == pytest.approx((discrete / discrete.sum())[110:191], rel=1e-9)
