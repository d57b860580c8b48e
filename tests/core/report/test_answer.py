import pytest

from kinscore.report.answer import answer
from kinscore.result import MissingPair
from kinscore.study.views import view_for


def test_each_site_is_told_what_to_do(study):
    found = answer(study("ABCD"))
    assert found.headline == "A and B can train one model together."
    advice = {finding.kind: finding.text for finding in found.findings}
    assert advice["personalise"].startswith("C can train with B and A")
    assert advice["separate"] == "D should train alone."
    assert advice["outlier"].startswith("D is an outlier")


@pytest.mark.parametrize(
    ("sites", "verdict", "headline"),
    [
        ("ABC", "pool", "All 3 sites can train one model together."),
        ("ABC", "separate", "The sites that were compared should train separately."),
        ("ABC", "inconclusive", "This study cannot tell which sites should train together."),
        ("AB", "separate", "A and B should train separately."),
        ("AB", "inconclusive", "This study cannot tell whether A and B should train together."),
    ],
)
def test_the_headline_follows_the_verdicts(study, altered, sites, verdict, headline):
    assert answer(altered(study(sites), pairs={"verdict": verdict})).headline == headline


def test_a_site_without_results_is_not_told_to_train_alone(study):
    about_d = [
        finding.text for finding in answer(study("ABCD", absent=["D"])).findings if "D" in finding.text
    ]
    assert about_d == ["There is no result for 3 pairs, and none at all for D."]


def test_a_member_is_not_told_that_its_partners_suit_each_other(study):
    assert answer(view_for(study("ABCDE"), "A")).headline == "A can train one model with any of E and B."


def test_distances_name_the_closest_and_furthest_pairs(distances):
    assert answer(distances([5, 1, 9])).headline == "s0 and s2 are the most alike; s1 and s2 are the least."


def test_a_member_is_told_only_that_its_own_pair_is_missing(study):
    findings = answer(view_for(study("ABCD", absent=["D"]), "A")).findings
    assert findings[-1].text == "There is no result for 1 pair: with D."


def test_sites_that_all_personalise_are_sent_to_each_other(study, altered):
    findings = answer(altered(study("ABC"), pairs={"verdict": "personalise"})).findings
    assert findings[0].text.startswith("A, B and C can train with each other")


def test_a_verdict_without_labels_says_what_it_leaves_open(study):
    result = study("AB")
    assert not answer(result).findings
    assert "Only the features" in answer(result.model_copy(update={"classes": None})).findings[0].text


def test_a_missing_pair_is_named_where_the_peer_has_other_results(study):
    result = study("ABC")
    missing = [MissingPair(a="A", b="B", reason="It failed.")]
    assert (
        answer(result.replace(pairs=result.pairs[:2], missing=missing)).findings[-1].text.endswith("with B.")
    )


def test_an_empty_plan_beside_a_pool_pair_is_explained(study, forecast, altered):
    result = forecast(study("AB")).replace(coalitions=())
    assert "a pool pair would not lose" in answer(result).headline
    assert "found no sites" in answer(altered(result, pairs={"verdict": "separate"})).headline
