import math
from dataclasses import replace

import numpy as np
import pytest

from kinscore.errors import ProtocolError
from kinscore.estimate.frame import FRAME_ROUNDS, Frame
from kinscore.privacy import class_sums
from kinscore.privacy.release import ColumnRelease, Moments, pool, release_moments
from kinscore.rows import Feature, Layout
from kinscore.score.summary import Summary
from kinscore.settings import Settings
from kinscore.study import local
from tests.generated_sites import LAYOUT, NUMBERS, Site, site

SITES = [site(0, 400), site(1, 200, shift=2)]
POOLED = np.vstack([dataset.x for dataset in SITES])


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


@pytest.fixture(scope="module")
def open_frame():
    return local.build_frame(SITES)[0]


@pytest.fixture(scope="module")
def private_site():
    return local.prepare(SITES[:1], Settings(rows=40))[0]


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


def test_batch_sizes_change_nothing(open_frame, monkeypatch):
    whole = class_sums.release_classes(SITES[0], open_frame, math.inf).gaussians()
    monkeypatch.setattr(class_sums, "_ROWS_KEPT", 0)
    small = [replace(dataset, batch=7) for dataset in SITES]
    frame, _ = local.build_frame(small)
    streamed = class_sums.release_classes(small[0], frame, math.inf).gaussians()
    assert frame.basis == pytest.approx(open_frame.basis, abs=1e-8)
    assert streamed.covariances == pytest.approx(whole.covariances, abs=1e-8)


def test_without_noise_class_statistics_are_the_plain_ones(open_frame):
    found = class_sums.release_classes(SITES[1], open_frame, math.inf)
    points = open_frame.standardise(SITES[1].x) @ open_frame.basis
    for label in range(3):
        members = points[SITES[1].y == label]
        assert found.counts[label] == len(members)
        assert found.means[label] @ found.axes == pytest.approx(members.mean(axis=0))
        assert found.axes @ found.covariances[label] @ found.axes == pytest.approx(
            np.cov(members.T, bias=True)
        )


def test_a_large_private_site_gets_nearly_the_open_frame():
    large = [replace(site(2, 20_000), batch=5000)]
    exact, noised = (local.build_frame(large, Settings(rho=rho))[0] for rho in (math.inf, 0.5))
    # Clipping leaves no bias at this size, so the error is the noise that the frame itself states.
    on_centre = noised.moments.mean_noise / exact.scale
    on_scale = noised.moments.variance_noise / (2 * exact.scale**2)
    assert on_centre.max() < 0.005
    assert on_scale.max() < 0.017
    # One of these 18 figures lies past 5.5 standard deviations in under one run in a million.
    assert np.all(np.abs(noised.centre - exact.centre) / exact.scale < 5.5 * on_centre)
    assert np.all(np.abs(noised.scale / exact.scale - 1) < 5.5 * on_scale)


@pytest.mark.parametrize(("rho", "slack"), [(math.inf, 0.02), (0.5, 0.06)])
def test_a_continuous_label_is_cut_at_the_pooled_quantiles(rho, slack):
    layout = replace(LAYOUT, label_cells=64)
    cells = np.random.default_rng(0).triangular(0, 10, 64, 6000).astype(int)
    halves = np.split(np.sort(cells), 2)
    sites = [replace(site(i, 3000), layout=layout, y=y, batch=3000) for i, y in enumerate(halves)]
    frame, _ = local.build_frame(sites, Settings(rho=rho), rounds=1)
    assert np.all(np.diff(frame.cell_classes) >= 0)
    assert np.bincount(frame.classes(cells)) / 6000 == pytest.approx([1 / 3] * 3, abs=slack)


def test_wide_data_releases_a_covariance_of_bounded_size():
    rng = np.random.default_rng(0)
    layout = Layout(tuple(Feature(f"p{i}", f"p{i}", "number") for i in range(4096)), ("a", "b"))
    wide = Site("wide", rng.random((30, 4096)), np.arange(30) % 2, layout)
    frame, own = local.build_frame([wide])
    assert frame.basis.shape == (4096, 5)
    assert own[0][2].scatter.size == 128 * 129 // 2 + 2 * 128


@pytest.mark.parametrize(
    "layout", [LAYOUT, replace(LAYOUT, label_cells=5), replace(LAYOUT, classes=("all",), labelled=False)]
)
def test_every_release_and_every_frame_survives_the_wire_exactly(layout):
    dataset, frame = replace(SITES[1], layout=layout, y=SITES[1].y % len(layout.classes)), None
    for round in range(FRAME_ROUNDS):
        sent = release_moments(dataset, frame, round, 0.5)
        arrived = Moments.from_arrays(sent.to_arrays(), layout, round)
        pooled = pool(layout, frame, round, [sent]).to_arrays()
        assert same(pool(layout, frame, round, [arrived]).to_arrays(), pooled)
        frame = Frame.from_arrays(pooled, layout)
        assert same(frame.to_arrays(), pooled)
    joined = local.join(dataset, frame, [], Settings(rows=30))
    for kind, value in ((Summary, joined.summary), (ColumnRelease, joined.columns)):
        assert same(kind.from_arrays(value.to_arrays(), layout).to_arrays(), value.to_arrays())


@pytest.mark.parametrize(
    ("part", "name", "change"),
    [
        ("frame", "format", lambda a: a + 1),
        ("frame", "rounds", lambda a: a + 1),
        ("frame", "basis", lambda a: a[:, :2]),
        ("frame", "basis", lambda a: a * 1e200),
        ("frame", "moments", lambda a: -a),
        ("summary", "format", lambda a: a + 1),
        ("summary", "rows", lambda a: 0 * a),
        ("summary", "means", lambda a: a * np.nan),
        ("summary", "covariances", lambda a: a * 1e200),
        ("summary", "axes", lambda a: 0 * a),
        ("summary", "noise", lambda a: -a),
        ("summary", "floor", lambda a: a + 2),
        ("columns", "rows", lambda a: -a),
    ],
)
def test_a_damaged_message_is_refused(private_site, part, name, change):
    value = getattr(private_site, part)
    arrays = dict(value.to_arrays())
    arrays[name] = change(arrays[name])
    with pytest.raises(ProtocolError):
        type(value).from_arrays(arrays, LAYOUT)


def test_rounds_out_of_order_are_refused(open_frame):
    with pytest.raises(ProtocolError, match="Round 1 needs the frame"):
        release_moments(SITES[0], None, 1, 0.5)
    with pytest.raises(ProtocolError, match="Round 2 needs the frame"):
        release_moments(SITES[0], open_frame, 2, 0.5)
    with pytest.raises(ProtocolError, match="one or more releases"):
        pool(LAYOUT, None, 0, [])


def test_a_frame_can_be_finished_after_a_site_has_left():
    frame, _ = local.build_frame(SITES, rounds=1)
    for round in range(1, FRAME_ROUNDS):
        frame = pool(LAYOUT, frame, round, [release_moments(SITES[0], frame, round, math.inf)])
    assert frame.basis == pytest.approx(local.build_frame(SITES[:1])[0].basis, abs=1e-7)
