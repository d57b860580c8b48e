import pytest

from kinscore.advice.forecast.partners import NEGLIGIBLE_LOSS
from tests.linear_sites import OPEN, PRIVATE, SLOPES, site, study


def verdicts(a, b, settings=PRIVATE):
    return {study(a, b, settings=settings, seed=seed).pairs[0].verdict for seed in range(3)}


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
    assert large < NEGLIGIBLE_LOSS < small
    assert result.pairs[0].verdict == "personalise"
    assert "worse for small than" in result.pairs[0].advice
