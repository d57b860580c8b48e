import numpy as np
import polars as pl
import pytest

from kinscore.data.check import check
from kinscore.data.draft.merge import merge
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.errors import InputError

LABEL = 'label = { name = "died", event = 1, censored = 0, time = "days", horizon = 365 }\n'
SCHEMA = LABEL + "columns.age = { low = 0, high = 100 }"
TIMED = {"label": "died", "time": "days", "horizon": 365}


def cohort(codes=(0, 1), name="died", **columns):
    days = np.random.default_rng(0).integers(1, 900, 60)
    ages = [40 + 7 * i % 31 for i in range(60)]
    return pl.DataFrame({"age": ages, "days": days, name: list(codes) * (60 // len(codes)), **columns})


def test_the_class_is_the_event_by_the_horizon_and_a_row_without_a_time_is_left_out(read, saved):
    found = read(saved("age,days,died\n50,365,1\n51,366,1\n52,,1\n53,0,0\n54,9,\n55,0,1\n"), SCHEMA)
    (rows,) = found.dataset.batches()
    assert (found.y, rows.event.tolist(), rows.time.tolist()) == (
        [1, 0, 0, 1],
        [1, 1, 0, 1],
        [365, 366, 0, 0],
    )
    assert found.x.tolist() == [[50], [51], [53], [55]]
    assert found.dataset.layout.classes == ("no event by 365", "event by 365")
    assert "1 row without a time" in found.warnings


def test_a_mapping_gives_the_time_its_name_and_unit_and_the_event_its_codes(read, saved):
    path = saved("age,weeks,state\n50,52,D\n51,53,D\n52,-1,A\n53,1,A\n")
    mapping = 'columns.died = { name = "state", values = { D = 1, A = 0 } }\n'
    mapping += 'columns.days = { name = "weeks", scale = 7'
    with pytest.raises(InputError, match=r'row 4, column "days": "-1" is a negative time'):
        read(path, SCHEMA, mapping + " }")
    found = read(path, SCHEMA, mapping + ", missing = [-1] }")
    assert (found.y, found.position) == ([1, 0, 0], [0, 1, 3])
    assert "the schema does not" not in found.warnings


def test_the_time_never_becomes_a_feature(read, drafted):
    schema, warnings = drafted(cohort().with_columns(months=pl.col("days") / 30.4), **TIMED)
    assert list(schema.columns) == ["age"] and '"months": It looks like the time to' in warnings
    assert list(drafted(cohort(), no_label=True, **TIMED)[0].columns) == ["age"]
    with pytest.raises(InputError, match="is the label's time"):
        Schema.from_toml(LABEL + "columns.Days = { low = 0, high = 900 }", "schema.toml")
    with pytest.raises(InputError, match="cannot be a feature too"):
        read(cohort(), SCHEMA, 'columns.age.name = "days"')


@pytest.mark.parametrize(
    ("name", "codes", "event", "censored"),
    [
        ("died", (0, 1), "1", "0"),
        ("died", (1, 2), "2", "1"),
        ("died", ("Yes", "No"), "Yes", "No"),
        ("died", ("Relapse", "Censored"), "Relapse", "Censored"),
        ("died", ("1:DECEASED", "0:LIVING"), "1:DECEASED", "0:LIVING"),
        ("died", ("dead", "not dead"), "dead", "not dead"),
        ("died", (0,), "1", "0"),
        ("died", (1,), "1", "0"),
        ("CNSR", (0, 1), "0", "1"),
    ],
)
def test_a_draft_says_which_code_is_the_event(drafted, name, codes, event, censored):
    schema, warnings = drafted(cohort(codes, name), **TIMED | {"label": name})
    assert (schema.label.event, schema.label.censored) == (event, censored)
    assert f'"{event}" is read as the event' in warnings
    assert Schema.from_toml(schema.to_toml(), "schema.toml") == schema


@pytest.mark.parametrize(
    ("frame", "choices", "message"),
    [
        (cohort((0, 1, 2)), {}, "does not say clearly"),
        (cohort(("A", "B")), {}, "does not say clearly"),
        (cohort(range(60)), {}, "does not say clearly"),
        (cohort(days=["2020-01-31"] * 60), {}, "no lengths of follow-up"),
        (cohort(), {"time": "day"}, 'Did you mean "days"'),
        (cohort(), {"time": "died"}, "cannot be both"),
        (cohort(), {"time": None}, "go together"),
        (cohort(), {"horizon": None}, "go together"),
        (cohort(), {"horizon": 0}, "above 0"),
        (cohort(), {"horizon": "5y"}, "above 0"),
        (cohort(), {"drop": ["days"]}, "label's time"),
    ],
)
def test_a_draft_refuses_what_it_would_have_to_guess(drafted, frame, choices, message):
    with pytest.raises(InputError, match=message):
        drafted(frame, **TIMED | choices)


def test_merged_drafts_read_each_sites_codes_and_refuse_a_clash(read, drafted):
    words = cohort(("alive", "dead"))
    drafts = {"a": drafted(cohort(), **TIMED)[0], "b": drafted(words, **TIMED)[0]}
    for schema in merge(drafts)[0], drafted(cohort(), words, **TIMED)[0]:
        assert read(words, schema).y == read(cohort(), schema).y == read(cohort(), SCHEMA).y
    with pytest.raises(InputError, match="which code is the event"):
        merge(drafts | {"c": drafted(cohort((1, 2)), **TIMED)[0]})
    with pytest.raises(InputError, match="differ in the horizon"):
        merge(drafts | {"c": drafted(cohort(), **TIMED | {"horizon": 30})[0]})


def test_options_beside_a_schema_may_move_its_horizon_alone():
    schema = Schema.from_toml(SCHEMA, "schema.toml")
    assert schema.narrowed("died", (), False, "days", 365) == schema
    assert schema.narrowed(None, (), False, None, 30).layout().horizon == 30
    with pytest.raises(InputError, match='has the time "days", not "age"'):
        schema.narrowed(None, (), False, "age", 365)
    with pytest.raises(InputError, match="label's time"):
        schema.narrowed(None, ["days"], False)
    with pytest.raises(InputError, match="has no time"):
        schema.unlabelled().narrowed(None, (), False, "days", 365)


def test_a_check_tells_a_site_that_no_row_reaches_the_horizon():
    short = cohort().with_columns(pl.col("days").clip(0, 200))
    checkup = check("site", short, Schema.from_toml(SCHEMA, "schema.toml"), SiteMapping())
    assert any("the longest time is 200" in warning for warning in checkup.warnings)
