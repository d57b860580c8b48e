"""The example's queries, on invented OMOP tables that are written from known rows."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sql

from kinscore.data.dataset import open_dataset
from kinscore.data.match.proposal import propose_mapping
from kinscore.data.schema import Schema
from kinscore.data.source import SqlSource
from tests import postgres

EXAMPLE = Path(__file__).parents[2] / "examples" / "omop"
TABLES = {
    "person": "gender_concept_id race_concept_id year_of_birth",
    "observation_period": "observation_period_start_date observation_period_end_date",
    "visit_occurrence": "visit_occurrence_id visit_concept_id visit_start_date visit_end_date",
    "death": "death_date",
    "condition_occurrence": "condition_concept_id condition_start_date",
    "measurement": "measurement_concept_id measurement_date value_as_number unit_concept_id",
    "concept_ancestor": "ancestor_concept_id descendant_concept_id",
}


def invented(people=200):
    """The tables, and the rows that they hold."""
    random, rows = np.random.default_rng(0), []
    tables = {name: [] for name in TABLES} | {
        "concept_ancestor": [(201826, 201826), (201826, 7), (316139, 8)]
    }
    for person in range(people):
        admitted = date(2020, 1, 1) + timedelta(int(random.integers(700)))

        def add(table, *cells, person=person, admitted=admitted):
            dated = (admitted + cell if isinstance(cell, timedelta) else cell for cell in cells)
            tables[table].append((person, *dated))

        age, seen, death, back = random.integers([40, 200, 10, 10], [95, 900, 2000, 900]).tolist()
        gender, race = random.choice([8507, 8532]).item(), random.choice([8527, 8516, 8557, 0]).item()
        diabetes, failure, measured, in_micromoles = (random.random(4) < [0.3, 0.2, 0.8, 0.5]).tolist()
        pressure, creatinine = round(random.normal(135, 25)), round(random.lognormal(0, 0.5), 2)
        add("person", gender, race, admitted.year - age)
        add("observation_period", timedelta(-400), timedelta(seen))
        add("visit_occurrence", 3 * person, 9202, timedelta(-30), timedelta(-30))
        add("visit_occurrence", 3 * person + 1, 9201, timedelta(0), timedelta(4))
        add("death", timedelta(death))
        if back < death:
            add("visit_occurrence", 3 * person + 2, 262, timedelta(back), timedelta(back + 2))
        add("condition_occurrence", 7, timedelta(-9 if diabetes else 9))
        add("condition_occurrence", 8 if failure else 9, timedelta(-9))
        add("measurement", 3004249, timedelta(0), pressure, 8876)
        add("measurement", 3004249, timedelta(1), 999, 8876)
        if measured:
            add(
                "measurement",
                3016723,
                timedelta(0),
                *((creatinine * 88.4, 8749) if in_micromoles else (creatinine, 8840)),
            )
        row = {"person_id": person, "age": age, "gender_concept_id": gender, "race_concept_id": race}
        row |= {"diabetes": diabetes, "heart_failure": failure, "systolic_bp": pressure}
        row |= {"creatinine": creatinine if measured else None}
        row |= {"died": death <= seen, "days_to_death": min(death, seen)}
        rows.append(
            row | {"readmitted": back < death and back <= seen, "days_to_readmission": min(back, death, seen)}
        )
    return tables, pl.DataFrame(rows)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/omop.db"
    else:
        with postgres.running() as url:
            yield url


def test_the_query_gives_each_outcome_s_rows_and_needs_no_mapping(url):
    tables, expected = invented()
    engine, metadata = sql.create_engine(url, poolclass=sql.NullPool), sql.MetaData()
    with engine.begin() as database:
        for name, columns in TABLES.items():
            names = ["person_id"] * (name != "concept_ancestor") + columns.split()
            kinds = (
                sql.Date if n.endswith("date") else sql.Numeric if n.endswith("number") else sql.Integer
                for n in names
            )
            table = sql.Table(name, metadata, *map(sql.Column, names, kinds))
            table.create(database)
            database.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in tables[name]])
    source = SqlSource(url, (EXAMPLE / f"{engine.name}.sql").read_text())
    schema = Schema.load(EXAMPLE / "schema.toml")
    assert propose_mapping("site", source, schema).questions == []
    for label in ("died", "readmitted"):
        found, meant = (
            next(open_dataset("site", each, schema.narrowed(label)).batches()) for each in (source, expected)
        )
        assert len(found.y) == (expected["age"] >= 65).sum() and found.y.any()
        for part in ("x", "y", "time", "event"):
            np.testing.assert_allclose(getattr(found, part), getattr(meant, part))
