import numpy as np
import polars as pl
import pytest

from kinscore.data.check import check
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema

AGE = np.random.default_rng(0).normal(55, 12, 300).clip(18, 89).round()
EVERY_TENTH = np.arange(300) % 10 == 0


def fixes(schema, mapping="", **columns):
    found = check(
        "site", pl.DataFrame(columns), Schema.from_toml(schema, ""), SiteMapping.from_toml(mapping, "")
    )
    assert not found.problems
    return found.fixes


@pytest.mark.parametrize(
    ("values", "high", "cause"),
    [
        (AGE / 100, 110, "fills only 0.5% of its range"),
        (AGE, 5000, "fills only 1.1% of its range"),
        (AGE > 55, 100, "fills only 1.0% of its range"),
        (AGE * 12, 110, "100% of it is clipped"),
        (np.where(EVERY_TENTH, 999, AGE), 110, "999 stands apart"),
        (np.where(EVERY_TENTH, 300, AGE), 310, "300 stands apart"),
        (np.full(300, -999), 110, "-999 stands apart"),
    ],
)
def test_a_column_that_would_not_count_is_on_the_fix_list(values, high, cause, read):
    schema = f"columns.age = {{ low = 0, high = {high} }}"
    (fix,) = fixes(schema, age=values)
    assert fix.startswith('site, column "age"') and cause in fix
    assert read(pl.DataFrame({"age": values}), schema).dataset.warnings[0] == fix


def test_a_mended_column_and_one_that_is_mostly_zero_are_not():
    schema = "columns.age = { low = 0, high = 110 }\ncolumns.debt = { low = 0, high = 50000 }"
    months, debt = np.where(EVERY_TENTH, 9999, AGE * 12), np.where(np.arange(300) < 5, AGE * 9, 0)
    assert "9999 stands apart" in fixes(schema, "columns.age.scale = 0.08333", age=months, debt=debt)[0]
    assert fixes(schema, "columns.age = { scale = 0.08333, missing = [9999] }", age=months, debt=debt) == []


def test_the_worst_comes_first():
    schema = "[columns]\na = { low = 0, high = 70 }\nb = { low = 0, high = 9000 }\nc.categories = ['f', 'm']"
    found = fixes(schema, a=AGE, b=AGE, c=["f", "w"] * 150)
    assert [fix.split('"')[1] for fix in found] == ["b", "c", "a"]
