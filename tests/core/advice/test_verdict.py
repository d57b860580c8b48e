from dataclasses import replace

import pytest

import kinscore
from kinscore.advice.verdict import TOLERATED, by_excess
from kinscore.result import PairResult
from tests import generated_sites
from tests.linear_sites import OPEN, PRIVATE, SLOPES, shared, site, study


@pytest.mark.parametrize(
    ("low", "high", "noised", "verdict", "words"),
    [
        (-0.01, 0.01, False, "pool", "labels were not compared"),
        (0.45, 0.55, True, "personalise", "differ too much"),
        (-0.02, 0.22, False, "inconclusive", "More rows"),
        (-0.02, 0.22, True, "inconclusive", "larger rho"),
        (0.15, 1.0, True, "inconclusive", "larger rho"),
    ],
)
def test_without_a_label_the_whole_interval_of_the_excess_decides(low, high, noised, verdict, words):
    pair = PairResult(a="a", b="b", score=0.5, excess=(low + high) / 2, excess_interval=(low, high))
    found = by_excess(pair, noised=noised)
    assert found.verdict == verdict
    assert words in found.advice


def test_a_study_without_a_label_has_verdicts_and_no_forecast():
    sites = {
        name: (each.x[:, :4], each.y)
        for name, each in zip("ab", map(generated_sites.site, (0, 1)), strict=True)
    }
    result = kinscore.compare(sites, no_label=True)
    assert (result.pairs[0].verdict, result.pairs[0].pooling_loss) == ("pool", None)
    assert (result.sites[0].forecast, result.coalitions) == (None, None)


def verdicts(a, b, settings=PRIVATE):
    return {study(a, b, settings=settings, seed=seed).pairs[0].verdict for seed in range(2)}


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_two_samples_of_one_population_are_pooled(classes):
    assert verdicts(site("a", 1500, classes=classes), site("b", 1000, classes=classes)) == {"pool"}


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("rows", [300, 3000])
def test_reversed_labels_are_never_pooled(classes, rows):
    a, b = site("a", 3000, classes=classes), site("b", rows, classes=classes, slopes=-SLOPES)
    assert verdicts(a, b) <= ({"separate"} if rows == 3000 else {"separate", "personalise"})


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("rho", [1e-6, 1e-3])
def test_too_little_budget_leaves_the_answer_open(classes, rho):
    a, b = site("a", 300, classes=classes), site("b", 300, classes=classes)
    starved = PRIVATE.model_copy(update={"rho": rho})
    assert verdicts(a, b, starved) == {"inconclusive"}
    assert [each.forecast.recommended for each in study(a, b, settings=starved).sites] == [(), ()]


def test_a_shift_of_the_features_alone_does_not_block_a_gain():
    a, b = site("a", 300, classes=0), site("b", 300, classes=0, shift=1.0)
    result = study(a, b, settings=OPEN.model_copy(update={"rows": 300}))
    assert result.pairs[0].excess > 0.15
    assert result.pairs[0].verdict == "pool"


def test_a_pair_is_not_pooled_where_only_the_small_side_loses():
    result = study(site("large", 20000, classes=0), site("small", 300, classes=0, level=0.5), settings=OPEN)
    large, small = (each.forecast.options[0].loss for each in result.sites)
    assert large < TOLERATED < small
    assert result.pairs[0].verdict == "personalise"
    assert "worse for small than" in result.pairs[0].advice


@pytest.mark.parametrize("level", [0.15, 0.3])
def test_near_the_line_another_draw_of_the_noise_reverses_no_verdict(level):
    a, b = site("a", 1500), site("b", 1500, level=level)
    found = {shared(a, b, seed=seed).pairs[0].verdict for seed in range(6)}
    assert len(found - {"inconclusive"}) <= 1


@pytest.mark.parametrize("settings", [OPEN, PRIVATE])
def test_a_study_with_no_events_says_so(settings):
    result = study(
        *(replace(each, y=0 * each.y) for each in (site("a", 600), site("b", 400))), settings=settings
    )
    assert (result.pairs[0].verdict, result.coalitions) == ("inconclusive", ())
    assert "no-events" in [each.code for each in result.warning_details]
    assert [(each.forecast.recommended, each.model) for each in result.sites] == [((), None)] * 2


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("rho", [1e-6, 1e-3, 1e-2])
def test_at_a_tiny_rho_no_interval_shows_certain_harm_between_alike_sites(classes, rho):
    sites = [site(name, 300, classes=classes) for name in "abc"]
    for seed in range(2):
        result = study(*sites, settings=PRIVATE.model_copy(update={"rho": rho}), seed=seed)
        assert all(pair.pooling_loss_interval[0] < 0 for pair in result.pairs)
        assert all(option.loss_interval[0] < 0 for each in result.sites for option in each.forecast.options)
