import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import sqrtm
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import norm

from kinscore.errors import InputError
from kinscore.rows import Feature, Layout, Rows
from kinscore.score.distances import METHODS, distance
from kinscore.score.distances.autoencoder import Autoencoder, network_input
from kinscore.score.distances.gaussian import KL_RIDGE


def rows(x, y=None):
    x = np.asarray(x, dtype=float)
    return Rows(x, np.zeros(len(x), np.int64) if y is None else np.asarray(y), np.arange(len(x)))


def site(seed, n=60, columns=3, shift=0.0):
    random = np.random.default_rng(seed)
    y = np.arange(n) % 3
    return rows(random.normal(size=(n, columns)) * (1 + y[:, None]) + y[:, None] + shift, y)


def singular(seed):
    """More columns than rows, a constant column, a repeated one, a repeated row, and a class of one row."""
    x = np.random.default_rng(seed).normal(size=(12, 30))
    x[:, 0], x[:, 1], x[3] = 7.0, x[:, 2], x[4]
    return rows(x, [5] + [0] * 11)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("data", [site(0), singular(0), rows([[1.0, 2.0]]), rows(np.zeros((5, 2)))])
def test_a_data_set_is_at_zero_from_itself_in_any_order(method, data):
    assert distance(method, data, rows(data.x[::-1], data.y[::-1])) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_singular_covariances_give_a_finite_and_symmetric_distance(method):
    a, b = singular(0), singular(1)
    assert 0.01 < distance(method, a, b) < 1e5
    assert distance(method, a, b) == pytest.approx(distance(method, b, a), rel=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a_larger_shift_is_further_away(method):
    near, middle, far = (distance(method, site(0, 200), site(1, 150, shift=shift)) for shift in (0, 1.5, 6))
    assert near < middle < far


def test_wasserstein_on_a_line_matches_sorted_values_far_from_the_origin():
    a, b = 1e9 + np.random.default_rng(0).normal(size=(2, 50))
    expected = np.sqrt(np.mean((np.sort(a) - np.sort(b)) ** 2))
    assert distance("wasserstein", rows(a[:, None]), rows(b[:, None])) == pytest.approx(expected)


def test_a_translation_costs_its_length_once_in_wasserstein_and_twice_in_otdd():
    a = site(0)
    b = rows(a.x + np.array([3, 4, 0]), a.y)
    assert distance("wasserstein", a, b) == pytest.approx(5)
    assert distance("otdd", a, b) == pytest.approx(np.sqrt(2 * 25))


def test_otdd_matches_matrix_square_roots_and_an_assignment():
    a, b = site(0), site(1, shift=1)

    def bures(one, other):
        s, t = np.cov(one.T, bias=True), np.cov(other.T, bias=True)
        cross = sqrtm(sqrtm(s) @ t @ sqrtm(s)).real
        return np.sum((one.mean(axis=0) - other.mean(axis=0)) ** 2) + np.trace(s + t - 2 * cross)

    labels = np.array([[bures(a.x[a.y == i], b.x[b.y == j]) for j in range(3)] for i in range(3)])
    cost = cdist(a.x, b.x, "sqeuclidean") + labels[np.ix_(a.y, b.y)]
    assert distance("otdd", a, b) == pytest.approx(np.sqrt(cost[linear_sum_assignment(cost)].mean()))


def test_kl_matches_numerical_integration():
    a, b = site(0, columns=1).x, 3 * site(1, columns=1, shift=1).x
    p, q = (norm(x.mean(), np.sqrt(x.var() + KL_RIDGE * np.vstack([a, b]).var())) for x in (a, b))
    both_ways, _ = quad(lambda x: (p.pdf(x) - q.pdf(x)) * (p.logpdf(x) - q.logpdf(x)), -80, 80)
    assert distance("kl", rows(a), rows(b)) == pytest.approx(both_ways / 2)


def test_kl_sees_a_change_of_correlation_alone():
    x = np.array([[1, 1], [-1, -1]] * 3 + [[1, -1], [-1, 1]])
    wide, narrow = 1.5 + KL_RIDGE, 0.5 + KL_RIDGE
    assert distance("kl", rows(x), rows(x * [1, -1])) == pytest.approx(
        (wide / narrow + narrow / wide) / 2 - 1
    )


@pytest.mark.parametrize("method", ["kl", "aad"])
def test_units_do_not_matter(method):
    a, b = site(0), site(1, shift=1)
    rescaled = [rows(data.x * [1e6, 1, 1e-4] + 5, data.y) for data in (a, b)]
    assert distance(method, *rescaled) == pytest.approx(distance(method, a, b), rel=1e-4)


def test_aad_is_in_proportion_to_the_share_of_rows_replaced():
    """The two pairs pool the same rows, so they train the same network, and a mean is linear."""
    x = np.array([[0.0, 1.0], [3.0, -1.0]])
    apart = distance("aad", rows(x[[0] * 8]), rows(x[[1] * 8]))
    mixed = distance("aad", rows(x[[0] * 6 + [1] * 2]), rows(x[[1] * 6 + [0] * 2]))
    assert apart > 0.5
    assert mixed == pytest.approx(apart / 2)


def test_aad_sees_the_label_and_repeats_with_its_seed():
    a = site(0)
    b = rows(a.x, np.zeros_like(a.y))
    assert distance("aad", a, b, seed=1) == distance("aad", a, b, seed=1) > 0.1
    assert distance("aad", a, b, seed=1) != distance("aad", a, b, seed=2)


def test_the_layout_says_which_scaled_columns_are_flags():
    kinds = ("number", "category", "missing")
    layout = Layout(tuple(Feature(kind, kind, kind) for kind in kinds), ("no", "yes"))
    x, flags = network_input(rows([[10, -0.5, 3]], [0]), rows([[30, 2.0, 3]], [1]), layout)
    assert flags.tolist() == [False, True, True, True]
    assert x.tolist() == [[-1, 0, 1, 0], [1, 1, 0, 1]]


def test_the_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    x, flags = network_input(site(0, 9), site(1, 9), None)
    network = Autoencoder(flags, random)

    def loss():
        output = network.reconstruct(x)
        surprise = -np.log(np.abs(1 - x - output)[:, flags])
        return (surprise.sum() + np.square(output - x)[:, ~flags].sum() / 2) / len(x)

    for parameter, gradient in zip(network.weights + network.biases, network.gradients(x), strict=True):
        nudge, before = 1e-8 * random.normal(size=parameter.shape), loss()
        parameter += nudge
        assert loss() - before == pytest.approx(np.vdot(gradient, nudge), rel=1e-3)


def test_the_autoencoder_learns_numbers_and_flags():
    random = np.random.default_rng(0)
    x, flags = network_input(site(0, 200), site(1, 200), None)
    network = Autoencoder(flags, random)
    network.train(x, random)
    error = network.reconstruct(x) - x
    assert np.square(error[:, ~flags]).mean() < 0.05
    assert np.abs(error[:, flags]).max() < 0.5


@pytest.mark.parametrize(
    ("method", "b", "message"),
    [
        ("mmd", site(1), "otdd, aad, wasserstein, kl"),
        ("kl", site(1, columns=4), "3 and 4 columns"),
        ("otdd", rows(np.zeros((0, 3))), "at least one row"),
        ("aad", rows(np.full((2, 3), np.nan)), "NaN"),
        ("wasserstein", rows(np.full((2, 3), 1e200)), "too large"),
    ],
)
def test_bad_input_is_named(method, b, message):
    with pytest.raises(InputError, match=message):
        distance(method, site(0), b)
