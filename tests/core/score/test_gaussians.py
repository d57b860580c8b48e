import numpy as np
import pytest
from scipy import integrate, stats

from kinscore.score.gaussians import Gaussians, class_distances, hellinger
from kinscore.symmetric import pack, unpack


def test_hellinger_is_one_less_the_integral_of_the_root_of_both_densities():
    a = Gaussians(np.array([0.0, 1.0]), np.array([[1.0, 0.4], [0.4, 2.0]]))
    b = Gaussians(np.array([1.0, 0.5]), np.array([[0.5, -0.2], [-0.2, 1.0]]))
    axis = np.linspace(-10, 10, 201)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    first, second = (stats.multivariate_normal(g.means, g.covariances).pdf(grid) for g in (a, b))
    overlap = integrate.trapezoid(integrate.trapezoid(np.sqrt(first * second), axis), axis)
    assert hellinger(a, b) == pytest.approx(1 - overlap, abs=1e-8)


def test_hellinger_survives_determinants_that_underflow():
    a, b = (Gaussians(np.zeros(200), variance * np.eye(200)) for variance in (1e-6, 1.1e-6))
    assert hellinger(a, b) == pytest.approx(1 - (1.1**0.25 / 1.05**0.5) ** 200)


def test_class_distances_run_down_the_first_site_and_across_the_second():
    a, b = (Gaussians(np.array(m)[:, None], np.ones((2, 1, 1))) for m in ([0.0, 1.0], [0.0, 4.0]))
    assert class_distances(a, b) == pytest.approx(1 - np.exp(-np.array([[0, 16], [1, 9]]) / 8))


def test_packing_keeps_the_frobenius_norm_and_can_be_undone():
    root = np.random.default_rng(0).normal(size=(4, 4))
    assert np.linalg.norm(pack(root @ root.T)) == pytest.approx(np.linalg.norm(root @ root.T))
    assert unpack(pack(root @ root.T)) == pytest.approx(root @ root.T)
