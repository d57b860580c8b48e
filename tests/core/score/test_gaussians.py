import numpy as np
import pytest
from scipy import integrate, stats

from kinscore.estimate.classes import RIDGE, ClassStatistics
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


def statistics(counts, noise):
    means = np.array([[1.0, 0.0], [-2.0, 1.0]])
    covariances = np.array([0.5 * np.eye(2), np.zeros((2, 2))])
    return ClassStatistics(np.array(counts, float), means, covariances, np.eye(2), noise, noise, noise)


def test_large_classes_without_noise_keep_their_estimates():
    exact = statistics([1e7, 1e7], 0.0)
    assert exact.gaussians().means == pytest.approx(exact.means, abs=1e-5)
    assert exact.gaussians().covariances == pytest.approx(exact.covariances + RIDGE * np.eye(2), abs=1e-5)


def test_an_absent_class_takes_its_sites_gaussian():
    found = statistics([1e7, 0], 0.0).gaussians()
    assert class_distances(found, found).max() < 1e-9


def test_noise_that_drowns_everything_leaves_the_pooled_gaussian():
    found = statistics([50, 50], 1e6).gaussians()
    assert found.means == pytest.approx(np.zeros((2, 2)), abs=1e-6)
    assert found.covariances[0] == pytest.approx((1 + RIDGE) * np.eye(2), abs=1e-6)
