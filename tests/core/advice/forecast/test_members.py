import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from kinscore.advice.forecast.members import shared_forecast
from kinscore.study.views import view_for
from tests.linear_sites import OPEN, PRIVATE, SLOPES, prepared, site, study


def forecasts(*sites, **how):
    return {each.name: each.forecast for each in study(*sites, **how).sites}


def shared(*sites, **how):
    releases = {made.name: made.summary.forecast for made in prepared(*sites, **how)}
    return shared_forecast(releases, sites[0].layout)


def targets(rows):
    return np.eye(len(rows.layout.classes))[rows.y] if rows.value is None else rows.value[:, None]


def predictions(sites, test):
    x, t = np.vstack([each.x for each in sites]), np.vstack([targets(each) for each in sites])
    return np.c_[test.x, np.ones(test.rows)] @ np.linalg.lstsq(np.c_[x, np.ones(len(x))], t)[0]


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("other", [{"level": 1.5}, {"slopes": SLOPES[::-1]}, {"slopes": -SLOPES}])
def test_the_loss_is_that_of_least_squares_on_new_rows(classes, other):
    a, b = site("a", 3000, classes=classes), site("b", 5000, classes=classes, **other)
    test = site("test", 20000, classes=classes)
    together, alone = (np.mean((predictions(s, test) - targets(test)) ** 2) for s in ([a, b], [a]))
    (option,) = forecasts(a, b, settings=OPEN)["a"].options
    assert option.loss == pytest.approx(math.log(together / alone), rel=0.15, abs=0.01)
    assert option.loss_interval[0] < math.log(together / alone) < option.loss_interval[1]
    assert (option.auc_gain is None) == (classes != 2)


def test_the_change_in_auc_is_that_on_new_rows():
    a, b, test = site("a", 3000), site("b", 5000, slopes=SLOPES[::-1]), site("test", 20000)

    def auc(sites):
        risk = predictions(sites, test)[:, 1]
        return mannwhitneyu(risk[test.y == 1], risk[test.y == 0]).statistic / np.bincount(test.y).prod()

    (option,) = forecasts(a, b)["a"].options
    assert option.auc_gain == pytest.approx(auc([a, b]) - auc([a]), rel=0.3)


def test_another_level_needs_recalibrating_and_other_slopes_rank_worse():
    sites = site("a", 2000), site("level", 2000, level=1.5), site("slopes", 2000, slopes=SLOPES[::-1])
    forecast = forecasts(*sites)["a"]
    level, slopes = forecast.option(["level"]), forecast.option(["slopes"])
    assert (level.mismatch, slopes.mismatch) == ("calibration", "ranking")
    assert abs(level.personalised_loss) < 0.02 < 0.1 < level.loss
    assert slopes.personalised_loss > 0.1
    assert abs(level.auc_gain) < 0.01 < -slopes.auc_gain


@pytest.fixture(scope="module")
def mixed():
    """A clinic and two hospitals of one population, two sites with its label reversed, and one apart."""
    alike = site("clinic", 150), site("b", 3000), site("c", 2000)
    flipped = site("d", 3000, slopes=-SLOPES), site("e", 1500, slopes=-SLOPES)
    return study(*alike, *flipped, site("f", 2000, level=2))


def test_unlike_sites_do_not_keep_the_alike_ones_apart(mixed):
    recommended = {each.name: set(each.forecast.recommended) for each in mixed.sites}
    assert (recommended["clinic"], recommended["e"], recommended["f"]) == ({"b", "c"}, {"d"}, set())
    assert mixed.groups == (("b", "c", "clinic"), ("d", "e"))
    assert tuple(each.members for each in mixed.coalitions) == mixed.groups


def test_the_options_are_each_partner_all_of_them_and_the_recommended_set(mixed):
    options = [option.partners for option in mixed.sites[0].forecast.options]
    assert options == [*map(tuple, "bcdef"), tuple("bcdef"), ("b", "c")]


