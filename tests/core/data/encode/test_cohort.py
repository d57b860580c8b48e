import numpy as np
import polars as pl
import pytest

import kinscore
from kinscore.data.check import check
from kinscore.data.dataset import open_dataset
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.errors import InputError

PLAIN = """label = { name = "died", classes = [0, 1] }
outcomes = [{ name = "stroke", classes = [0, 1] }]
columns.age = { low = 18, high = 100 }
columns.sbp = { low = 60, high = 220 }
"""
COHORT = PLAIN + 'cohort = { age = { from = 70 }, sex = ["female"] }'


def ward(seed, rows=400):
    random = np.random.default_rng(seed)
    age, sbp = random.integers(40, 95, rows), random.normal(130 + 5 * seed, 15, rows).round()
    flags = {name: (random.random(rows) < age / 200) * 1 for name in ("died", "stroke")}
    return pl.DataFrame({"age": age, "sbp": sbp, "sex": random.choice(["female", "male"], rows), **flags})


def test_a_cohort_gives_the_score_of_exports_filtered_by_hand():
    whole = {"a": ward(1), "b": ward(2)}
    by_hand = {name: rows.filter(pl.col("age") >= 70, sex="female") for name, rows in whole.items()}
    whole["b"] = whole["b"].with_columns(pl.col("age") * 12, pl.col("sex").replace({"female": "2"}))
    mapping = SiteMapping.from_toml('columns.age.scale = 0.08333333\ncolumns.sex.values.2 = "female"', "")
    found = kinscore.compare(whole, schema=Schema.from_toml(COHORT, ""), mappings={"b": mapping})
    expected = kinscore.compare(by_hand, schema=Schema.from_toml(PLAIN, ""))
    assert found.pairs[0].score == pytest.approx(expected.pairs[0].score, abs=1e-6)
    assert [site.rows for site in found.sites] == [len(rows) for rows in by_hand.values()]
    assert found.methods.cohort == "age is 70 or more and sex is female"


def test_only_the_site_itself_is_told_that_its_cohort_is_empty():
    schema, men = Schema.from_toml(COHORT, ""), ward(1).filter(sex="male")
    assert open_dataset("site", men, schema, private=True).rows == 0
    with pytest.raises(InputError, match="0 rows in the cohort"):
        open_dataset("site", men, schema)


def test_no_outcome_is_a_feature_and_a_check_reads_every_outcome(read):
    with pytest.raises(InputError, match='"stroke" is an outcome or its time'):
        read(ward(1), PLAIN, 'columns.sbp.name = "stroke"')
    checkup = check("site", ward(1).with_columns(stroke=7), Schema.from_toml(PLAIN, ""), SiteMapping())
    assert not checkup.problems
    assert any(text.startswith('A study of "stroke" would be refused') for text in checkup.warnings)


def test_a_private_study_goes_through_whatever_the_size_of_a_site_s_cohort():
    sites = {
        "none": ward(1).filter(sex="male"),
        "one": ward(3).filter((pl.col("sex") == "male") | (pl.int_range(400) == 0)),
        "b": ward(2),
    }
    result = kinscore.simulate(sites, schema=Schema.from_toml(COHORT, ""))
    assert len(result.pairs) == 3
