"""What others see of a site's data, in a draft or in a private study's report, holds no single person."""

import numpy as np
import polars as pl
import pytest

import kinscore
from kinscore.data.draft.merge import merge
from kinscore.data.schema import Schema
from tests.core.data.wards import TIMED, Seen, ward

ROWS = 300
RANDOM = np.random.default_rng(0)
EXPORT = ward(1).with_columns(
    children=RANDOM.integers(0, 4, ROWS),
    lab=RANDOM.lognormal(0, 0.5, ROWS).round(2),
    ward=RANDOM.choice(["north", "south"], ROWS),
    died=RANDOM.choice(["home", "transfer"], ROWS),
)
ODD = {
    "age": [">103", "117", "4242 zyx"],
    "children": ["11", "2.5"],
    "lab": ["see the zyx clinic", "31.7", "99999", "0.013"],
    "ward": ["zyx wing"],
    "died": ["moved to the zyx unit"],
}


def with_cells(frame, name, cell, rows=4):
    return frame.with_columns(frame[name].cast(pl.String).scatter(range(rows), cell))


@pytest.mark.parametrize(("name", "cell"), [(name, cell) for name, cells in ODD.items() for cell in cells])
def test_what_four_rows_have_enters_no_shared_draft_and_the_site_is_still_read(name, cell, drafted):
    frame = with_cells(EXPORT, name, cell)
    schema, told = drafted(frame, label="died", shared=True)
    assert cell not in schema.to_toml() + told and "zyx" not in schema.to_toml() + told
    assert len(Seen(frame, EXPORT[::-1], private=True).y) >= 2 * ROWS - 4


@pytest.mark.parametrize(("name", "cells"), [("age", "110 140"), ("children", "4 11"), ("lab", "9.1 31.7")])
def test_no_bound_follows_the_four_largest_values(name, cells, drafted):
    frames = [with_cells(EXPORT, name, cell) for cell in cells.split()]
    first, second = (drafted(frame, label="died", shared=True)[0].columns[name] for frame in frames)
    assert first == second and second.high < float(cells.split()[1])


def test_one_person_s_many_rows_are_not_many_people(drafted):
    people = with_cells(EXPORT, "ward", "zyx wing", rows=1).with_row_index("mrn")
    schema, _ = drafted(people[[0] * 20 + list(range(ROWS))], label="died", shared=True)
    assert (schema.identifier, schema.columns["ward"].categories) == ("mrn", ("north", "south"))


def test_a_rare_event_keeps_its_usual_code_and_not_its_own_word(drafted):
    rare = ward(1, timed=True).with_columns(event=(pl.int_range(ROWS) < 2) * 1)
    assert drafted(rare.drop("days"), label="event", shared=True)[0].label.classes == ("0", "1")
    worded = rare.with_columns(pl.col("event").replace_strict({0: "censored", 1: "zyx"}))
    assert "zyx" not in drafted(worded, **TIMED, shared=True)[0].to_toml()


def test_shared_bounds_clip_hardly_any_of_another_site_like_it(drafted, read):
    schema, _ = drafted(ward(1, rows=100), label="died", shared=True)
    assert read(ward(2, rows=2000), schema).dataset.altered_share < 0.02


@pytest.mark.parametrize("is_drafted", [True, False])
def test_a_private_study_s_result_quotes_no_cell(is_drafted, drafted):
    frame = with_cells(with_cells(EXPORT, "ward", "zyx wing"), "age", "4242", rows=3)
    frame = with_cells(frame, "lab", "zyx note", rows=9) if is_drafted else frame
    schema = None if is_drafted else drafted(EXPORT, label="died")[0]
    told = "\n".join(kinscore.simulate({"a": frame, "b": EXPORT[::-1]}, "died", schema=schema).warnings)
    assert "zyx" not in told and "4242" not in told and "age" in told


def test_a_merge_keeps_the_draft_mark_the_questions_the_cohort_and_the_outcomes():
    base = 'label = { name = "y", classes = [0, 1] }\ncolumns.age = { low = 0, high = 99 }\n'
    first = base + 'draft = true\noutcomes = [{ name = "z", classes = [0, 1], check = "Is it?" }]'
    second = base + "columns.z = { low = 0, high = 1 }\ncohort.age.from = 70"
    drafts = {"a": first, "b": second, "c": second}
    merged, _ = merge({name: Schema.from_toml(text, name) for name, text in drafts.items()})
    assert (merged.draft, merged.checks, list(merged.columns)) == (True, {"z": "Is it?"}, ["age"])
    assert (merged.cohort_in_words, merged.outcomes[0].name) == ("age is 70 or more", "z")
