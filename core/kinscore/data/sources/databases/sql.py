"""A query at a SQLAlchemy URL, streamed within a time limit."""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy.exc import SQLAlchemyError

from kinscore.data.mapping import SiteMapping
from kinscore.data.source import QUERY_SECONDS, SqlSource
from kinscore.data.sources.databases.sqlite import FileConnection, columns_by_table
from kinscore.data.sources.table import Table, batch_rows, first_line, stated_or_only
from kinscore.data.sources.typed.columns import typed_table
from kinscore.errors import InputError

Piece = list[Sequence[Any]]
_READ_ONLY = {"sqlite": "PRAGMA query_only = ON", "postgresql": "SET TRANSACTION READ ONLY"}
_UNENCODED = "unencoded"
_GLANCE = 0.1
"""Seconds between two looks at the clock and at the request to stop."""


def read_sql(origin: str, source: SqlSource, mapping: SiteMapping) -> Table:
    query = _Query(origin, source, mapping.encoding)
    stream = _in_time(origin, source, query.pieces(), query.cancel)
    first = next(stream, [])
    return typed_table(origin, query.names, chain([first], stream), mapping)


def read_sqlite(
    path: Path, mapping: SiteMapping, timeout: float = QUERY_SECONDS, stop: threading.Event | None = None
) -> Table:
    name = stated_or_only(str(path), "table", list(columns_by_table(path)), mapping.table)
    url = sqlalchemy.URL.create("sqlite", database=str(path.absolute())).render_as_string()
    escaped = name.replace('"', '""')
    # Without an index, rows come in the order in which they are stored.
    return read_sql(
        str(path), SqlSource(url, f'SELECT * FROM "{escaped}" NOT INDEXED', timeout, stop), mapping
    )


class _Query:
    def __init__(self, origin: str, source: SqlSource, encoding: str | None) -> None:
        self._origin, self._source, self._encoding = origin, source, encoding
        self._driver: Any = None
        self.names: list[str] = []

    def pieces(self) -> Generator[Piece, None, None]:
        try:
            # Nothing is ever committed, and where the database has a read-only mode, it is set.
            with _engine(self._origin, self._source.url, self._encoding).connect() as connection:
                self._driver = connection.connection.driver_connection
                if statement := _READ_ONLY.get(connection.dialect.name):
                    connection.exec_driver_sql(statement)
                streaming = connection.execution_options(stream_results=True, no_parameters=True)
                query, as_bytes = self._source.query, connection.info.get(_UNENCODED)
                encoding = self._encoding or "utf-8"
                if as_bytes:
                    query = query.encode(encoding).decode("latin-1")
                with streaming.exec_driver_sql(query) as result:
                    for name in result.keys():  # noqa: SIM118 (a result iterates over its rows)
                        self.names.append(
                            name.encode("latin-1").decode(encoding, "replace") if as_bytes else name
                        )
                    for rows in result.partitions(batch_rows(4 * len(self.names))):
                        yield list(zip(*rows, strict=True))
                if isinstance(self._driver, FileConnection):
                    self._driver.check_unchanged()
        except (SQLAlchemyError, UnicodeError) as error:
            cause = first_line(getattr(error, "orig", None) or error)
            raise InputError(f"{self._origin} failed: {cause}. Check the URL and the query.") from None

    def cancel(self) -> None:
        """Ask the database to stop. Drivers have their own names for that, and their own errors."""
        with suppress(Exception):
            if hasattr(self._driver, "cancel_safe"):
                self._driver.cancel_safe(timeout=1)
            else:
                (getattr(self._driver, "interrupt", None) or self._driver.cancel)()


def _in_time(
    origin: str, source: SqlSource, pieces: Generator[Piece, None, None], cancel: Callable[[], None]
) -> Iterator[Piece]:
    """Each piece is fetched by a thread that can be left behind, as a driver may wait for ever."""

    def fetch(future: Future[Piece | None]) -> None:
        try:
            future.set_result(next(pieces, None))
        except BaseException as error:
            future.set_exception(error)

    def insist(future: Future[Piece | None]) -> None:
        """A request to cancel is lost on a statement that has not begun."""
        while not wait([future], 5 * _GLANCE).done:
            cancel()
        pieces.close()

    left, is_stopped = source.timeout, (source.stop or threading.Event()).is_set
    while True:
        future, deadline = Future[Piece | None](), time.monotonic() + left
        threading.Thread(target=fetch, args=[future], daemon=True).start()
        try:
            while not (is_stopped() or future.done()) and time.monotonic() < deadline:
                wait([future], min(_GLANCE, left))
            if is_stopped():
                raise InputError(f"{origin} was stopped.")
            if (left := deadline - time.monotonic()) <= 0:
                raise InputError(
                    f"{origin} took longer than its limit of {source.timeout:g} seconds. Make it faster, or "
                    'raise the limit: "query_seconds" in the data set\'s section of site.toml.'
                )
        except BaseException:
            cancel()
            threading.Thread(target=insist, args=[future], daemon=True).start()
            raise
        if (piece := future.result()) is None:
            return
        yield piece


def _engine(origin: str, address: str, encoding: str | None) -> sqlalchemy.Engine:
    url = parse_url(origin, address)
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if (file := database_file(url)) and not file.is_file():
        raise InputError(f"{origin}: there is no database file {url.database}.")
    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except ImportError as error:
        raise InputError(
            f"{origin} needs the database driver {error.name}. "
            "Install it; for PostgreSQL, the postgres extra has it."
        ) from None
    if file:
        sqlalchemy.event.listen(engine, "do_connect", lambda *_: FileConnection(file))
    elif url.drivername == "postgresql+psycopg":
        from kinscore.data.sources.databases.postgres import prepare

        def connected(driver: Any, record: Any) -> None:
            record.info[_UNENCODED] = prepare(driver, encoding)

        sqlalchemy.event.listen(engine, "connect", connected, insert=True)
    return engine


def parse_url(origin: str, address: str) -> sqlalchemy.URL:
    try:
        return sqlalchemy.make_url(address)
    except (SQLAlchemyError, ValueError):
        # The parser's own message could quote a password.
        raise InputError(
            f"{origin}: the URL is not of the form dialect://user:password@host/database."
        ) from None


def database_file(url: sqlalchemy.URL) -> Path | None:
    is_file = url.get_backend_name() == "sqlite" and "uri" not in url.query
    return Path(url.database or "") if is_file else None
