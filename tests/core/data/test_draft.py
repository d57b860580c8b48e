import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinscore.data.draft import tally
from kinscore.data.draft.bounds import loose
from kinscore.data.draft.drafting import profile
from kinscore.data.draft.merge import merge
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.sources.grids import grid
from kinscore.errors import InputError

ROWS = 200


def ward(seed=0, **columns):
    random = np.random.default_rng(seed)
    base = {"age": random.normal(60, 9, ROWS).round(1), "dead": random.integers(0, 2, ROWS)}
    return pl.DataFrame(base | columns)


def test_identifiers_dates_and_free_text_are_left_out_and_named(drafted):
    random, numbers = np.random.default_rng(1), np.arange(ROWS)
    frame = ward(
        code=[f"K-{at:05}" for at in numbers],
        PatientID=random.integers(0, 150, ROWS) * 7,
        rank=numbers + 5,
        candidate=numbers % 50 + 2000,
        stay=numbers.astype("timedelta64[ms]"),
        seen=[f"{1 + at % 28}/3/2024" for at in numbers],
        birth_date=random.integers(20_000, 30_000, ROWS),
        note=[f"seen by a doctor on day {at}" for at in numbers],
        age_at_index=random.integers(20, 90, ROWS),
        admission_type_id=random.integers(1, 8, ROWS),
        income=random.choice(10**6, ROWS, replace=False),
    )
    schema, warnings = drafted(frame.with_row_index("counter"), label="dead")
    assert list(schema.columns) == [
        "age",
        "candidate",
        "stay",
        "age_at_index",
        "admission_type_id",
        "income",
    ]
    for text in (
        '"counter", "code", "PatientID", "rank": identifiers',
        '"seen", "birth_date": dates',
        '"note": free text',
        '"PatientID" repeat',
    ):
        assert text in warnings


def test_a_column_that_gives_the_label_away_is_named_but_kept(drafted):
    frame = ward().with_columns(
        left=pl.when(pl.col("dead") == 1).then(pl.lit("morgue")).otherwise(pl.lit("home"))
    )
    schema, warnings = drafted(frame, label="dead")
    assert "left" in schema.columns
    assert 'read off "left".' in warnings


def test_rare_categories_and_wild_values_stay_out_of_a_draft(drafted):
    frame = ward(race=["a", "b"] * 99 + ["Sami", "a"], cost=[*np.linspace(1, 93.7, ROWS - 1), 987654.3])
    schema, _ = drafted(frame, label="dead")
    assert (schema.columns["race"].categories, schema.columns["race"].other) == (("a", "b"), True)
    assert 93.7 < schema.columns["cost"].high < 500
    assert "Sami" not in schema.to_toml()


def test_as_given_leaves_features_as_pandas_would(drafted, read):
    frame = ward(race=["a", "b"] * 99 + ["Sami", None], cost=np.r_[: ROWS - 1, 987654.3], one=[5] * ROWS)
    schema, _ = drafted(frame, frame, label="dead", as_given=True)
    expected = pd.get_dummies(pd.DataFrame(frame.drop("dead").to_dict(as_series=False)), prefix_sep="=")
    found = read(frame, schema)
    names = [feature.name for feature in found.dataset.layout.features]
    assert sorted(names) == sorted(expected.columns)
    np.testing.assert_array_equal(found.x, expected[names].to_numpy(float))


@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e9))
def test_bounds_hold_the_values_and_waste_little(least, span):
    low, high = loose(least, least + span, whole=False)
    assert low <= least and least + span <= high
    assert high - low <= 1.31 * span or span < 1e-11 * abs(least)


def test_flags_keep_their_bounds_and_blanks_make_a_column_optional(drafted):
    schema, _ = drafted(
        ward(flag=[0, 1] * 100, never=[0] * ROWS, lab=[None] * 20 + [2.5, 3.5] * 90), label="dead"
    )
    assert [(schema.columns[name].low, schema.columns[name].high) for name in ("flag", "never")] == [
        (0, 1)
    ] * 2
    assert [name for name, column in schema.columns.items() if column.optional] == ["lab"]


def test_words_among_numbers_are_declared_and_told(drafted, read):
    frame = ward(
        lab=["T", "<0.5", "9+", *(f"{value} mmol/L" for value in np.linspace(1, 9, ROWS - 3))],
        kids=["0", "1", "2", "3+"] * 50,
    )
    schema, warnings = drafted(frame, label="dead")
    np.testing.assert_array_equal(read(frame, schema).x[:4, 1], [np.nan, 0.5, 9, 1])
    assert '"T" is no number' in warnings and 'the limit itself. It has "9+", "<0.5"' in warnings
    assert schema.columns["kids"].categories == ("0", "1", "2", "3+")


def test_a_unit_is_taken_only_where_sites_agree_on_it(drafted, read):
    signed, bare = ward(rate=[f"{at}.5%" for at in range(ROWS)]), ward(rate=np.linspace(0, 1, ROWS))
    assert read(signed, drafted(signed, signed, label="dead")[0]).x[1, 1] == 1.5
    with pytest.raises(InputError, match="different units"):
        drafted(signed, bare, label="dead")


def test_what_sets_sites_apart_trivially_is_left_out_or_told(drafted):
    first = ward(hospital=["A"] * ROWS, extra=[1, 2] * 100, same=[3] * ROWS, sex=["m", "f"] * 100)
    second = ward(1, hospital=["B"] * ROWS, same=[3] * ROWS, sex=[1, 2] * 100)
    schema, warnings = drafted(first, second, label="dead")
    assert list(schema.columns) == ["age", "sex"]
    for text in (
        '"extra": absent from site 1',
        "the site's own name",
        "the same in every row",
        'shares no category of "sex"',
    ):
        assert text in warnings


