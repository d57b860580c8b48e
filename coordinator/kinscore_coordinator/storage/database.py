"""Open the coordinator's database, for this coordinator alone: SQLite by default, PostgreSQL by URL.

A runner keeps its study in memory and writes it through. A second coordinator would overwrite that with its
own idea of the study, so the database is locked for as long as it is open.
"""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.exc import SQLAlchemyError

from kinscore.errors import InputError, KinscoreError
from kinscore_coordinator.storage import tables
from kinscore_wire.program.audit import AuditLog
from kinscore_wire.program.service import locked

DATABASE = "coordinator.sqlite"
_IN_USE = "Another coordinator is using this database. Stop it, or give this one a database of its own."
_LOCK = "SELECT pg_advisory_lock(hashtext('kinscore ' || current_schema()))"
_LOCK_NOT_AVAILABLE = "55P03"


class StoreError(KinscoreError):
    """The database cannot be used just now."""


def cause(error: SQLAlchemyError) -> str:
    return str(getattr(error, "orig", None) or error).partition("\n")[0]


def _address(folder: Path, url: str | None) -> sa.URL:
    try:
        address = sa.make_url(url) if url else sa.URL.create("sqlite", database=str(folder / DATABASE))
    except (SQLAlchemyError, ValueError):
        address = sa.URL.create("unknown")
    if address.drivername in ("postgres", "postgresql"):
        address = address.set(drivername="postgresql+psycopg")
    if address.get_backend_name() not in ("sqlite", "postgresql"):
        raise InputError("The database is not a SQLAlchemy URL for SQLite or PostgreSQL.")
    return address


@contextmanager
def opened(folder: Path, url: str | None, *, anew: bool = False) -> Iterator[sa.Engine]:
    """The database, locked and migrated. With `anew`, an empty one may take the place of one that is lost."""
    address, migrations = _address(folder, url), Config()
    migrations.set_main_option("script_location", "kinscore_coordinator:migrations")
    file = Path(address.database or "").resolve() if address.get_backend_name() == "sqlite" else None
    existed = file is not None and file.exists()
    with ExitStack() as stack:
        engine = _sqlite(address) if file else _postgresql(address)
        stack.callback(engine.dispose)
        try:
            revision = None if file and not existed else _revision(engine, migrations)
            if revision is None and not anew and (existed or _has_served(folder)):
                raise InputError(
                    f"The database {file or address.database} is {'empty' if existed or not file else 'gone'}"
                    ", and the studies and spending marks that it held would be forgotten. Restore it from "
                    "a backup, or start without them: `kinscore coordinator run --new-database`."
                )
            if file:
                stack.enter_context(locked(file.with_name(f"{file.name}.lock"), _IN_USE))
                file.touch(mode=0o600)
            token = secrets.token_hex(16)
            with engine.begin() as connection:
                if not file:
                    _lock_session(connection.connection)
                migrations.attributes["connection"] = connection
                command.upgrade(migrations, "head")
                connection.execute(tables.owner.delete())
                connection.execute(tables.owner.insert().values(token=token))
        except SQLAlchemyError as error:
            raise StoreError(f"The coordinator cannot open its database: {cause(error)}.") from None
        if not file:
            sa.event.listen(engine, "connect", lambda connection, _: _lock_again(connection, token))
        yield engine


def gaps_in_log(folder: Path, url: str | None) -> list[str]:
    """The studies that the audit log has lost. It only reads, so the coordinator can be running."""
    address = _address(folder, url)
    is_file = address.get_backend_name() == "sqlite"
    if is_file and not Path(address.database or "").is_file():
        return []
    engine, log = _sqlite(address) if is_file else _postgresql(address), AuditLog(folder)
    try:
        with engine.connect() as connection:
            made = sa.inspect(connection).has_table(tables.studies.name)
            stored = set(connection.scalars(sa.select(tables.studies.c.id))) if made else set()
    except SQLAlchemyError as error:
        return [f"{log.path} could not be compared with the database: {cause(error)}."]
    finally:
        engine.dispose()
    lacking = stored - {entry["study"] for entry in log.legible() if entry["event"] == "study submitted"}
    return [f"{log.path} lacks the study {study}, which the database holds." for study in sorted(lacking)]


def _sqlite(address: sa.URL) -> sa.Engine:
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


def _postgresql(address: sa.URL) -> sa.Engine:
    """One connection, so that the session which holds the lock is the one that writes."""
    deadlines = {"connect_timeout": 15, "tcp_user_timeout": 60_000, "keepalives_idle": 20}
    pool = {"pool_size": 1, "max_overflow": 0, "pool_pre_ping": True}
    try:
        return sa.create_engine(address, hide_parameters=True, connect_args=deadlines, **pool)
    except ImportError:
        raise InputError("PostgreSQL needs a driver. Install kinscore with its `postgres` extra.") from None
    except SQLAlchemyError:
        raise InputError("The database is not a SQLAlchemy URL for SQLite or PostgreSQL.") from None


def _revision(engine: sa.Engine, migrations: Config) -> str | None:
    with engine.connect() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
    known = {script.revision for script in ScriptDirectory.from_config(migrations).walk_revisions()}
    if revision and revision not in known:
        raise InputError(f"The database was written by a newer kinscore: it is at revision {revision}.")
    return revision


def _has_served(folder: Path) -> bool:
    """Whether the audit log has a study that the database should hold."""
    return any(entry["event"] == "study submitted" for entry in AuditLog(folder).legible())


def _lock_session(connection: Any) -> None:
    cursor = connection.cursor()
    # Without these, the server would keep the lock of a coordinator that lost power for two hours.
    cursor.execute("SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 3")
    cursor.execute("SET tcp_keepalives_count = 3; SET LOCAL lock_timeout = '2s'")
    try:
        cursor.execute(_LOCK)
    except Exception as error:
        if getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
            raise StoreError(_IN_USE) from None
        raise


def _lock_again(connection: Any, token: str) -> None:
    """The lock ended with the last connection. Another coordinator may have come, and even gone, since."""
    try:
        _lock_session(connection)
        if connection.execute("SELECT token FROM owner").fetchall() != [(token,)]:
            raise StoreError("Another coordinator has used this database meanwhile. Restart this one.")
        connection.commit()
    except BaseException:
        connection.close()
        raise
