import asyncio
from dataclasses import replace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from kinscore.errors import InputError, KinscoreError
from kinscore_coordinator.storage import database, tables
from kinscore_coordinator.storage.records import Pair, Participant, Study
from kinscore_coordinator.storage.store import Store, StoreError
from kinscore_wire.program.audit import AuditLog
from kinscore_wire.v1.site_pb2 import Mark, SignedMark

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


def test_a_second_coordinator_is_kept_out_until_the_first_has_gone(store, url, tmp_path):
    (tmp_path / "second").mkdir()
    with pytest.raises(KinscoreError, match="Another coordinator is using"):
        Store(tmp_path / "second", url)
    asyncio.run(store.save(new=[STUDY]))
    store.close()
    Store(tmp_path / "second", url).close()


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_lost_connection_is_locked_again_unless_another_coordinator_came_between(store, url, tmp_path):
    def cut():
        with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
            connection.exec_driver_sql(
                "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )

    cut()
    asyncio.run(store.save(new=[STUDY]))
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        assert connection.exec_driver_sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'").all()
    cut()
    Store(tmp_path, url).close()
    for _ in range(2):
        with pytest.raises(StoreError, match="Restart this one"):
            asyncio.run(store.save(replace(STUDY, state="failed")))


@pytest.mark.parametrize("loss", ["emptied", "deleted"])
def test_a_lost_database_starts_as_new_only_when_told_to(tmp_path, loss):
    Store(tmp_path).close()
    file = tmp_path / "coordinator.sqlite"
    if loss == "emptied":
        file.write_bytes(b"")
    else:
        AuditLog(tmp_path).record("study submitted", study="s")
        file.unlink()
    for _ in range(2):
        with pytest.raises(InputError, match="--new-database"):
            Store(tmp_path)
    Store(tmp_path, anew=True).close()
    Store(tmp_path).close()


def test_an_audit_log_that_lacks_a_stored_study_is_noticed(store, url, tmp_path):
    asyncio.run(store.save(new=[STUDY]))
    assert "lacks the study s" in database.gaps_in_log(tmp_path, url)[0]
    AuditLog(tmp_path).record("study submitted", study="s")
    assert database.gaps_in_log(tmp_path, url) == []


def test_a_mark_is_never_lowered(store):
    for counter in (3, 7, 5):
        asyncio.run(store.raise_mark("key", SignedMark(mark=Mark(counter=counter))))
    assert [asyncio.run(store.mark(key)).mark.counter for key in ("key", "other key")] == [7, 0]
