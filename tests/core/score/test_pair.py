import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinscore.result import PairResult
from kinscore.score.pair import assess, pair_costs
from kinscore.score.warnings import site_warnings
from kinscore.settings import Settings
from kinscore.study import local
from tests.generated_sites import LAYOUT, NUMBERS, OPEN, pair, site, verdict

SAMPLED = OPEN.model_copy(update={"rows": 60})
seeds = st.integers(0, 10**6)
few = settings(max_examples=6)


def figures(result):
    return [result.score, result.floor, *result.excess_interval, result.label_conflict]


def two(seed):
    return site(seed, 90, name="a"), site(seed + 1, 70, shift=seed % 3, name="b")


@settings(max_examples=20)
@given(seeds, st.integers(2, 40), st.integers(2, 40), st.sampled_from([1e-6, 0.01, 0.5, 1e6, math.inf]))
def test_every_figure_is_in_range_for_any_size_and_budget(seed, rows_a, rows_b, rho):
    result = pair(site(seed, rows_a), site(seed + 1, rows_b, shift=seed % 9), Settings(rho=rho))
    PairResult.model_validate(result.model_dump())
    assert all(0 <= value <= 1 for value in (result.score, result.floor, result.label_conflict))
    assert result.excess_interval[0] <= result.excess <= result.excess_interval[1]
    assert result.excess == pytest.approx(result.score - result.floor)


@few
@given(seeds)
def test_swapping_the_sites_changes_nothing(seed):
    a, b = two(seed)
    there, back = pair(a, b, SAMPLED), pair(b, a, SAMPLED)
    assert figures(back) == pytest.approx(figures(there), abs=2e-5)
    assert np.transpose(back.class_distances) == pytest.approx(np.array(there.class_distances))


@few
@given(seeds)
def test_row_order_changes_nothing(seed):
    a, b = two(seed)
    order = np.random.default_rng(seed).permutation(a.rows)
    shuffled = replace(a, x=a.x[order], y=a.y[order])
    assert figures(pair(shuffled, b, SAMPLED)) == pytest.approx(figures(pair(a, b, SAMPLED)), abs=2e-5)


@few
@given(seeds, st.floats(1e-6, 1e6), st.floats(-100, 100))
def test_a_common_change_of_units_changes_nothing(seed, factor, offset):
    def convert(value):
        return (value + offset) * factor

    features = [replace(f, low=convert(f.low), high=convert(f.high)) for f in LAYOUT.features[:NUMBERS]]
    layout = replace(LAYOUT, features=(*features, *LAYOUT.features[NUMBERS:]))
    converted = [
        replace(s, layout=layout, x=np.hstack([convert(s.x[:, :NUMBERS]), s.x[:, NUMBERS:]]))
        for s in two(seed)
    ]
    assert figures(pair(*converted, SAMPLED)) == pytest.approx(figures(pair(*two(seed), SAMPLED)), abs=2e-5)


@few
@given(seeds, st.permutations(range(3)))
def test_a_common_renaming_of_classes_changes_nothing(seed, names):
    renamed = [replace(s, y=np.array(names)[s.y]) for s in two(seed)]
    assert figures(pair(*renamed, SAMPLED)) == pytest.approx(figures(pair(*two(seed), SAMPLED)), abs=2e-5)


@pytest.mark.parametrize(("rho", "most"), [(math.inf, 0.02), (0.5, 0.03)])
@pytest.mark.parametrize("sizes", [(300, 300), (100, 500)])
def test_samples_of_one_population_have_no_excess(rho, most, sizes):
    results = [pair(site(i, sizes[0]), site(100 + i, sizes[1]), Settings(rho=rho)) for i in range(10)]
    assert np.mean([result.floor for result in results]) > 0.06
    assert np.mean([abs(result.excess) for result in results]) < most
    assert sum(low <= 0 <= high for low, high in (result.excess_interval for result in results)) >= 6


@pytest.mark.parametrize("rho", [math.inf, 2.0])
def test_swapped_labels_are_a_conflict_and_are_named(rho):
    a, b = site(0, 600), site(1, 600)
    result = pair(a, replace(b, y=np.array([1, 0, 2])[b.y]), Settings(rho=rho))
    assert result.label_conflict > 0.05
    assert result.swapped_classes == (("well", "ill"), ("ill", "well"))
    assert result.verdict is None


def test_another_class_mix_is_not_called_a_swap():
    assert pair(site(0, 500), site(1, 500, mix=(0.2, 0.6, 0.2))).swapped_classes == ()


@pytest.mark.parametrize("rho", [1e-6, 1e-3, 0.1, 10])
def test_the_interval_reaches_the_open_excess_however_much_noise_hides(rho):
    a, b = site(0), site(1, shift=5)
    ends = [pair(a, b, Settings(rho=rho)).excess_interval[1] for _ in range(5)]
    assert np.median(ends) > pair(a, b).excess - 0.05


def test_too_little_budget_is_inconclusive_and_warned_of():
    starved = Settings(rho=1e-6)
    a, b = local.prepare([site(0), site(1)], starved)
    assert verdict(a.dataset, b.dataset, starved) == "inconclusive"
    codes = {line.code for line in site_warnings("a", a.summary, LAYOUT)}
    assert codes == {"noisy-columns", "coarse-stand-ins", "too-few-rows", "noisy-classes"}


def test_weights_divide_by_twice_the_features_plus_the_labels():
    a, b = local.prepare([site(0, 40), site(1, 40)], OPEN)
    even, heavy = (pair_costs(a.summary, b.summary, LAYOUT, Settings(label_weight=w)) for w in (1, 4))
    assert (even.feature_share, heavy.feature_share) == pytest.approx((1 / 3, 1 / 6))
    assert heavy.labels[0] == pytest.approx(2 * even.labels[0])
    assert np.diagonal(even.labels[1]) == pytest.approx(np.diagonal(even.labels[0]))
    assert even.labels[1][~np.eye(3, dtype=bool)] == pytest.approx([1 / 3] * 6)
    assert len(pair_costs(a.summary, b.summary, LAYOUT, Settings(label_weight=0)).labels) == 1


def test_a_result_follows_from_the_summaries_and_transports_alone():
    private = Settings(rows=50)
    a, b = local.prepare([site(0), site(1)], private)
    transports = local.transport(a, b, private)
    received = [type(s).from_arrays(s.to_arrays(), LAYOUT) for s in (a.summary, b.summary)]
    here = assess("a", "b", a.summary, b.summary, transports, LAYOUT, private)
    assert assess("a", "b", *received, transports, LAYOUT, private) == here
