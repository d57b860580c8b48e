import asyncio
from dataclasses import replace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from kinscore.errors import InputError
from kinscore_coordinator import tables
from kinscore_coordinator.records import Pair, Participant, Study
from kinscore_coordinator.store import Store, StoreError

STUDY = Study("s", "op", "request", "digest", "2026-01-01", b"\0terms", "schema", 1.5)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.sqlite"
    server = request.getfixturevalue("postgres_url")
    with sa.create_engine(
        server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    ).connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {tmp_path.name}")
    return server.removesuffix("postgres") + tmp_path.name


@pytest.fixture
def store(url, tmp_path):
    store = Store(tmp_path, url)
    yield store
    store.close()


def test_the_migrations_build_the_tables_that_the_code_uses(store, url):
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_records_come_back_as_they_were_saved(store):
    member, pair = Participant("s", "Zürich", 0, summary=b"\0\1"), Pair("s", "a", "b")
    asyncio.run(store.save(new=[pair, member, STUDY]))
    asyncio.run(store.save(replace(pair, state="done", result="{}")))
    found = [asyncio.run(store.find(kind)) for kind in (Study, Participant, Pair)]
    assert found == [[STUDY], [member], [Pair("s", "a", "b", "done", "", "{}")]]


def test_a_save_is_all_or_nothing(store):
    with pytest.raises(StoreError):
        asyncio.run(store.save(new=[STUDY, Pair("s", "a", "b"), Pair("s", "a", "b")]))
    assert asyncio.run(store.find(Study)) == []


def test_a_database_of_a_later_release_is_left_alone(store, url, tmp_path):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer kinscore"):
        Store(tmp_path, url)
