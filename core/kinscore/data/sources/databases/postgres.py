"""Keeping one odd cell of a PostgreSQL database from failing the whole query."""

from typing import Any

import psycopg
from psycopg.adapt import Loader
from psycopg.pq import Format

_TEXTS = ("text", "varchar", "bpchar", "name", '"char"', 0)
"""Type 0 stands for all that have no loader of their own, such as enums."""
_FALLIBLE = ("date", "time", "timetz", "timestamp", "timestamptz", "interval", "json", "jsonb")


def prepare(connection: psycopg.Connection[Any], encoding: str | None) -> bool:
    """Returns whether the database is SQL_ASCII, which means that it keeps bytes of an unknown encoding.

    The connection is then set to Latin-1, in which every byte passes unchanged.
    """

    class Text(Loader):
        def load(self, data: Any) -> str | bytes:
            try:
                return bytes(data).decode(encoding or "utf-8")
            except UnicodeError:  # That matters only in a column that is used.
                return bytes(data)

    adapters = connection.adapters
    is_unencoded = connection.info.parameter_status("client_encoding") == "SQL_ASCII"
    if is_unencoded:
        connection.execute("SET client_encoding = LATIN1")
        connection.commit()
        for kind in _TEXTS:
            adapters.register_loader(kind, Text)
    for kind in _FALLIBLE:
        adapters.register_loader(kind, _or_text(adapters.get_loader(adapters.types[kind].oid, Format.TEXT)))
    return is_unencoded


def _or_text(usual: Any) -> type[Loader]:
    """A loader that gives the text of a value that Python has none for, such as the date `infinity`."""

    class Lenient(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            self._usual = usual(oid, context)

        def load(self, data: Any) -> Any:
            try:
                return self._usual.load(data)
            except (psycopg.DataError, ValueError, NotImplementedError):
                return bytes(data).decode(errors="replace")

    return Lenient
