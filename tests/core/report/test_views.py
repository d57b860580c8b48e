import pytest

from kinscore.decision.groups import conclude
from kinscore.errors import InputError
from kinscore.report.page import render
from kinscore.result import MissingPair
from kinscore.study.views import for_site


def test_nothing_about_other_pairs_or_class_mixes_changes_a_members_version(study):
    first = study("ABCDEF", warnings=("A: few events.",))
    own = [pair for pair in first.pairs if pair.a == "A"]
    others = [
        pair.model_copy(update={"verdict": "pool", "score": 0.9}) for pair in first.pairs[len(own) : -1]
    ]
    changed = {
        "pairs": (*own, *others),
        "missing": (MissingPair(a="E", b="F", reason="refused"),),
        "sites": (
            first.sites[0],
            *(site.model_copy(update={"class_mix": {"no": 1}}) for site in first.sites[1:]),
        ),
        "warnings": ("B and C share rows.", "A: few events.", "1 pair failed.", "A: closer to B than C is."),
    }
    second = conclude(first.model_copy(update=changed))
    assert (first.groups, first.outliers) != (second.groups, second.outliers)
    assert for_site(first, "A").to_json() == for_site(second, "A").to_json()


def test_a_member_keeps_its_own_pairs_mix_and_partners(study):
    whole = study("ABCD", absent=["D"])
    own = for_site(whole, "B")
    assert [(pair.a, pair.b) for pair in (*own.pairs, *own.missing)] == [("A", "B"), ("B", "C"), ("B", "D")]
    assert own.sites[1] == whole.sites[1]
    assert [site.name for site in own.sites if site.partners or site.class_mix] == ["B"]
    assert (own.groups, own.outliers) == (None, None)
    assert for_site(own, "B") == own


def test_warnings_go_to_the_right_one_of_two_names_that_overlap(study):
    names = ["St Mary", "St Mary North", "r1", "r10"]
    result = study(names, warnings=tuple(f"{name}: few events." for name in names))
    assert [for_site(result, name).warnings for name in names] == [(warning,) for warning in result.warnings]


def test_the_page_says_whose_version_it_is(study, printed):
    own = for_site(study("ABCD"), "C")
    assert "The version for C" in render(own)
    assert "The version for C" in printed(own)


def test_an_unknown_site_is_refused_with_the_choices(study):
    with pytest.raises(InputError, match=r'"Z".*A and B'):
        for_site(study("AB"), "Z")


def test_a_warning_about_the_whole_study_reaches_every_member(study):
    result = study(3, warnings=("Privacy noise dominates the variance of most columns.",))
    assert for_site(result, "region_02").warnings == result.warnings
