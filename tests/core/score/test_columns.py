import math
from dataclasses import replace

import numpy as np
import pytest

from kinscore.score.columns import column_view
from kinscore.settings import Settings
from kinscore.study import local
from tests.generated_sites import LAYOUT, site
from tests.linear_sites import seeded_noise

A, B = site(0, 1500, name="a"), site(1, 1500, name="b")
both_modes = pytest.mark.parametrize("rho", [math.inf, 2.0])


@pytest.fixture(autouse=True)
def same_noise_in_each_run():
    with seeded_noise():
        yield


def view(a, b, rho=math.inf):
    first, second = local.prepare([a, b], Settings(rho=rho, rows=2))
    return column_view(a.layout, first.frame, a.name, first.columns, b.name, second.columns)


def with_column(dataset, values, low, high):
    layout = replace(LAYOUT, features=(replace(LAYOUT.features[0], low=low, high=high), *LAYOUT.features[1:]))
    return replace(dataset, layout=layout, x=np.column_stack([np.clip(values, low, high), dataset.x[:, 1:]]))


def test_alike_sites_differ_in_no_column():
    assert view(A, B) == ()


def test_a_shift_is_measured_in_pooled_standard_deviations():
    shifted = with_column(B, B.x[:, 0] + 2, -2, 18)
    (found,) = view(A, shifted)
    assert (found.column, found.hint) == ("x0", None)
    assert found.size == pytest.approx(2 / np.concatenate([A.x[:, 0], shifted.x[:, 0]]).std(), abs=0.1)


@both_modes
@pytest.mark.parametrize(("high", "words"), [(180, "times as large at b"), (18, "upper bound")])
def test_a_column_times_ten_comes_first_even_beside_an_unrecorded_one(rho, high, words):
    other = replace(site(1, 1500, missing=1.0, name="b"), absent=("x4",))
    first, second = view(
        with_column(A, A.x[:, 0], -2, high), with_column(other, 10 * other.x[:, 0], -2, high), rho
    )[:2]
    assert first.column == "x0"
    assert words in first.hint
    assert (second.column, second.hint) == ("x4", "b does not record it")


@both_modes
def test_permuted_categories_hint_at_a_coding_mismatch(rho):
    found = view(site(0, 1500, wards=(0.8, 0.15, 0.05)), site(1, 1500, wards=(0.05, 0.15, 0.8)), rho)[0]
    assert found.column == "ward"
    assert "coding mismatch" in found.hint


def test_a_column_filled_with_zeros_is_not_called_a_unit():
    assert "b has one value throughout" in view(A, with_column(B, np.zeros(1500), -2, 18))[0].hint


@pytest.mark.parametrize(("share", "hint"), [(0.0, None), (0.6, None), (0.8, "swapped codes")])
def test_a_flag_has_no_unit(share, hint):
    ranks = np.arange(1500) / 1500
    found = view(with_column(A, 1.0 * (ranks < 0.2), 0, 1), with_column(B, 1.0 * (ranks < share), 0, 1))[0]
    assert found.column == "x0"
    assert hint in found.hint if hint else found.hint is None


@pytest.mark.parametrize(("factor", "high", "fits"), [(2.54, 60, True), (5.2, 60, False), (2.2, 15, False)])
def test_another_unit_is_suggested_only_where_one_fits(factor, high, fits):
    found = view(with_column(A, A.x[:, 0] / 2, 0, high), with_column(B, factor * B.x[:, 0] / 2, 0, high))[0]
    assert (found.column, "another unit?" in (found.hint or "")) == ("x0", fits)


def test_the_view_is_the_same_from_either_side():
    other = site(1, 1500, shift=1, missing=0.9, name="b")
    there, back = view(A, other), view(other, A)
    assert [(found.column, found.hint) for found in there] == [(found.column, found.hint) for found in back]
    assert [found.size for found in there] == pytest.approx([found.size for found in back])


@pytest.mark.parametrize("rho", [math.inf, 8.0])
def test_an_absent_number_is_called_absent_and_does_not_widen_the_frame(rho):
    a, b = with_column(A, A.x[:, 0], -2, 60), with_column(B, np.full(1500, np.nan), -2, 60)
    found = {each.column: each.hint for each in view(a, replace(b, absent=("x0",)), rho)}
    assert found["x0"] == "b does not record it"
    # Rows counted at the bounds, not in the middle, would give about 0.4 of the range.
    assert local.build_frame([a, b], Settings(rho=rho), rounds=2)[0].variance[0] ** 0.5 < 0.25
