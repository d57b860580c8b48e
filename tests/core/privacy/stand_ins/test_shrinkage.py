import numpy as np
import pytest

from kinscore.privacy.stand_ins import shrinkage
from kinscore.symmetric import packed_size, unpack


def test_a_gap_keeps_its_true_length_and_the_nearest_estimate_is_shorter():
    rng = np.random.default_rng(0)
    true, spread = 0.1 * rng.normal(size=20_000), np.ones(20_000)
    seen = true + 0.2 * rng.normal(size=20_000)
    assert shrinkage.of_true_length(seen, 0.04, spread).std() == pytest.approx(0.1, rel=0.06)
    assert shrinkage.nearest(seen, 0.04, spread) == pytest.approx(seen * 0.01 / (0.01 + 0.04), rel=0.1)


def test_a_wild_draw_of_large_noise_moves_nothing():
    assert abs(shrinkage.of_true_length(np.array([3e3]), 1e6, np.ones(1))[0]) < 0.02


def test_a_strong_factor_is_found_under_noise_that_drowns_each_entry():
    rng = np.random.default_rng(0)
    factor = rng.choice([-1, 1], 100) / 10
    seen = 10 * np.outer(factor, factor) + unpack(0.3 * rng.normal(size=packed_size(100)))
    values, vectors = np.linalg.eigh(shrinkage.shrunk_matrix(seen, 0.09, np.ones(100), shrinkage.nearest))
    assert values[-1] == pytest.approx(10, rel=0.1)
    assert abs(vectors[:, -1] @ factor) > 0.95
    assert values[-2] < 1.2  # The noise's own reach 4.2.
