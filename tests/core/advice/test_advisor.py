import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from kinscore.study.views import view_for
from tests.linear_sites import OPEN, PRIVATE, SLOPES, assembled, prepared, shared, site, study


def forecasts(*sites, **how):
    return {each.name: each.forecast for each in study(*sites, **how).sites}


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
    flipped = site("d", 3000, slopes=-SLOPES), site("e", 400, slopes=-SLOPES)
    return study(*alike, *flipped, site("f", 2000, level=2))


def test_unlike_sites_do_not_keep_the_alike_ones_apart(mixed):
    recommended = {each.name: set(each.forecast.recommended) for each in mixed.sites}
    assert (recommended["clinic"], recommended["e"], recommended["f"]) == ({"b", "c"}, {"d"}, set())
    assert {"b", "c"} <= set(mixed.groups[0]) <= {"b", "c", "clinic"}
    assert (mixed.coalitions[0].members, mixed.coalitions[0].sharing) == (("b", "c", "clinic", "f"), "slopes")


def test_the_options_are_each_partner_all_of_them_the_recommended_set_and_the_plans(mixed):
    options = [option.partners for option in mixed.sites[0].forecast.options]
    assert options == [*map(tuple, "bcdef"), tuple("bcdef"), ("b", "c"), ("b", "c", "f")]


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
    a, b = (site(name, rows, slopes=SLOPES / 2, level=-1.7) for name, rows in (("a", 600), ("b", 3000)))
    dealt = replace(b, y=np.random.default_rng(seed).permutation(b.y))
    assert forecasts(a, b, seed=seed)["a"].recommended == ("b",)
    forecast = forecasts(a, dealt, seed=seed)["a"]
    assert forecast.recommended == ()


def test_the_own_view_changes_nothing_that_is_shared():
    sites = site("a", 200), site("b", 900), site("c", 500, level=0.5)
    result, seen_by_all = study(*sites), shared(*sites)
    own, public = result.sites[0].forecast, seen_by_all.sites[0].forecast
    assert (own.view, public.view) == ("own", "shared")
    assert own.option("b").loss != public.option("b").loss
    sides = public.option("b").loss, seen_by_all.sites[1].forecast.option("a").loss
    assert result.pairs[0].pooling_loss == pytest.approx(np.mean(sides), abs=1e-5)
    assert result.coalitions == seen_by_all.coalitions


def test_the_order_of_sites_changes_nothing():
    sites = [site(name, rows) for name, rows in zip("abcd", (300, 300, 900, 150), strict=True)]
    made = prepared(*sites)
    forwards, backwards = assembled(made), assembled(made[::-1])
    assert (forwards.sites, forwards.coalitions) == (backwards.sites[::-1], backwards.coalitions)


def test_sites_of_three_kinds_form_three_coalitions():
    kinds = ({}, {"slopes": -SLOPES}, {"slopes": SLOPES[::-1]})
    found = shared(*(site(f"{n % 3}-{n}", 500 + n, **kinds[n % 3]) for n in range(15)), settings=OPEN)
    assert all(len({name[0] for name in each.members}) == 1 for each in found.coalitions)
    assert sorted(each.members[0][0] for each in found.coalitions[:3]) == ["0", "1", "2"]
    for each in found.sites:
        assert {peer[0] for peer in each.forecast.recommended} == {each.name[0]}


@pytest.mark.parametrize(("levels", "sharing"), [((0, 0, 0), "model"), ((-1, 0, 1), "slopes")])
def test_sites_that_differ_only_in_level_share_their_slopes(levels, sharing):
    result = study(*(site(f"s{n}", 250 + n, level=level) for n, level in enumerate(levels)), settings=OPEN)
    (coalition,) = result.coalitions
    assert (len(coalition.members), coalition.sharing) == (3, sharing)
    assert max(coalition.losses) < 0
    place = result.sites[0].place
    assert (place.together_loss > 0.05) == (sharing == "slopes")
    assert (place.loss, place.partners) == (coalition.losses[0], ("s1", "s2"))


def test_nothing_contradicts_the_plan_unexplained(mixed):
    places = {each.name: each.place for each in mixed.sites}
    for pair in mixed.pairs:
        if pair.b in places[pair.a].partners:
            assert pair.verdict != "separate"
            assert pair.verdict != "personalise" or places[pair.a].sharing == "slopes"
    for each in mixed.sites:
        assert (each.forecast.note is None) == (each.forecast.recommended == each.place.partners)
        assert (each.place.reason is None) == bool(each.place.partners)


def test_a_list_says_which_partners_would_gain_too(mixed):
    small, large = forecasts(site("small", 150), site("large", 30000), settings=OPEN).values()
    assert (small.mutual, large.mutual) == ((), ("small",))
    clinic = mixed.sites[0].forecast
    assert not set(clinic.mutual) & set("bdef")
    assert clinic.unconfirmed_reasons.keys() == set(clinic.unconfirmed) == set("de")


def test_the_chance_of_a_gain_is_about_how_often_least_squares_gains():
    test, real, chances = site("test", 20000, classes=0), [], []
    for n in range(24):
        a, b = site(f"a{n}", 150, classes=0), site(f"b{n}", 1500, classes=0, level=0.03 * n)
        together, alone = (np.mean((predictions(s, test) - targets(test)) ** 2) for s in ([a, b], [a]))
        real.append(together < alone)
        chances.append(shared(a, b, settings=OPEN).sites[0].forecast.options[0].chance_of_gain)
    real, chances = np.array(real), np.array(chances)
    assert real[chances >= 0.6].mean() >= 0.75 > 0.25 >= real[chances < 0.4].mean()
    assert chances.mean() == pytest.approx(real.mean(), abs=0.12)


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
