import math
from dataclasses import replace
from itertools import permutations
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinscore.privacy import matching, noise
from kinscore.privacy.budget import Budget
from kinscore.privacy.scaling import unit_rows
from kinscore.settings import Settings
from kinscore.study import local
from tests.generated_sites import site

BASE = site(0, 40)
FRAME = local.build_frame([BASE])[0]
STAND_INS = unit_rows(FRAME.standardise(site(1, 20).x))


def measured(dataset, frame, stand_ins, rho=0.5):
    return matching.measure_matching(
        dataset, frame.scaling, stand_ins, 40, Budget(frame.layout, Settings(rho=rho))
    )


def asked(dataset):
    """What goes to the mechanism, and its sensitivity, when the rows are dealt in order."""
    in_order = SimpleNamespace(choice=lambda rows, count, replace: np.arange(count))
    with (
        mock.patch.object(noise, "generator", lambda: in_order),
        mock.patch.object(noise, "add_noise", return_value=(np.zeros(1), 1.0)) as mechanism,
    ):
        measured(dataset, FRAME, STAND_INS)
    return mechanism.call_args.args[0][0], mechanism.call_args.args[1]


@pytest.mark.parametrize("rows", [0, 1, 25, 39])
def test_where_rows_run_out_one_more_takes_the_place_of_a_stand_in(rows):
    (before, sensitivity), (after, _) = (
        asked(replace(BASE, x=BASE.x[:n], y=BASE.y[:n])) for n in (rows, rows + 1)
    )
    assert before > 0 and abs(after - before) <= sensitivity


def test_the_cost_is_the_least_of_all_matchings():
    halves = unit_rows(np.random.default_rng(0).normal(size=(12, 3))).reshape(2, 6, 3)
    costs = np.minimum(1 - halves[0] @ halves[1].T, 0.6)
    least = min(costs[np.arange(6), order].sum() for order in permutations(range(6)))
    assert matching.matched_costs(halves, 0.6).sum() == pytest.approx(least, abs=2e-3)


@given(st.integers(0, 39), st.lists(st.floats(-1e6, 1e6), min_size=5, max_size=5))
def test_no_replaced_row_moves_the_cost_past_its_sensitivity(place, values):
    x = BASE.x.copy()
    x[place, :5] = values
    (before, sensitivity), (after, _) = asked(BASE), asked(replace(BASE, x=x))
    assert abs(after - before) <= sensitivity


def test_a_stranger_among_twins_reaches_the_sensitivity():
    twins = np.tile(BASE.x[0], (40, 1))
    other = twins.copy()
    other[7, :5] = 1e3 * (7 - other[7, :5])
    (before, sensitivity), (after, _) = asked(replace(BASE, x=twins)), asked(replace(BASE, x=other))
    assert 0.99 * sensitivity < after - before <= sensitivity


def test_rows_in_sorted_order_are_matched_at_random():
    """The first half of this file has nothing in common with the second."""
    far = np.vstack([site(0, 200, shift=-4).x, site(1, 200, shift=6).x])
    dataset = replace(site(0, 400), x=far)
    frame = local.build_frame([dataset])[0]
    shuffled = unit_rows(frame.standardise(np.random.default_rng(0).permutation(far)))
    with noise.rehearsal(1):
        found = measured(dataset, frame, shuffled, math.inf)
    assert found.of_rows == pytest.approx(found.of_stand_ins, abs=0.1)
    assert found.of_rows < 0.3
