"""Opening a SQLite file for reading, also where nothing beside it can be written."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path, PurePath
from urllib.parse import quote

from kinscore.data.source import stamp
from kinscore.data.sources.formats import first_bytes
from kinscore.data.sources.table import changed, first_line
from kinscore.errors import InputError

_WAL_MODE = slice(18, 19), b"\x02"


class FileConnection(sqlite3.Connection):
    """A file in WAL mode is locked through a -shm file. Where none can be made, it is read without locks."""

    def __init__(self, path: Path) -> None:
        path = path.resolve()
        log, shared = (path.with_name(f"{path.name}-{ending}") for ending in ("wal", "shm"))
        place, value = _WAL_MODE
        can_lock = os.access(path.parent, os.W_OK) or (shared.exists() and log.exists())
        is_locked = can_lock or first_bytes(path)[place] != value
        self._stamps = {} if is_locked else {file: stamp(file) for file in (path, log)}
        # "immutable" would overlook the rows that are still in the log.
        options = "" if is_locked else "&vfs=unix-none" if log.exists() else "&immutable=1"
        super().__init__(f"{file_uri(path)}?mode=ro{options}", uri=True, check_same_thread=False)
        self.text_factory = _text_or_bytes
        if not is_locked:
            self.execute("PRAGMA locking_mode = EXCLUSIVE")  # The log's index is then kept in memory.

    def check_unchanged(self) -> None:
        for file, before in self._stamps.items():
            if stamp(file) != before:
                raise changed(file)


def file_uri(path: PurePath) -> str:
    """SQLite takes no host in a URI, so the server of a Windows share stays in the path."""
    text = path.as_posix()
    return "file://" + quote(os.fsencode(text if text.startswith("/") else f"/{text}"), safe="/:")


def _text_or_bytes(cell: bytes) -> str | bytes:
    """SQLite stores whatever it is given as text. What is not UTF-8 is decoded later, as a blob is."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell


def columns_by_table(path: Path) -> dict[str, list[str]]:
    listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    tables = {}
    try:
        with closing(FileConnection(path)) as database:
            for (name,) in database.execute(listing).fetchall():
                with suppress(sqlite3.OperationalError):  # A view can outlive its table.
                    columns = database.execute("SELECT name FROM pragma_table_info(?)", [name])
                    tables[str(name)] = [str(column) for (column,) in columns]
    except (sqlite3.Error, UnicodeError) as error:
        raise InputError(f"{path} cannot be read ({first_line(error)}). Copy or export it again.") from None
    return tables
