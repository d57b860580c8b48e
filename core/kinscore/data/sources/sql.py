"""A query at a SQLAlchemy URL, streamed."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import polars as pl
import sqlalchemy
from sqlalchemy.exc import SQLAlchemyError

from kinscore.data.mapping import SiteMapping
from kinscore.data.source import SqlSource
from kinscore.data.sources.table import Table, batch_rows
from kinscore.data.sources.typed import as_series, typed_table
from kinscore.errors import InputError

_READ_ONLY = {"sqlite": "PRAGMA query_only = ON", "postgresql": "SET TRANSACTION READ ONLY"}


def read_sql(name: str, source: SqlSource, mapping: SiteMapping) -> Table:
    origin = f"{name}'s query"
    names: list[str] = []

    def pieces() -> Iterator[list[pl.Series]]:
        try:
            # Nothing is ever committed, and where the database has a read-only mode, it is set.
            with _engine(origin, source.url).connect() as connection:
                if statement := _READ_ONLY.get(connection.dialect.name):
                    connection.exec_driver_sql(statement)
                streaming = connection.execution_options(stream_results=True, no_parameters=True)
                result = streaming.exec_driver_sql(source.query)
                names.extend(result.keys())
                for rows in result.partitions(batch_rows(4 * len(names))):
                    yield [as_series(column) for column in zip(*rows, strict=True)]
        except SQLAlchemyError as error:
            cause = str(getattr(error, "orig", None) or error).strip().splitlines()[0]
            raise InputError(f"{origin} failed: {cause}. Check the URL and the query.") from None

    stream = pieces()
    first = next(stream, [])
    return typed_table(origin, names, chain([first], stream), 0, mapping)


def _engine(origin: str, address: str) -> sqlalchemy.Engine:
    try:
        url = sqlalchemy.make_url(address)
    except (SQLAlchemyError, ValueError):
        # The parser's own message could quote a password.
        raise InputError(
            f"{origin}: the URL is not of the form dialect://user:password@host/database."
        ) from None
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    is_file = url.get_backend_name() == "sqlite" and "uri" not in url.query
    if is_file and not Path(url.database or "").is_file():
        raise InputError(f"{origin}: there is no database file {url.database}.")
    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except ImportError as error:
        raise InputError(
            f"{origin} needs the database driver {error.name}. "
            "Install it; for PostgreSQL, the postgres extra has it."
        ) from None
