"""Where a site's rows can come from."""

from __future__ import annotations

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

COMPRESSIONS = (".gz", ".bz2", ".xz")
QUERY_SECONDS = 1800.0


@dataclass(frozen=True)
class SqlSource:
    """A query at a SQLAlchemy URL. Both stand in the site's own config."""

    url: str = field(repr=False)  # It may hold a password.
    query: str
    timeout: float = QUERY_SECONDS
    """The most seconds to wait for the database, over the whole query."""
    stop: Event | None = field(default=None, repr=False, compare=False)
    """Another thread sets this to end the query."""


@dataclass(frozen=True)
class TimedPath:
    """A path, and what limits the query if it proves to be a SQLite file."""

    path: Path
    timeout: float = QUERY_SECONDS
    stop: Event | None = None

    def __fspath__(self) -> str:
        return str(self.path)


Source: TypeAlias = "str | PathLike[str] | SqlSource | pd.DataFrame | pl.DataFrame | tuple[Any, Any]"


def stamp(path: Path) -> tuple[int, int, int] | None:
    """What differs once a file is written to or replaced. None if there is no such file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def site_name(path: str | PathLike[str]) -> str:
    """A file's name less its extension and any compression; a folder's whole name."""
    path = Path(path)
    if path.is_dir():
        return path.resolve().name
    return Path(path.stem).stem if path.suffix.lower() in COMPRESSIONS else path.stem


def extension(path: Path) -> str:
    """The extension that tells a file's format, in lower case, less any compression."""
    return (Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()
