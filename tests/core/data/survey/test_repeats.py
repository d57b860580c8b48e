import numpy as np
import polars as pl
import pytest

from kinscore.data.mapping import SiteMapping
from kinscore.data.match.proposal import propose_mapping
from kinscore.data.survey import head
from kinscore.errors import InputError
from tests.core.data.wards import TIMED, Seen, ward

A, B = ward(1), ward(2)
CLEAN = Seen(A, B)


def repeated(frame, times):
    return frame[np.repeat(np.arange(len(frame)), times)]


def visits(name, ids=None):
    """Each person again twice, far down, with another pressure."""
    first = A.with_columns(pl.Series(name, np.arange(len(A)) + 1 if ids is None else ids))
    return pl.concat([first, *(first.with_columns(pl.col("sbp") + step) for step in (5, 9))])


@pytest.mark.parametrize("name", ["patient_id", "MRN", "id", "SubjectNo", "encounter_id"])
def test_a_draft_sets_an_identifier_that_repeats(name, drafted):
    assert drafted(visits(name), label="died")[0].identifier == name
    Seen(visits(name), B).assert_same(CLEAN)


@pytest.mark.parametrize("name", ["ref_id", "kennung"])
def test_another_column_whose_rows_share_an_age_is_taken_for_one_and_asked_about(name):
    found = Seen(visits(name, [f"K{at}x" for at in range(len(A))]), B)
    found.assert_same(CLEAN)
    assert f'"{name}" repeat' in found.guesses


@pytest.mark.parametrize("name", ["hospital_id", "household_id", "doctor_id"])
def test_a_group_s_identifier_joins_no_rows(name):
    assert len(Seen(A.with_columns(pl.Series(name, np.arange(len(A)) % 60)), B).y) == len(CLEAN.y)


def test_repeats_beyond_the_first_rows_are_found(monkeypatch):
    monkeypatch.setattr(head, "_MOST_ROWS", 100)
    Seen(visits("patient_id"), B).assert_same(CLEAN)


def test_a_word_that_only_a_left_out_row_has_stops_nothing():
    frame = visits("mrn").with_columns(pl.col("sbp").cast(str))
    frame[800, "sbp"] = "cuff broke"
    Seen(frame, B).assert_same(CLEAN)


@pytest.mark.parametrize(
    "times", [10, 2, np.where(np.arange(300) % 3, 1, 4), np.where(np.arange(300) == 7, 20, 1)]
)
def test_rows_repeated_by_a_join_count_once(times):
    found = Seen(repeated(A, times).with_row_index("line"), B)
    assert "Rows repeat" in found.guesses
    assert len(found.y) == pytest.approx(len(CLEAN.y), abs=3)


def test_copies_that_coarse_columns_explain_are_no_question_and_doubtful_ones_are_refused():
    coarse = [
        ward(seed, 3000).with_columns(pl.col("sbp") > 130, born=2020 - pl.col("age")) for seed in (1, 2)
    ]
    assert not Seen(*coarse).guesses
    with pytest.raises(InputError, match="different people may agree"):
        Seen(repeated(coarse[0].head(150), 5), coarse[1])


def test_a_mapping_asks_about_repeats_unless_it_says_that_each_row_is_a_person():
    for frame, identifier in ((visits("mrn"), "mrn"), (repeated(A, 3), ("age", "sbp", "died"))):
        proposal = propose_mapping("a", frame, CLEAN.schema)
        assert (proposal.mapping.identifier, [each.entry for each in proposal.questions]) == (
            identifier,
            [None],
        )
        assert not propose_mapping("a", frame, CLEAN.schema, SiteMapping(identifier=())).questions
    assert len(Seen(visits("mrn"), B, schema=CLEAN.schema).y) == len(CLEAN.y)
    assert len(Seen(visits("mrn"), B, mappings={"a": SiteMapping(identifier=())}).y) == 2 * len(CLEAN.y)


def intervals(frame, step):
    long = repeated(frame.with_row_index("id"), np.ceil(frame["days"].to_numpy() / step).astype(int))
    long = long.with_columns(begin=pl.int_range(pl.len()).over("id") * step)
    is_last = pl.col("begin") + step >= pl.col("days")
    return long.with_columns(
        days=pl.min_horizontal("days", pl.col("begin") + step), event=pl.col("event") * is_last
    )


def test_intervals_of_follow_up_give_each_person_s_outcome():
    a, b = (ward(seed, timed=True) for seed in (1, 2))
    Seen(intervals(a, 365), intervals(b, 100), **TIMED).assert_same(Seen(a, b, **TIMED))
    shuffled = Seen(intervals(a, 365).sample(fraction=1, shuffle=True, seed=0), b, **TIMED)
    assert sorted(shuffled.y) == sorted(Seen(a, b, **TIMED).y)


@pytest.mark.parametrize(
    ("change", "choices", "cause"),
    [
        (lambda rows: rows.drop("id"), TIMED, "no column says whose"),
        (
            lambda rows: rows.with_columns(pl.col("sbp") + pl.col("begin")),
            TIMED,
            '"sbp" would then be as late',
        ),
        (lambda rows: rows.with_columns(event=pl.col("begin") == 365), TIMED, "earlier row would be lost"),
        (lambda rows: rows.drop("days", "begin"), {"label": "event"}, "only at the end of a person's rows"),
    ],
)
def test_intervals_that_no_choice_of_a_row_mends_are_refused(change, choices, cause):
    rows = change(intervals(ward(1, timed=True), 365))
    with pytest.raises(InputError, match=cause):
        Seen(rows, rows, **choices)
