"""The ledger's SQLite file: its tables, its transactions, and what its errors mean.

Its SQL keeps to SQLite 3.34, which RHEL 9 has.
"""

import errno
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from kinscore.errors import InputError
from kinscore_wire.program.service import check_disk

LEDGER = "ledger.sqlite"
_FIRST_TABLES = """
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE studies (
    id TEXT PRIMARY KEY, terms BLOB NOT NULL, state TEXT NOT NULL, asked TEXT NOT NULL,
    snapshot TEXT, rho REAL NOT NULL DEFAULT 0, audited INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE snapshots (fingerprint TEXT PRIMARY KEY, dated TEXT NOT NULL, sample_key BLOB NOT NULL);
CREATE TABLE releases (
    study TEXT, step TEXT, frame TEXT NOT NULL, content BLOB NOT NULL, PRIMARY KEY (study, step)
);
CREATE TABLE exposed (snapshot TEXT, position INTEGER, PRIMARY KEY (snapshot, position)) WITHOUT ROWID;
CREATE TABLE opened (
    study TEXT, peer TEXT, effort INTEGER, runs INTEGER NOT NULL, counted INTEGER NOT NULL,
    PRIMARY KEY (study, peer, effort)
);
CREATE TABLE grants (
    granted TEXT NOT NULL, rho REAL NOT NULL, rows INTEGER NOT NULL, results INTEGER NOT NULL
);
CREATE TABLE received (
    study TEXT, kind TEXT, name TEXT, content BLOB NOT NULL, PRIMARY KEY (study, kind, name)
);
PRAGMA user_version = 1;
COMMIT;
"""
_MIGRATIONS = {
    # Some ledgers of format 1 have the first four of these tables already.
    1: (
        "CREATE TABLE IF NOT EXISTS lost (counter INTEGER, rho REAL, rows INTEGER, results INTEGER)",
        "CREATE TABLE IF NOT EXISTS sealed (study TEXT PRIMARY KEY)",
        "CREATE TABLE IF NOT EXISTS approvals (content TEXT NOT NULL)",
        "CREATE TABLE IF NOT EXISTS closed (study TEXT PRIMARY KEY)",
        "UPDATE studies SET state = 'closed' WHERE id IN closed",
        "DROP TABLE closed",
        "CREATE TABLE place (confirmed TEXT NOT NULL)",
        "ALTER TABLE grants ADD COLUMN counts INTEGER NOT NULL DEFAULT 1",
        # No approval of that format covers a grant.
        "UPDATE grants SET counts = NOT EXISTS (SELECT * FROM approvals)",
    ),
}
"""What takes a ledger from each format to the next. A new ledger goes through all of them."""
_FORMAT = len(_MIGRATIONS) + 1
_WAY_BACK = (
    "Restore it from a backup, and run `kinscore site reconcile`. With no backup, move it and its -wal file "
    "away: that command then rebuilds what was spent from the audit log."
)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class LedgerFile:
    """Safe to use from several threads and processes. Trouble with the disk raises `OSError`."""

    def __init__(self, folder: Path) -> None:
        self.path, self._lock = folder / LEDGER, threading.RLock()
        if not self.path.exists():
            raise InputError(
                f"{self.path} is missing. Restore it from a backup if there is one. Either way, run "
                "`kinscore site reconcile`: a new ledger alone would forget what the site has spent."
            )
        with self._errors():
            self._db = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA synchronous = FULL")
            version = self._value("PRAGMA user_version")
            if not version:
                raise InputError(f"{self.path} is empty. {_WAY_BACK}")
            if version > _FORMAT:
                raise InputError(
                    f"{self.path} has format {version}, and this version of kinscore reads up to {_FORMAT}. "
                    "Upgrade kinscore."
                )
            if version < _FORMAT:
                self._migrate()

    @staticmethod
    def create(folder: Path) -> None:
        os.close(os.open(folder / LEDGER, os.O_CREAT | os.O_EXCL, 0o600))
        with closing(sqlite3.connect(folder / LEDGER)) as database:
            database.executescript(_FIRST_TABLES)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def check_file(self) -> None:
        """Reads all of it. A ledger put back beside a newer -wal file can be damaged anywhere."""
        if self._value("PRAGMA quick_check(1)") != "ok":
            raise InputError(f"{self.path} is damaged. {_WAY_BACK}")

    def copy_to(self, folder: Path) -> None:
        """As one file, with all that its -wal file holds. The copy knows that it is one."""
        (folder / LEDGER).touch(mode=0o600)
        with self._errors(folder), closing(sqlite3.connect(folder / LEDGER)) as copy:
            self._db.backup(copy)
            with copy:
                copy.execute("UPDATE place SET confirmed = ''")

    def _migrate(self) -> None:
        with self._transaction():
            # Another process may have done so since this one looked.
            for version in range(self._value("PRAGMA user_version"), _FORMAT):
                for statement in _MIGRATIONS[version]:
                    self._rows(statement)
            self._rows(f"PRAGMA user_version = {_FORMAT}")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._errors():
            return self._db.execute(query, values).fetchall()

    def _value(self, query: str, *values: object) -> Any:
        return self._rows(query, *values)[0][0]

    @contextmanager
    def _errors(self, written: Path | None = None) -> Iterator[None]:
        """SQLite says "disk I/O error" for a full disk too, and a restore would then forget spending."""
        try:
            with self._lock:
                yield
        except sqlite3.OperationalError as error:
            check_disk(written or self.path.parent)
            full = error.sqlite_errorcode == sqlite3.SQLITE_FULL
            raise OSError(errno.ENOSPC if full else errno.EIO, str(error), str(self.path)) from None
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE:
                raise
            raise InputError(f"{self.path} cannot be read: {error}. {_WAY_BACK}") from None
