from kinscore.result import Result, SiteResult, StudyWarning
from kinscore.study.views import view_for


def clipped(site, column, cells):
    return StudyWarning(
        code="data", sites=(site,), text=f'{site}.csv: {cells} cells of "{column}" were clipped.'
    )


def test_warnings_of_one_kind_are_one_warning_and_a_member_gets_only_its_own():
    other = StudyWarning(code="data", sites=("b",), text="b.csv: 3 rows have no label.")
    result = Result(mode="open", sites=[SiteResult(name=name, rows=9) for name in "abc"], pairs=())
    result = result.warned([clipped("a", "age", 3), other]).warned(
        after=[clipped("b", "age", 12), clipped("c", "bmi", 2)]
    )
    assert result.warnings == (
        'a.csv: 3 cells of "age" were clipped. Likewise for b and c, and for "bmi".',
        other.text,
    )
    assert result.warning_details[0].sites == ("a", "b", "c")
    assert view_for(Result.model_validate_json(result.to_json()), "c").warnings == (
        clipped("c", "bmi", 2).text,
    )
