"""No neighbouring data set moves a sum by more than the sensitivity that its noise is scaled to."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinscore.privacy import noise
from kinscore.privacy.class_sums import release_classes
from kinscore.privacy.release import FRAME_ROUNDS, column_release, release_moments
from kinscore.rows import Feature, Layout
from kinscore.study import local
from tests.generated_sites import LAYOUT, NUMBERS, Site, site

RHO = 0.5
QUERIES = (
    "label cells",
    "box",
    "ball means",
    "ball squares",
    "wide scatter",
    "narrow scatter",
    "rough classes",
    "fine classes",
    "late means",
    "late squares",
)
CELLS = replace(LAYOUT, label_cells=16)
BASE = replace(site(0, 60), layout=CELLS, y=np.arange(60) % 16)


def frames_of(dataset):
    return [None, *(local.build_frame([dataset], rounds=r)[0] for r in range(1, FRAME_ROUNDS + 1))]


FRAMES = frames_of(BASE)


def queries(dataset, frames, answers=None):
    """Every (sums, sensitivity) that goes to the mechanism. It answers with `answers`, if given."""
    asked = []

    def record(sums, sensitivity, rho, rows):
        asked.append((sums.copy(), sensitivity))
        return (answers[len(asked) - 1][0] if answers else sums).copy(), 1e-3

    with mock.patch.object(noise, "add_noise", record):
        for round in range(FRAME_ROUNDS):
            release_moments(dataset, frames[round], round, RHO)
        release_classes(dataset, frames[-1], RHO)
        column_release(dataset, frames[-1], RHO, [])
    return asked


def moves(base, frames, first, second):
    """How far each query moves, as a share of its stated sensitivity, when the first row is replaced."""
    one, other = (
        replace(base, x=np.vstack([x, base.x[1:]]), y=np.concatenate([[y], base.y[1:]]))
        for x, y in (first, second)
    )
    before = queries(one, frames)
    after = queries(other, frames, before)
    assert [reach for _, reach in before] == [reach for _, reach in after]
    return np.array([np.linalg.norm(a - b) / reach for (a, reach), (b, _) in zip(before, after, strict=True)])


def row(numbers, missing, ward, cell):
    numbers = [*numbers[:-1], np.nan if missing else numbers[-1]]
    return np.array([*numbers, missing, *np.eye(4)[ward, :3]]), cell


values = st.sampled_from([-2.0, 18.0, 7.0]) | st.floats(-2, 18)
rows = st.builds(
    row,
    st.lists(values, min_size=NUMBERS, max_size=NUMBERS),
    st.booleans(),
    st.integers(0, 3),
    st.integers(0, 15),
)


@settings(max_examples=50)
@given(rows, rows)
def test_no_replaced_row_moves_a_sum_past_its_sensitivity(first, second):
    assert moves(BASE, FRAMES, first, second).max() <= 1 + 1e-9


def test_some_replaced_row_comes_close_to_each_sensitivity():
    rng = np.random.default_rng(0)
    extremes = [(row([-2] * 5, False, 0, 0), row([18] * 5, False, 1, 15))]
    for _ in range(60):
        picks = rng.choice([-2.0, 7.0, 7.0, 18.0], (2, NUMBERS))
        extremes.append((row(picks[0], False, 0, 0), row(picks[1], False, 1, 15)))
    reached = np.max([moves(BASE, FRAMES, *pair) for pair in extremes], axis=0)
    assert reached.max() <= 1 + 1e-9
    assert [name for name, share in zip(QUERIES, reached, strict=True) if share < 0.8] == []


def test_values_outside_the_bounds_are_clipped_before_they_are_summed():
    assert moves(BASE, FRAMES, row([-1e9] * 5, False, 0, 0), row([1e9] * 5, True, 1, 15)).max() <= 1 + 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_wide_rows_keep_their_sensitivities_after_the_public_projection(seed):
    rng = np.random.default_rng(seed)
    layout = Layout(tuple(Feature(f"p{i}", f"p{i}", "number") for i in range(150)), ("a", "b"))
    base = Site("wide", 0.5 + 0.05 * rng.normal(size=(40, 150)), np.arange(40) % 2, layout)
    first, second = rng.integers(0, 2, (2, 150)).astype(float)
    moved = moves(base, frames_of(base), (first, 0), (second, 1))
    assert 0.9 < moved.max() <= 1 + 1e-9
