import math
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinscore.privacy import noise
from kinscore.privacy.histograms import release_histograms
from kinscore.privacy.stand_ins.bins import bin_values
from kinscore.study import local
from tests.generated_sites import NUMBERS, site

BASE = site(0, 200)
FRAME = local.build_frame([BASE], rounds=2)[0]


def moved(first, second):
    """As a share of the stated sensitivity, when the first row's numbers are replaced."""
    with mock.patch.object(noise, "add_noise") as mechanism:
        for values in (first, second):
            x = BASE.x.copy()
            x[0, :NUMBERS] = values
            release_histograms(replace(BASE, x=x), FRAME, 0.5)
    (before, sensitivity, *_), (after, *_) = (call.args for call in mechanism.call_args_list)
    return np.linalg.norm(after - before) / sensitivity


def test_each_recorded_value_is_counted_at_the_nearest_of_the_bins_values():
    counts, _ = release_histograms(BASE, FRAME, math.inf)
    for column, values, found in zip(BASE.x.T, -2 + 20 * bin_values(FRAME), counts, strict=False):
        nearest = values[np.abs(column[~np.isnan(column), None] - values).argmin(axis=1)]
        assert sorted(np.repeat(values, found.astype(int))) == sorted(nearest)


values = st.lists(st.floats(), min_size=NUMBERS, max_size=NUMBERS)


@given(values, values)
def test_no_replaced_row_moves_the_counts_past_their_sensitivity(first, second):
    assert moved(first, second) <= 1 + 1e-12


def test_opposite_corners_reach_the_sensitivity():
    assert moved([-2] * NUMBERS, [18] * NUMBERS) == pytest.approx(1)