def test_a_small_member_gains_more_than_a_large_one(mixed):
    clinic, large = mixed.sites[0].forecast.option("bc"), mixed.sites[1].forecast.option(["clinic"])
    assert clinic.flexible_loss < -0.02 and clinic.loss < -0.01
    assert abs(large.loss) < 0.005


def test_a_newcomer_adds_less_than_it_would_as_the_only_partner(mixed):
    alike, flipped = (mixed.sites[0].forecast.option([name]) for name in "cd")
    assert alike.loss < alike.added_loss < 0
    assert 0.1 < flipped.added_loss < flipped.loss


def test_a_member_sees_no_other_forecast_and_nothing_of_a_withheld_outcome_rate(mixed):
    shown = view_for(mixed, "clinic", withholding={"f"})
    assert [each.name for each in shown.sites if each.forecast] == ["clinic"]
    assert shown.coalitions is None
    for option in shown.sites[0].forecast.options:
        assert (option.personalised_loss is None) == ("f" in option.partners)
    assert shown.sites[0].forecast.option("f").mismatch is None


@pytest.mark.parametrize("seed", range(4))
def test_a_partner_whose_rare_labels_were_dealt_out_at_random_is_not_recommended(seed):
    a, b = (site(name, 3000, slopes=SLOPES / 3, level=-1.7) for name in "ab")
    dealt = replace(b, y=np.random.default_rng(seed).permutation(b.y))
    assert forecasts(a, b, seed=seed)["a"].recommended == ("b",)
    forecast = forecasts(a, dealt, seed=seed)["a"]
    assert (forecast.recommended, forecast.unconfirmed) == ((), ("b",))


def test_the_own_view_changes_nothing_that_is_shared():
    sites = site("a", 200), site("b", 900), site("c", 500, level=0.5)
    result, seen_by_all = study(*sites), shared(*sites)
    own, public = result.sites[0].forecast, seen_by_all.forecasts["a"]
    assert (own.view, public.view) == ("own", "shared")
    assert own.option("b").loss != public.option("b").loss
    sides = public.option("b").loss, seen_by_all.forecasts["b"].option("a").loss
    assert result.pairs[0].pooling_loss == pytest.approx(np.mean(sides))
    assert result.coalitions == seen_by_all.coalitions


def test_the_order_of_sites_changes_nothing():
    sites = [site(name, rows) for name, rows in zip("abcd", (300, 300, 900, 150), strict=True)]
    releases = {made.name: made.summary.forecast for made in prepared(*sites)}
    backwards = dict(reversed(releases.items()))
    assert shared_forecast(backwards, sites[0].layout) == shared_forecast(releases, sites[0].layout)


def test_sites_of_three_kinds_form_three_coalitions():
    kinds = ({}, {"slopes": -SLOPES}, {"slopes": SLOPES[::-1]})
    found = shared(*(site(f"{n % 3}-{n}", 500 + n, **kinds[n % 3]) for n in range(15)), settings=OPEN)
    assert all(len({name[0] for name in each.members}) == 1 for each in found.coalitions)
    assert sorted(each.members[0][0] for each in found.coalitions[:3]) == ["0", "1", "2"]
    for name, forecast in found.forecasts.items():
        assert {peer[0] for peer in forecast.recommended} == {name[0]}


@settings(max_examples=10)
@given(
    st.lists(st.integers(2, 40), min_size=2, max_size=3),
    st.sampled_from([0, 2, 5]),
    st.sampled_from([1, 6, 60]),
    st.sampled_from([0, 50]),
    st.sampled_from([1e-6, 0.5, 1e6, math.inf]),
)
def test_every_figure_is_in_its_interval_for_any_size_and_budget(sizes, classes, width, far, rho):
    how = {"classes": classes, "slopes": np.ones(width), "shift": far}
    sites = [site(f"s{place}", rows, **how) for place, rows in enumerate(sizes)]
    for forecast in forecasts(*sites, settings=PRIVATE.model_copy(update={"rho": rho})).values():
        for option in forecast.options:
            assert option.loss_interval[0] <= option.loss <= option.loss_interval[1]
