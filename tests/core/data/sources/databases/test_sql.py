import os
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import PurePosixPath, PureWindowsPath

import psycopg
import pytest

from kinscore.data.mapping import SiteMapping
from kinscore.data.source import SqlSource
from kinscore.data.sources.databases import sql
from kinscore.data.sources.databases.sqlite import file_uri
from kinscore.errors import InputError

DOSE = "columns.dose = { low = 0, high = 1e4 }"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) AS dose FROM n"


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "site ?#%41.db")) as connection:
        connection.executescript('''CREATE TABLE "the ""cohort""" (dose, note); CREATE TABLE wards (name);''')
        connection.executescript(
            '''INSERT INTO "the ""cohort""" VALUES (1.005, CAST(x'ff' AS TEXT)), (2, '1,5')'''
        )
        yield connection, tmp_path / "site ?#%41.db"


def test_a_sqlite_file_is_read_from_the_table_that_has_the_columns(database, read):
    connection, path = database
    assert read(path, DOSE).x.tolist() == [[1.005], [2]]
    connection.executescript('''CREATE VIEW doubled AS SELECT 2 * dose AS dose FROM "the ""cohort"""''')
    with pytest.raises(InputError, match='Name one under "table"'):
        read(path, DOSE)
    assert read(path, DOSE, 'table = "Doubled"').x.tolist() == [[2.01], [4]]


@pytest.mark.parametrize("endings", [[""], ["", "-wal"]])
def test_a_file_in_wal_mode_is_read_where_nothing_can_be_written(
    endings, database, read, tmp_path, monkeypatch
):
    connection, path = database
    connection.executescript('''PRAGMA journal_mode = WAL; INSERT INTO "the ""cohort""" VALUES (3, '')''')
    (mount := tmp_path / "mount").mkdir()
    for ending in endings:
        shutil.copy(f"{path}{ending}", mount / f"site.db{ending}")
    mount.chmod(0o555)
    monkeypatch.setattr(os, "access", lambda *_: False)  # For root, which may write anywhere.
    for source in (
        mount / "site.db",
        SqlSource(f"sqlite:///{mount}/site.db", 'SELECT * FROM "the ""cohort"""'),
    ):
        assert read(source, DOSE).x[:, 0].tolist() == [1.005, 2, 3][: 1 + len(endings)]
    assert len(list(mount.iterdir())) == len(endings)
    table = sql.read_sqlite(mount / "site.db", SiteMapping(table='the "cohort"'))
    os.utime(mount / "site.db", (0, 0))
    with pytest.raises(InputError, match="changed while it was read"):
        list(table.batches)


def test_a_query_ends_at_its_time_limit_or_when_it_is_stopped(read, tmp_path):
    (tmp_path / "a.db").touch()
    url, stop, before = f"sqlite:///{tmp_path}/a.db", threading.Event(), set(threading.enumerate())
    with pytest.raises(InputError, match=r"longer than its limit of 0\.2 seconds"):
        read(SqlSource(url, ENDLESS, timeout=0.2), DOSE)
    stop.set()
    with pytest.raises(InputError, match="was stopped"):
        read(SqlSource(url, ENDLESS, stop=stop), DOSE)
    assert_threads_end(before)


def assert_threads_end(before):
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


def connect(url):
    return psycopg.connect(url.replace("+psycopg", ""), autocommit=True)


@pytest.mark.parametrize("seconds", [1e-6, 1], ids=["before it begins", "while it runs"])
def test_postgresql_stops_work_on_a_query_that_took_too_long(seconds, postgres_url, read):
    before = set(threading.enumerate())
    with pytest.raises(InputError, match="longer than its limit"):
        read(
            SqlSource(f"{postgres_url}?application_name=slow", "SELECT pg_sleep(900) AS dose", seconds), DOSE
        )
    assert_threads_end(before)
    with connect(postgres_url) as connection:
        while connection.execute("SELECT 1 FROM pg_stat_activity WHERE application_name = 'slow'").fetchone():
            time.sleep(0.05)


def test_postgresql_types_keep_their_meaning(postgres_url, read):
    query = """SELECT * FROM (VALUES
        (1.005::numeric, '1,5', interval '36 hours', 'infinity'::date, '\\xff'::bytea),
        (2.500, '2,25', interval '3 days', '0044-03-15 BC', NULL),
        (950, '3', interval '1 month', NULL, NULL)
    ) AS t (dose, fat, stay, until, scan)"""
    schema = DOSE + "\ncolumns.fat = { low = 0, high = 9 }\ncolumns.stay = { low = 0, high = 99 }"
    assert read(SqlSource(postgres_url, query), schema).x.tolist() == [
        [1.005, 1.5, 1.5],
        [2.5, 2.25, 3],
        [950, 3, 30],
    ]


def test_a_database_that_knows_no_encoding_is_read(postgres_url, read):
    url = postgres_url.removesuffix("postgres") + "unencoded"
    with connect(postgres_url) as connection:
        connection.execute("CREATE DATABASE unencoded ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    query = r"""SELECT * FROM (VALUES (E'S\xfcd'), (E'S\xc3\xbcd'), ('Nord'), ('Süd')) AS t ("größe")"""
    schema = 'columns."größe" = { categories = ["Nord", "Süd"] }'
    with pytest.raises(InputError, match="Only part of the text is UTF-8"):
        read(SqlSource(url, query), schema)
    with pytest.raises(InputError, match="row 1 is not text in utf-8"):
        read(SqlSource(url, query), schema, strictly=True)
    assert read(SqlSource(url, query + " OFFSET 1"), schema).x[:, 1].tolist() == [1, 0, 1]
    query = r"SELECT * FROM (VALUES (E'S\xfcd'), ('Nord')) AS t (ward)"
    assert read(SqlSource(url, query), schema.replace("größe", "ward")).x[:, 1].tolist() == [1, 0]


def test_a_path_on_a_windows_share_names_no_host_in_its_uri(database):
    assert file_uri(PureWindowsPath(r"\\nas\data\site #1.db")) == "file:////nas/data/site%20%231.db"
    assert file_uri(PureWindowsPath(r"C:\data\site.db")) == "file:///C:/data/site.db"
    # Elsewhere, too, a path may start with two slashes.
    with closing(
        sqlite3.connect(file_uri(PurePosixPath(f"/{database[1]}")) + "?mode=ro", uri=True)
    ) as opened:
        assert opened.execute("SELECT count(*) FROM wards").fetchone() == (0,)
