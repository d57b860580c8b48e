import math
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from kinscore.privacy.noise import rehearsal
from kinscore.rows import Feature, Layout
from kinscore.score.sample import unit_rows
from kinscore.settings import Settings
from kinscore.study import local, steps
from tests.generated_sites import NUMBERS, Site, site


def drawn(datasets, rho=math.inf):
    """The first site's stand-ins, and its own rows in the same frame."""
    settings, first = Settings(sample="stand-in", rho=rho), datasets[0]
    found = []
    with rehearsal(0), mock.patch.object(steps, "directions_of", lambda z: found.append(z) or unit_rows(z)):
        frame, own = local.build_frame(datasets, settings)
        made = local.join(first, frame, own[0], settings)
    return SimpleNamespace(z=found[0], classes=made.sample.classes), frame.sample_scaling.standardise(first.x)


def numbers(x, low, high, y=None):
    features = tuple(Feature(f"x{i}", f"x{i}", "number", low, high) for i in range(x.shape[1]))
    layout = Layout(features, ("all",), labelled=False) if y is None else Layout(features, ("no", "yes"))
    return Site("site", x, np.zeros(len(x), int) if y is None else y, layout, batch=5000)


@pytest.fixture(scope="module")
def table():
    own = site(0, 1000, shift=1.5, missing=0.4, wards=(0.1, 0.2, 0.7), mix=(0.2, 0.2, 0.6))
    return *drawn([own, site(1, 2000)]), own.y


def test_stand_ins_have_the_sites_own_means_and_covariances(table):
    found, real, _ = table
    assert found.z.mean(axis=0) == pytest.approx(real.mean(axis=0), abs=0.02)
    assert np.cov(found.z.T) == pytest.approx(np.cov(real.T), abs=0.08)


def test_classes_have_their_counts_and_their_places(table):
    found, real, y = table
    assert np.bincount(found.classes) == pytest.approx(np.bincount(y), abs=1)
    for label in range(3):
        assert found.z[found.classes == label].mean(axis=0) == pytest.approx(
            real[y == label].mean(0), abs=0.1
        )


def test_a_row_has_one_category_and_a_missing_number_lies_at_the_centre(table):
    z = table[0].z
    assert np.all((z[:, -3:] > 0).sum(axis=1) == 1)
    assert np.all(z[z[:, NUMBERS] > 0, NUMBERS - 1] == 0)


def test_a_yes_or_no_stays_one_under_noise_and_a_share_does_not_become_one():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.random(4000) < 0.3, rng.beta(5, 5, 4000)])
    z = drawn([numbers(x, 0, 1)], rho=0.5)[0].z
    assert len(np.unique(z[:, 0])) > 1
    assert np.mean((z[:, 0] == z[:, 0].min()) | (z[:, 0] == z[:, 0].max())) > 0.9
    assert np.mean(np.abs(z[:, 1]) < 1.5) > 0.7


def test_the_histogram_gives_a_shape_that_no_moment_shows():
    rng = np.random.default_rng(0)
    x = rng.choice([-3.0, 3.0], (2000, 1)) + 0.3 * rng.normal(size=(2000, 1))
    z = drawn([numbers(x, -20, 20)], rho=0.5)[0].z
    assert np.mean(np.abs(z) < 0.5) < 0.15  # A normal distribution has 38% there.


def test_without_a_label_opposite_correlations_are_kept():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 1)) + 0.4 * rng.normal(size=(1000, 2))
    z = drawn([numbers(x, -6, 6), numbers(x * [1, -1], -6, 6)], rho=0.5)[0].z
    assert np.corrcoef(z.T)[0, 1] > 0.6


def test_wide_rows_keep_the_angles_that_their_factors_give():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 600)) + 2 * rng.normal(size=(300, 600))
    found, real = drawn([numbers(x, -15, 15)])
    spreads = [(unit_rows(z) @ unit_rows(z).T)[np.triu_indices(300, 1)].std() for z in (found.z, real)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.25)
    assert spreads[1] > 4 / math.sqrt(600)  # Independent columns would give a quarter of that.


@pytest.mark.parametrize("rho", [1e-6, 0.5, math.inf])
@pytest.mark.parametrize(
    "odd", ["no rows", "two rows", "constant", "all missing", "categories alone", "one class"]
)
def test_odd_sites_get_finite_stand_ins(odd, rho):
    usual = site(0, 40)
    wards = replace(usual.layout, features=usual.layout.features[-3:])
    dataset = {
        "no rows": site(0, 0),
        "two rows": site(0, 2),
        "constant": replace(usual, x=np.tile(usual.x[0], (40, 1))),
        "all missing": site(0, 40, missing=1),
        "categories alone": replace(usual, x=usual.x[:, -3:], layout=wards),
        "one class": site(0, 40, mix=(0, 1, 0)),
    }[odd]
    with np.errstate(invalid="raise", divide="raise", over="raise"):
        found, real = drawn([dataset], rho)
    assert found.z.shape[1] == real.shape[1]
    assert np.isfinite(found.z).all()
