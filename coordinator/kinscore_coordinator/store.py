"""Studies on disk: SQLite by default, PostgreSQL by URL."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.exc import SQLAlchemyError

from kinscore.errors import InputError, KinscoreError
from kinscore_coordinator import tables
from kinscore_coordinator.records import Pair, Participant, Study

DATABASE = "coordinator.sqlite"
_Record = Study | Participant | Pair
_TABLES = {Study: tables.studies, Participant: tables.members, Pair: tables.pairs}
_Value = TypeVar("_Value")
_Kind = TypeVar("_Kind", Study, Participant, Pair)


class StoreError(KinscoreError):
    """The database cannot be used just now."""


def _engine(url: str) -> sa.Engine:
    address = sa.make_url(url)
    if address.get_backend_name() != "sqlite":
        if address.drivername in ("postgres", "postgresql"):
            address = address.set(drivername="postgresql+psycopg")
        deadlines = {"connect_timeout": 15, "tcp_user_timeout": 60_000, "keepalives_idle": 20}
        return sa.create_engine(address, pool_pre_ping=True, hide_parameters=True, connect_args=deadlines)
    engine = sa.create_engine(address, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        # The driver would leave DDL outside the transaction, and a crash could leave half a migration.
        connection.isolation_level = None
        # What a site withdraws is overwritten, not just unlinked.
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA foreign_keys = ON")

    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine


def _cause(error: SQLAlchemyError) -> str:
    return str(getattr(error, "orig", None) or error).partition("\n")[0]


def _values(record: _Record) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


class Store:
    """Each call is one transaction. They run on one thread, in the order in which they were asked for."""

    def __init__(self, folder: Path, url: str | None = None) -> None:
        if url is None:
            (folder / DATABASE).touch(mode=0o600)
            url = sa.URL.create("sqlite", database=str(folder / DATABASE)).render_as_string()
        try:
            self._engine = _engine(url)
        except ImportError:
            raise InputError(
                "PostgreSQL needs a driver. Install kinscore with its `postgres` extra."
            ) from None
        except SQLAlchemyError:
            raise InputError("The database is not a SQLAlchemy URL for SQLite or PostgreSQL.") from None
        self._migrate()
        self._thread = ThreadPoolExecutor(1, "store")

    def close(self) -> None:
        self._thread.shutdown()
        self._engine.dispose()

    async def find(self, kind: type[_Kind], **equal: object) -> list[_Kind]:
        table = _TABLES[kind]
        query = sa.select(table).filter_by(**equal)
        for order in {"submitted", "position"} & set(table.c.keys()):
            query = query.order_by(table.c[order])
        return await self._run(lambda db: [kind(**row) for row in db.execute(query).mappings()])

    async def pair_counts(self, study: str) -> Counter[str]:
        state = tables.pairs.c.state
        query = sa.select(state, sa.func.count()).filter_by(study=study).group_by(state)
        return await self._run(lambda db: Counter({name: count for name, count in db.execute(query)}))  # noqa: C416

    async def save(self, *changed: _Record, new: Sequence[_Record] = ()) -> None:
        """Write these records as they stand now, all or none."""
        inserts = {
            table: [_values(record) for record in new if type(record) is kind]
            for kind, table in _TABLES.items()
        }
        updates = [(_TABLES[type(record)], _values(record)) for record in changed]

        def write(db: sa.Connection) -> None:
            for table, rows in inserts.items():
                if rows:
                    db.execute(table.insert(), rows)
            for table, row in updates:
                key = {column.name: row.pop(column.name) for column in table.primary_key}
                db.execute(table.update().filter_by(**key), row)

        await self._run(write)

    async def _run(self, work: Callable[[sa.Connection], _Value]) -> _Value:
        def transact() -> _Value:
            try:
                with self._engine.begin() as db:
                    return work(db)
            except SQLAlchemyError as error:
                raise StoreError(f"The coordinator cannot use its database: {_cause(error)}.") from None

        return await asyncio.get_running_loop().run_in_executor(self._thread, transact)

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "kinscore_coordinator:migrations")
        try:
            with self._engine.begin() as connection:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError as error:
            raise InputError(f"The database was written by a newer kinscore: {error}.") from None
        except SQLAlchemyError as error:
            raise StoreError(f"The coordinator cannot open its database: {_cause(error)}.") from None
