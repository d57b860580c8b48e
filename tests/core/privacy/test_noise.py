import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kinscore.errors import KinscoreError
from kinscore.privacy import noise
from kinscore.settings import Settings
from kinscore.study import local
from tests.generated_sites import site


def test_the_noise_has_the_deviation_that_zcdp_asks_for():
    drawn, deviation = noise.add_noise(np.full(4000, 7.0), 3.0, 0.125)
    assert 1 < deviation / (3 / math.sqrt(2 * 0.125)) < 1.003
    assert drawn.std() == pytest.approx(6, rel=0.07)
    assert drawn.mean() == pytest.approx(7, abs=0.6)


def test_the_stated_noise_does_not_tell_the_exact_count():
    stated = [local.build_frame([site(0, rows)], Settings(), 1)[1][0].measurements for rows in (400, 401)]
    first, second = ([(each.noise, each.rows_noise) for each in made.values()] for made in stated)
    assert first == second


def test_one_seed_gives_one_real_sample_but_fresh_noise():
    first, second = (
        local.prepare([site(0, 50)], Settings(seed=1, rows=20, sample="real"))[0] for _ in range(2)
    )
    assert np.array_equal(first.sample.classes, second.sample.classes)
    assert not np.any(first.summary.classes.means == second.summary.classes.means)
    assert not np.any(first.frame.moments.mean == second.frame.moments.mean)


def test_a_rehearsal_repeats_itself_and_reaches_no_other_thread_and_no_later_draw():
    def draw():
        return noise.add_noise(np.zeros(3), 1.0, 0.5)[0].tolist()

    def three():
        with noise.rehearsal(1), ThreadPoolExecutor() as pool:
            found = [pool.submit(draw).result(), draw()]
        return [*found, draw()]

    assert [a == b for a, b in zip(three(), three(), strict=True)] == [False, True, False]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_sum_that_is_not_finite_is_never_released(value):
    with pytest.raises(KinscoreError, match="not finite"):
        noise.add_noise(np.array([1.0, value]), 1.0, 0.5)
