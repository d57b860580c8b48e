import asyncio
import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest

from kinscore.data.dataset import open_dataset
from kinscore.data.draft.drafting import draft, profile
from kinscore.errors import InputError
from kinscore_site.config import Offer
from kinscore_site.policy.catalogue import Catalogue
from kinscore_site.site import Site
from kinscore_site.study.tasks import Tasks
from tests.federation import write_site

OFFER = Offer(schema="schema.toml", path="data.csv", mapping="mapping.toml")
DATES = """format = 1
[label]
name = "sick"
classes = ["no", "yes"]
[columns.seen]
kind = "date"
low = 2020-01-01
high = 2021-01-01
"""
VISITS = """format = 1
identifier = "id"
dated_by = "visit"
[label]
name = "sick"
classes = ["no", "yes"]
[columns.x]
kind = "number"
low = 0
high = 9
"""


@pytest.fixture
def catalogue(tmp_path):
    schema, _ = draft([profile("a", write_site(tmp_path / "data.csv", 0), label="sick")])
    (tmp_path / "schema.toml").write_text(schema.to_toml())
    (tmp_path / "mapping.toml").write_text("format = 1")
    return Catalogue(tmp_path, "a")


def test_a_snapshot_follows_the_content_and_the_mapping_but_not_the_files_name(catalogue, tmp_path):
    first = catalogue.open(OFFER).snapshot
    (tmp_path / "data.csv").rename(tmp_path / "renamed.csv")
    renamed = OFFER.model_copy(update={"path": tmp_path / "renamed.csv"})
    assert catalogue.open(renamed).snapshot == first
    (tmp_path / "mapping.toml").write_text("format = 1\n[columns.age]\nscale = 1.1")
    assert catalogue.open(renamed).snapshot != first


def test_a_study_keeps_its_snapshot_while_another_reads_newer_data(catalogue, tmp_path):
    first = catalogue.open(OFFER).snapshot
    write_site(tmp_path / "data.csv", 1, rows=90)
    assert catalogue.open(OFFER, refresh=True).dataset.rows == 90
    assert catalogue.open(OFFER, snapshot=first).dataset.rows == 150


@pytest.mark.parametrize(
    ("schema", "table", "setting"),
    [
        (None, "age;pulse;ward;sick\n50,5;70;north;yes\n51,503;80;east;no\n", 'decimal = ","'),
        (None, "age;pulse;ward;sick\n50,5;70;north;yes\n1 051,503;80;east;no\n", 'decimal = ","'),
        (VISITS, "id;visit;x;sick\n1;1,100;1;yes\n1;2;2;no\n2;1,5;3;no\n", 'decimal = ","'),
        (DATES, "seen,sick\n13/01/2020,yes\n01/02/2020,no\n", "day_first = true"),
    ],
)
def test_one_row_may_not_decide_how_the_others_are_read(catalogue, tmp_path, schema, table, setting):
    if schema:
        (tmp_path / "schema.toml").write_text(schema)
    (tmp_path / "data.csv").write_text(table)
    form = 'format = 1\nseparator = ";"\n' if ";" in table else "format = 1\n"
    (tmp_path / "mapping.toml").write_text(form)
    with pytest.raises(InputError, match=f"does not state: {setting.split()[0]}"):
        catalogue.open(OFFER)
    (tmp_path / "mapping.toml").write_text(form + setting)
    assert catalogue.open(OFFER).dataset.rows == 2


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) AS age FROM n"


@pytest.fixture
def endless(tmp_path):
    """A SQLite file whose only view never gives a row, and a schema for it."""
    with closing(sqlite3.connect(tmp_path / "endless.db")) as database:
        database.execute(f"CREATE VIEW cohort AS {ENDLESS}")
    (tmp_path / "age.toml").write_text("columns.age = { low = 0, high = 110 }")
    return tmp_path / "endless.db", tmp_path / "age.toml"


def test_a_sqlite_file_keeps_to_the_time_limit_and_ends_with_the_agent(endless, tmp_path):
    (path, schema), catalogue = endless, Catalogue(tmp_path, "a")
    with pytest.raises(InputError, match=r"limit of 0\.1 seconds"):
        catalogue.open(Offer(schema=schema, path=path, query_seconds=0.1))
    catalogue.closing.set()
    with pytest.raises(InputError, match="was stopped"):
        catalogue.open(Offer(schema=schema, path=path))


def test_other_tasks_go_on_while_a_query_runs_and_those_that_need_it_share_it(endless, fed):
    (path, schema), tasks = endless, Tasks(Site(fed.folders["a"]))

    def start(query):
        offer = Offer(schema=schema, url=f"sqlite:///{path}", query=query)
        return asyncio.create_task(tasks.read(lambda: tasks.catalogue.open(offer, refresh=True)))

    async def serve():
        cancelled, waiting = start(ENDLESS), start(ENDLESS)
        assert (await start("SELECT 40 AS age UNION SELECT 60")).dataset.rows == 2
        cancelled.cancel()
        assert (await start("SELECT 40 AS age UNION SELECT 50")).dataset.rows == 2
        assert reading.call_count == 3 and not waiting.done()
        tasks.catalogue.closing.set()
        with pytest.raises(InputError, match="was stopped"):
            await waiting

    with closing(tasks), patch("kinscore_site.policy.catalogue.open_dataset", wraps=open_dataset) as reading:
        asyncio.run(serve())


def test_an_export_that_has_gained_repeating_people_is_not_opened_for_a_study(fed):
    catalogue, offer = Catalogue(fed.folder, "a"), Offer(schema=fed.schema_path, path=fed.files["a"])
    assert catalogue.open(offer).dataset.rows == 150
    header, *rows = fed.files["a"].read_text().splitlines()
    numbered = (f"P{min(at, 130):04},{row}" for at, row in enumerate(rows))
    fed.files["a"].write_text("\n".join([f"patient_id,{header}", *numbered, ""]))
    with pytest.raises(InputError, match="how a person's rows count"):
        catalogue.open(offer)
