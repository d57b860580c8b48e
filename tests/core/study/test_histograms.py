import math

import numpy as np
import pytest

from kinscore.settings import Settings
from kinscore.study import local
from kinscore.study.histograms import histograms_beside
from tests.generated_sites import site

SITES = [site(0, 500, shift=3, missing=0.5, wards=(0.1, 0.1, 0.8)), site(1, 1500)]
POOLED = np.vstack([each.x for each in SITES])


@pytest.fixture(scope="module")
def frame():
    return local.prepare(SITES, Settings(sample="stand-in", rho=math.inf, rows=20))[0].frame


def test_a_category_shows_the_members_shares_beside_the_pooled_ones(frame):
    (found,) = histograms_beside(SITES[0], frame, ["ward", "not a column"])
    assert found.bins == ("a", "b", "c")
    assert found.own == pytest.approx(SITES[0].x[:, -3:].mean(axis=0), abs=1e-4)
    assert found.pooled == pytest.approx(POOLED[:, -3:].mean(axis=0), abs=1e-4)


def test_a_number_shows_ranges_in_its_own_units_and_what_is_missing(frame):
    (found,) = histograms_beside(SITES[0], frame, ["x4"])
    assert found.bins[-1] == "missing"
    edges = [-2, *(float(name.split(" to ")[1]) for name in found.bins[:-1])]
    for shares, column in ((found.own, SITES[0].x[:, 4]), (found.pooled, POOLED[:, 4])):
        counts = [*np.histogram(column[~np.isnan(column)], edges)[0], np.isnan(column).sum()]
        assert shares == pytest.approx(np.array(counts) / len(column), abs=0.015)


def test_the_members_own_shares_are_exact_under_any_noise():
    frame = local.build_frame(SITES, Settings(rho=1e-3))[0]
    ward, number = histograms_beside(SITES[0], frame, ["ward", "x4"])
    assert ward.own == pytest.approx(SITES[0].x[:, -3:].mean(axis=0))
    assert number.own[-1] == pytest.approx(np.isnan(SITES[0].x[:, 4]).mean())
