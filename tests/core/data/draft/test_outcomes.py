"""The outcome as a design: each awkward export gives its clean twin's rows, or a message with the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kinscore.data.mapping import SiteMapping
from kinscore.data.match.proposal import propose_mapping
from kinscore.errors import InputError
from tests.core.data.wards import TIMED, Seen, ward

A, B = ward(1), ward(2)
TIMED_A, TIMED_B = ward(1, timed=True), ward(2, timed=True)
CLEAN, TIMED_CLEAN = Seen(A, B), Seen(TIMED_A, TIMED_B, **TIMED)


def coded(frame, name, no, yes):
    return frame.with_columns(pl.col(name).replace_strict({0: no, 1: yes}))


def timed(change, **choices):
    return Seen(change(TIMED_A), change(TIMED_B), **TIMED | choices)


@pytest.mark.parametrize(
    ("blank", "mark"), [(None, "Y"), ("", "x"), ("NA", "1"), (None, 1.0), (" ", "Deceased")]
)
def test_a_label_of_one_mark_or_blank_is_yes_or_no(blank, mark, read):
    found = Seen(coded(A, "died", blank, mark), coded(B, "died", blank, mark))
    found.assert_same(CLEAN)
    assert "Does blank mean no?" in found.guesses
    timed(lambda rows: coded(rows, "event", blank, mark)).assert_same(TIMED_CLEAN)
    proposal = propose_mapping("a", coded(A, "died", blank, mark), CLEAN.schema)
    assert "Does blank mean no?" in str(*proposal.questions)
    mapped = read(coded(A, "died", blank, mark), CLEAN.schema, proposal.mapping.settled().to_toml())
    assert mapped.y == A["died"].to_list()


def test_blanks_take_the_other_sites_word_for_no_and_doubtful_ones_are_refused():
    Seen(coded(A, "died", None, "yes"), coded(B, "died", "no", "yes")).assert_same(CLEAN)
    hardly = coded(A, "died", None, "1")
    hardly[A["died"].arg_min(), "died"] = "0"
    for frame, cause in (
        (hardly, "hardly any other row says no"),
        (coded(A, "died", 0, None), "no other row has"),
    ):
        with pytest.raises(InputError, match=cause):
            Seen(frame, B)


def test_sites_that_code_a_label_in_different_ways_are_named():
    Seen(A, coded(B, "died", "N", "Y")).assert_same(CLEAN)
    with pytest.raises(InputError, match=r'a: "0", "1"; b: "1", "2"'):
        Seen(A, coded(B, "died", 1, 2))
    with pytest.raises(InputError, match=r'a: "0", "1"; b: "1", "2"'):
        Seen(TIMED_A, coded(TIMED_B, "event", 1, 2), **TIMED)


@pytest.mark.parametrize(
    "name", ["CNSR", "os_cnsr", "is_censored", "RightCensored", "alive", "survived", "no_event"]
)
def test_a_flag_that_says_censored_is_read_so(name):
    found = timed(lambda rows: rows.with_columns((1 - pl.col("event")).alias(name)).drop("event"), label=name)
    found.assert_same(TIMED_CLEAN)


@pytest.mark.parametrize("name", ["cens", "censor", "censorship", "Censoring", "os_cens", "event_free"])
def test_a_name_that_is_used_both_ways_is_a_question_unless_the_end_of_follow_up_tells(name):
    def flagged(rows, end=np.inf):
        censored = (pl.col("event") == 0) | (pl.col("days") >= end)
        return rows.with_columns(censored.alias(name) * 1, pl.col("days").clip(0, end)).drop("event")

    def shuffled(rows):
        return flagged(rows).with_columns(pl.col(name).shuffle(seed=0))

    with pytest.raises(InputError, match=f'"{name}": Under this name'):
        timed(shuffled, label=name)
    timed(lambda rows: flagged(rows, 1500), label=name).assert_same(TIMED_CLEAN)


def test_such_a_name_is_read_in_its_usual_way_only_if_the_longest_rows_agree():
    def named(name, is_event):
        code = pl.col("event") if is_event else 1 - pl.col("event")
        return timed(lambda rows: rows.with_columns(code.alias(name)).drop("event"), label=name)

    for name, is_event in (("cens", True), ("censorship", False)):
        named(name, is_event).assert_same(TIMED_CLEAN)
        with pytest.raises(InputError, match="Which is it here"):
            named(name, not is_event)


def test_an_event_in_all_of_the_longest_rows_is_doubted_under_any_name():
    def flagged(rows):
        censored = (pl.col("event") == 0) | (pl.col("days") >= 1500)
        return rows.with_columns(status=censored * 1, days=pl.col("days").clip(0, 1500)).drop("event")

    with pytest.raises(InputError, match="must mean censored"):
        timed(flagged, label="status")
    (question,) = propose_mapping(
        "a", flagged(TIMED_A).rename({"status": "event"}), TIMED_CLEAN.schema
    ).questions
    assert "other way round" in question.text


@pytest.mark.parametrize(
    ("name", "steps", "kind", "told"),
    [
        ("stay", 14, "continuous", "is continuous"),
        ("n_visits", 6, "continuous", "is continuous"),
        ("y", 14, "continuous", "taken as an amount"),
        ("y", 8, "classes", "classes with no order"),
        ("y", 4, "classes", "classes with no order"),
        ("tumour_type", 14, "classes", ""),
    ],
)
def test_a_label_of_whole_numbers_is_an_amount_or_is_said_to_be_classes(name, steps, kind, told):
    frame = A.drop("died").with_columns(pl.Series(name, 1 + np.arange(len(A)) % steps))
    found = Seen(frame, frame, label=name)
    assert found.schema.label.kind == kind and told in found.told


@pytest.mark.parametrize(
    "written",
    [
        lambda days: f"{days:g} days",
        lambda days: f"{days:g}d",
        lambda days: str(pd.Timedelta(days=days, hours=-6)),
        lambda days: str(pd.Timedelta(days=days, hours=-6).to_pytimedelta()),
        lambda days: f"P{days:g}D",
    ],
)
def test_times_that_carry_their_unit_are_read(written):
    found = timed(lambda rows: rows.with_columns(days=pl.Series([written(each) for each in rows["days"]])))
    found.assert_same(TIMED_CLEAN)
    assert found.schema.label.time.unit == "days"


@pytest.mark.parametrize(("days", "unit"), [(30.4375, "months"), (365.25, "years"), (7, "weeks")])
def test_another_unit_of_time_is_refused_by_compare_and_asked_by_a_mapping(days, unit):
    own = TIMED_B.with_columns(pl.col("days") / days)
    for schema in (None, TIMED_CLEAN.schema):
        with pytest.raises(InputError, match=f'b, column "days".*{unit} against days.*scale = {days:g}'):
            Seen(TIMED_A, own, **TIMED, schema=schema)
    mapping = SiteMapping.from_toml(f"columns.days.scale = {days}", "")
    Seen(TIMED_A, own, **TIMED, mappings={"b": mapping}).assert_same(TIMED_CLEAN)
    assert f"{unit} against days" in str(*propose_mapping("b", own, TIMED_CLEAN.schema).questions)
    assert not propose_mapping("b", TIMED_B, TIMED_CLEAN.schema).questions


def test_shorter_follow_up_or_a_higher_risk_is_no_other_unit():
    short = TIMED_B.with_columns(
        days=pl.col("days").clip(0, 120), event=pl.col("event") * (pl.col("days") <= 120)
    )
    for other in (short, ward(2, scale=150, timed=True)):
        assert not Seen(TIMED_A, other, **TIMED).guesses


def second_endpoint(rows, time, event):
    random = np.random.default_rng(0)
    days, relapsed = rows["days"].to_numpy(), rows["event"].to_numpy() == 1
    death = np.where(relapsed, days + random.exponential(900, len(rows)), np.inf)
    end = np.where(relapsed, days + random.uniform(0, 2000, len(rows)), days)
    return rows.with_columns(
        pl.Series(time, np.minimum(death, end).round()), pl.Series(event, (death <= end) * 1)
    )


@pytest.mark.parametrize(("time", "event"), [("os_days", "dead"), ("OS.time", "OS"), ("t2", "d2")])
def test_a_second_endpoint_is_an_outcome_and_no_feature(time, event):
    found = timed(lambda rows: second_endpoint(rows, time, event))
    found.assert_same(TIMED_CLEAN)
    (outcome,) = found.schema.outcomes
    assert (outcome.name, outcome.time.name) == (event, time)
    assert f'"{event}": It looks like a further outcome, with "{time}"' in found.guesses


def test_further_outcomes_are_told_by_name_from_what_is_known_before():
    flag, days = np.arange(len(A)) % 3 == 0, np.arange(len(A)) * 37 % 211
    later = {"readmitted_30d": flag, "died_1y": flag, "days_to_death": days, "follow_up": days}
    before = {
        "prior_relapse": flag,
        "family_history_death": flag,
        "time_to_ct": days,
        "deaths_risk_score": days,
    }
    found = Seen(*(rows.with_columns(**later, **before) for rows in (A, B)))
    assert list(found.schema.columns) == ["age", "sbp", *before]
    assert [outcome.name for outcome in found.schema.outcomes] == ["readmitted_30d", "died_1y"]
    assert all(f'"{name}"' in found.guesses for name in later)
