import pytest

import kinscore
from kinscore.advice.verdict import by_excess
from kinscore.result import PairResult
from tests.generated_sites import site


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
    sites = {name: (site(seed).x[:, :4], site(seed).y) for seed, name in enumerate("ab")}
    result = kinscore.compare(sites, no_label=True)
    assert (result.pairs[0].verdict, result.pairs[0].pooling_loss) == ("pool", None)
    assert (result.sites[0].forecast, result.coalitions) == (None, None)
