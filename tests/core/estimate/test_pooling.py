import math
from dataclasses import replace

import numpy as np
import pytest

from kinscore.privacy.noise import rehearsal
from kinscore.privacy.queries import SCATTER
from kinscore.rows import Feature, Layout
from kinscore.settings import Settings
from kinscore.study import local
from tests.generated_sites import LAYOUT, NUMBERS, Site, site

SITES = [site(0, 400), site(1, 200, shift=2)]
POOLED = np.vstack([dataset.x for dataset in SITES])


@pytest.fixture(scope="module")
def open_frame():
    return local.build_frame(SITES)[0]


def test_without_noise_numbers_get_the_pooled_mean_and_deviation(open_frame):
    numbers = POOLED[:, :NUMBERS]
    expected = np.nan_to_num((numbers - np.nanmean(numbers, axis=0)) / np.nanstd(numbers, axis=0))
    assert open_frame.standardise(POOLED)[:, :NUMBERS] == pytest.approx(expected, abs=1e-9)


def test_the_categories_of_a_column_have_a_variance_of_one_together(open_frame):
    assert open_frame.standardise(POOLED)[:, -3:].var(axis=0).sum() == pytest.approx(1)


def test_the_label_space_is_white(open_frame):
    assert np.cov((open_frame.standardise(POOLED) @ open_frame.basis).T, bias=True) == pytest.approx(
        np.eye(5), abs=1e-8
    )


def test_with_one_class_the_label_space_spans_the_principal_directions():
    layout = replace(LAYOUT, classes=("all",))
    frame, _ = local.build_frame([replace(s, layout=layout, y=0 * s.y) for s in SITES])
    lesser = np.linalg.eigh(np.cov(frame.standardise(POOLED).T))[1][:, :-5]
    assert np.abs(lesser.T @ frame.basis).max() < 1e-8


def test_the_label_space_holds_a_quiet_column_that_decides_the_class():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.repeat(rng.normal(size=(500, 6)), 3, axis=1), rng.normal(size=500)])
    layout = Layout(tuple(Feature(f"x{i}", f"x{i}", "number", -5, 5) for i in range(19)), ("no", "yes"))
    frame, _ = local.build_frame([Site("a", x, (x[:, -1] > 0).astype(int), layout)])
    assert np.linalg.norm(frame.basis[-1]) > 0.9


def test_a_scale_is_at_least_a_twentieth_of_the_range():
    x = SITES[0].x.copy()
    x[:, 0] = 5 + 1e-3 * x[:, 0]
    assert local.build_frame([replace(SITES[0], x=x)])[0].scale[0] == 1 / 20


def test_batch_sizes_change_nothing(open_frame):
    frame, _ = local.build_frame([replace(dataset, batch=7) for dataset in SITES])
    assert frame.basis == pytest.approx(open_frame.basis, abs=1e-8)


def test_a_direction_in_which_sites_differ_is_found_although_noise_hides_the_correlations():
    rng, shift = np.random.default_rng(0), np.r_[np.full(4, 0.8), np.zeros(26)]
    layout = Layout(tuple(Feature(f"x{i}", f"x{i}", "number", -5, 5) for i in range(30)), ("no", "yes"))
    sites = [Site("a", rng.normal(size=(300, 30)) + s * shift, np.arange(300) % 2, layout) for s in (-1, 1)]
    with rehearsal(0):
        frame = local.build_frame(sites, Settings())[0]
    assert np.linalg.norm(shift @ np.linalg.qr(frame.basis)[0]) > 0.9 * np.linalg.norm(shift)


def test_a_large_private_site_gets_nearly_the_open_frame():
    large = [replace(site(2, 20_000), batch=5000)]
    exact, noised = (local.build_frame(large, Settings(rho=rho))[0] for rho in (math.inf, 0.5))
    # Clipping leaves no bias at this size, so the error is the noise that the frame itself states.
    on_centre = noised.moments.mean_noise / exact.scale
    on_scale = (noised.moments.variance_noise / (2 * exact.scale**2))[:NUMBERS]
    assert on_centre.max() < 0.003
    # Where the rounds disagree by chance, a variance falls back towards round 0's, which has this much noise.
    assert on_scale.max() < 0.017
    # One of these 14 figures lies past 5.5 standard deviations in under one run in a million.
    assert np.all(np.abs(noised.centre - exact.centre) / exact.scale < 5.5 * on_centre)
    assert np.all(np.abs(noised.scale / exact.scale - 1)[:NUMBERS] < 5.5 * on_scale)


@pytest.mark.parametrize(("rho", "slack"), [(math.inf, 0.02), (0.5, 0.06)])
def test_a_continuous_label_is_cut_at_the_pooled_quantiles(rho, slack):
    layout = replace(LAYOUT, label_cells=64)
    cells = np.random.default_rng(0).triangular(0, 10, 64, 6000).astype(int)
    halves = np.split(np.sort(cells), 2)
    sites = [replace(site(i, 3000), layout=layout, y=y, batch=3000) for i, y in enumerate(halves)]
    with rehearsal(0):
        frame, _ = local.build_frame(sites, Settings(rho=rho), rounds=1)
    assert np.all(np.diff(frame.cell_classes) >= 0)
    assert np.bincount(frame.classes(cells)) / 6000 == pytest.approx([1 / 3] * 3, abs=slack)


def test_wide_data_releases_a_covariance_of_bounded_size():
    rng = np.random.default_rng(0)
    layout = Layout(tuple(Feature(f"p{i}", f"p{i}", "number") for i in range(4096)), ("a", "b"))
    wide = Site("wide", rng.random((30, 4096)), np.arange(30) % 2, layout)
    frame, own = local.build_frame([wide])
    assert frame.basis.shape == (4096, 5)
    assert own[0].measurements[SCATTER].sums.size == 130 * 131 // 2
