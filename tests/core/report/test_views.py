import pytest

from kinscore.advice.groups import conclude
from kinscore.errors import InputError
from kinscore.report.page import render
from kinscore.result import MissingPair, StudyWarning
from kinscore.study.views import FIELDS, view_for


def warning(text, *sites):
    return StudyWarning(code="test", sites=sites, text=text)


@pytest.mark.parametrize("record", FIELDS)
def test_every_field_has_exactly_one_audience(record):
    listed = " ".join(vars(FIELDS[record]).values()).split()
    assert sorted(listed) == sorted(record.model_fields)


def test_a_withheld_class_mix_hides_the_label_share_of_that_sites_pairs(study):
    shown = view_for(study("ABC"), withholding={"B"})
    assert [site.name for site in shown.sites if site.class_mix] == ["A", "C"]
    assert [(pair.a, pair.b) for pair in shown.pairs if pair.label_share is not None] == [("A", "C")]


@pytest.mark.parametrize("change", [{"score": float("nan")}, {"scroe": 0.1}, {"verdict": "merge"}])
def test_a_changed_record_is_checked(study, change):
    with pytest.raises((TypeError, ValueError)):
        study("AB").pairs[0].replace(**change)


def test_nothing_about_other_pairs_or_class_mixes_changes_a_members_version(study):
    first = study("ABCDEF").warned([warning("A: few events.", "A")])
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
    }
    second = conclude(first.replace(**changed)).warned(
        [warning("Copies.", "B", "C"), warning("Near.", "A", "B")]
    )
    assert (first.groups, first.outliers) != (second.groups, second.outliers)
    assert view_for(first, "A").to_json() == view_for(second, "A").to_json()


def test_a_member_keeps_its_own_pairs_mix_and_partners(study):
    whole = study("ABCD", absent=["D"])
    own = view_for(whole, "B")
    assert [(pair.a, pair.b) for pair in (*own.pairs, *own.missing)] == [("A", "B"), ("B", "C"), ("B", "D")]
    assert own.sites[1] == whole.sites[1]
    assert [site.name for site in own.sites if site.partners or site.class_mix] == ["B"]
    assert (own.groups, own.outliers) == (None, None)
    assert view_for(own, "B") == own


def test_warnings_go_to_the_right_one_of_two_names_that_overlap(study):
    names = ["St Mary", "St Mary North", "r1", "r10"]
    result = study(names).warned(warning(f"{name}: few events.", name) for name in names)
    assert [view_for(result, name).warnings for name in names] == [
        (f"{name}: few events.",) for name in names
    ]


def test_the_page_says_whose_version_it_is(study, printed):
    own = view_for(study("ABCD"), "C")
    assert "The version for C" in render(own)
    assert "The version for C" in printed(own)


def test_an_unknown_site_is_refused_with_the_choices(study):
    with pytest.raises(InputError, match=r'"Z".*A and B'):
        view_for(study("AB"), "Z")


def test_a_warning_about_the_whole_study_reaches_every_member(study):
    result = study("AB").warned([warning("A larger rho would help.")])
    assert view_for(result, "B").warnings == ("A larger rho would help.",)
