import math
from dataclasses import replace

import numpy as np
import pytest

from kinscore.errors import KinscoreError
from kinscore.privacy import noise
from kinscore.privacy.accounting import DELTA, epsilon
from kinscore.privacy.release import FRAME_ROUNDS
from kinscore.settings import Settings
from kinscore.study import local
from tests.generated_sites import LAYOUT, site

LAYOUTS = {
    "classes": LAYOUT,
    "quantiles": replace(LAYOUT, label_cells=9),
    "no label": replace(LAYOUT, classes=("all",), labelled=False),
}


@pytest.fixture
def costs(monkeypatch):
    """What OpenDP's map charges for each draw that is made, by the sensitivity that the draw is for."""
    charged, real = [], noise.measurement

    def measurement(scale):
        mechanism = real(scale)

        def draw(values):
            charged.append(mechanism.map(noise.grid_sensitivity(len(values), 50)))
            return mechanism(values)

        draw.map = mechanism.map
        return draw

    monkeypatch.setattr(noise, "measurement", measurement)
    return charged


def under(layout):
    dataset = site(0, 50)
    return replace(dataset, layout=layout, y=dataset.y % len(layout.classes))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("rho", [1e-6, 0.5, 1e6])
def test_all_of_a_sites_releases_cost_its_rho_and_no_more(costs, layout, rho):
    local.prepare([under(layout)], Settings(rho=rho))
    assert rho * 0.9999 < math.fsum(costs) <= rho


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("rounds_made", range(FRAME_ROUNDS))
def test_a_site_that_missed_rounds_stays_within_its_rho(costs, layout, rounds_made):
    dataset = under(layout)
    frame, _ = local.build_frame([dataset])
    own = local.build_frame([dataset], Settings(rho=0.5), rounds_made)[1][0] if rounds_made else []
    local.join(dataset, frame, own, Settings(rho=0.5))
    assert 0.35 < math.fsum(costs) <= 0.5


def test_the_noise_has_the_deviation_that_zcdp_asks_for():
    drawn, deviation = noise.add_noise(np.full(4000, 7.0), 3.0, 0.125, 100)
    assert deviation == pytest.approx(3 / math.sqrt(2 * 0.125), rel=1e-4)
    assert drawn.std() == pytest.approx(6, rel=0.07)
    assert drawn.mean() == pytest.approx(7, abs=0.6)


def test_one_seed_gives_one_sample_but_fresh_noise():
    first, second = (local.prepare([site(0, 50)], Settings(seed=1, rows=20))[0] for _ in range(2))
    assert np.array_equal(first.sample.classes, second.sample.classes)
    assert not np.any(first.summary.classes.means == second.summary.classes.means)
    assert not np.any(first.frame.moments.mean == second.frame.moments.mean)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_sum_that_is_not_finite_is_never_released(value):
    with pytest.raises(KinscoreError, match="not finite"):
        noise.add_noise(np.array([1.0, value]), 1.0, 0.5, 10)


@pytest.mark.parametrize("rho", [1e-3, 0.5, 2.0])
def test_epsilon_is_the_bound_of_canonne_kamath_and_steinke(rho):
    alpha = 1 + np.geomspace(1e-2, 1e3, 20_000)
    bound = alpha * rho + (-math.log(DELTA) - np.log(alpha)) / (alpha - 1) + np.log1p(-1 / alpha)
    assert epsilon(rho) == pytest.approx(bound.min(), rel=1e-4)