def test_a_column_is_left_out_only_if_most_sites_hardly_record_it(drafted):
    full, sparse = ward(lab=[1.5, 2.5] * 100), ward(lab=[1.5, *[None] * 199])
    assert drafted(full, sparse, label="dead")[0].columns["lab"].optional
    schema, warnings = drafted(full, sparse, sparse, label="dead")
    assert list(schema.columns) == ["age"]
    assert '"lab": all but empty at most sites' in warnings


def test_a_label_with_many_values_is_never_many_classes(drafted):
    schema, warnings = drafted(ward(), label="age")
    assert (schema.layout().label_cells, len(schema.layout().classes)) == (64, 4)
    assert "continuous" in warnings
    with pytest.raises(InputError, match="more than 100 values"):
        drafted(ward(code=[f"c{at}" for at in range(ROWS)]), label="code")


@pytest.mark.parametrize(
    ("frame", "choices", "message"),
    [
        (ward(), {"label": "deed"}, 'Did you mean "dead"'),
        (ward(), {}, "--label.*--no-label"),
        (ward(), {"label": "dead", "drop": ["agee"]}, 'Did you mean "age"'),
        (ward(), {"label": "dead", "drop": ["age"]}, "no column is left"),
        (ward(), {"label": "dead", "drop": ["dead"]}, "is the label"),
        (ward(dead=[1] * ROWS), {"label": "dead"}, "one class only"),
        (ward(dead=[None] * ROWS), {"label": "dead"}, "is empty"),
        (ward(age=[1.5] * 199 + [np.inf]), {"label": "dead"}, 'row 200, column "age": "inf" is infinite'),
    ],
)
def test_bad_input_is_refused_by_name_and_cause(frame, choices, message, drafted):
    with pytest.raises(InputError, match=message):
        drafted(frame, frame, **choices)


def test_no_label_leaves_a_named_label_out(drafted):
    assert list(drafted(ward(), label="dead", no_label=True)[0].columns) == ["age"]
    assert list(drafted(ward(), no_label=True)[0].columns) == ["age", "dead"]


def test_a_draft_sees_the_data_through_the_mapping(drafted):
    mapping = SiteMapping.from_toml(
        'columns.months = { name = "age", scale = 12 }\n'
        'columns.y = { name = "dead", values = { 0 = "no", 1 = "yes" } }',
        "",
    )
    schema, _ = drafted(ward(), label="y", mapping=mapping)
    assert schema.label.classes == ("no", "yes")
    assert schema.columns["months"].low > 300


def test_headers_of_numbers_and_tables_of_words_are_told_from_data(drafted, saved):
    assert list(drafted(saved("0,1,2\n" + "5,6.5,7\n8,9.5,1\n" * 9), no_label=True)[0].columns) == [
        "0",
        "1",
        "2",
    ]
    assert list(drafted(saved("2019,2020,y\n" + "5,6,a\n8,9,b\n" * 9), label="y")[0].columns) == [
        "2019",
        "2020",
    ]
    assert list(drafted(saved("cap,odor\n" + "x,p\nb,n\nx,n\n" * 9), no_label=True)[0].columns) == [
        "cap",
        "odor",
    ]
    assert list(drafted(saved("x,p\nb,n\nx,n\n" * 9), no_label=True)[0].columns) == ["1", "2"]


def test_a_large_file_is_profiled_to_its_last_row_and_no_row_is_kept(saved, monkeypatch):
    monkeypatch.setattr(grid, "MOST_CELLS", 4000)
    monkeypatch.setattr(tally, "_SAMPLE_CELLS", 1)
    path = saved("who,a,y\n" + "".join(f"P{at}x,{at / 7},u\n" for at in range(6000)) + "P-1x,5000,v\n")
    found = profile("site", path, label="y")
    assert (found.rows, found.columns[1].spread.most, found.label.values["v"]) == (6001, 5000, 1)
    assert found.columns[1].spread.mean == pytest.approx(3000 / 7, rel=0.02)
    assert b"P17x" not in pickle.dumps(found)


def schemas(**texts):
    return {name: Schema.from_toml(text, name) for name, text in texts.items()}


def test_merging_admits_what_any_draft_admits_and_lists_conflicts():
    merged, conflicts = merge(
        schemas(
            a="""label = { name = "y", classes = [0, 1] }
            [columns]
            age = { low = 20, high = 80 }
            height = { low = 1, high = 2 }
            sex = { categories = ["f", "m"] }
            stage = { low = 1, high = 4 }
            own = { low = 0, high = 1 }""",
            b="""label = { name = "Y", classes = [1.0, 2] }
            [columns]
            Age = { low = 30, high = 95, optional = true, missing = [0] }
            height = { low = 140, high = 210 }
            sex = { categories = ["F", "x"] }
            stage = { categories = ["I", "II"] }""",
        )
    )
    assert list(merged.columns) == ["age", "height", "sex"]
    age = merged.columns["age"]
    assert (age.low, age.high, age.optional, age.missing) == (20, 95, True, ("0",))
    assert (merged.columns["sex"].categories, len(merged.label.classes)) == (("f", "m", "x"), 3)
    for text in (
        '"height" has very unlike bounds',
        '"stage" is of different kinds',
        '"own" is not in b',
        'a lacks the class "2"',
    ):
        assert text in "\n".join(conflicts)


@pytest.mark.parametrize("other", ['label = { name = "y", edges = [1] }', ""])
def test_drafts_of_different_studies_are_not_merged(other):
    column = "\ncolumns.a = { low = 0, high = 1 }"
    with pytest.raises(InputError, match="label"):
        merge(schemas(a='label = { name = "y", classes = [0] }' + column, b=other + column))
