import numpy as np
import pytest

from kinscore.estimate.damping import kept_shares
from kinscore.estimate.shrinkage import gain, shrunk, shrunk_matrix
from kinscore.privacy.clipping import clip

NORMALS = np.random.default_rng(0).standard_normal((2, 4000))


def test_estimates_are_weighed_by_their_precision_and_a_later_exact_one_wins():
    assert [gain(1.0, 3.0), gain(0.0, 3.0), gain(0.0, 0.0)] == pytest.approx([1 / 4, 0, 1])


def test_without_noise_a_gap_stays_and_under_too_much_it_goes():
    assert np.array_equal(shrunk(NORMALS[0], 0.0, 0.01)[0], NORMALS[0])
    assert shrunk(1e3 * NORMALS[0], 1e6, 0.01)[0] == pytest.approx(0, abs=0.01)


def test_normal_gaps_get_the_normal_posterior_whatever_was_thought_typical():
    seen = 2 * NORMALS[0] + NORMALS[1]
    mean, variance = shrunk(seen, 1.0, 1.0)
    assert mean @ seen / (seen @ seen) == pytest.approx(4 / 5, abs=0.02)
    assert variance.mean() == pytest.approx(np.mean((mean - 2 * NORMALS[0]) ** 2), rel=0.1)


def test_a_few_large_gaps_are_kept_while_the_rest_go():
    truth = np.where(np.arange(200) < 5, 8.0, 0.0)
    mean = shrunk(truth + NORMALS[1, :200], 1.0, 0.25)[0]
    assert mean[:5].mean() > 7
    assert np.mean(mean[5:] ** 2) < 0.05


def test_a_factor_is_found_although_noise_hides_each_entry():
    factor, noise = np.sign(NORMALS[0, :60]) * 0.8, NORMALS[1, :3600].reshape(60, 60)
    truth = np.outer(factor, factor)
    found = shrunk_matrix(truth + (noise + noise.T) / np.sqrt(2), 1.0, np.full((60, 60), 1e-3))
    assert np.linalg.norm(found - truth) < 0.35 * np.linalg.norm(truth)


def test_the_share_that_clipping_keeps_of_a_covariance_is_foreseen():
    rows = NORMALS.reshape(800, 10) * np.exp(0.2 * NORMALS[0, :800, None])
    variance = np.mean(np.sum(rows**2, axis=1))
    assert kept_shares(variance, 3.0)[2] == pytest.approx(
        np.sum(clip(rows, 3.0) ** 2) / np.sum(rows**2), abs=0.03
    )
    assert kept_shares(variance, 1e6) == (1, 1, 1)
