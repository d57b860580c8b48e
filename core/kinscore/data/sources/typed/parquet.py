"""A Parquet file, or a folder of the parts that Spark, Arrow or a warehouse writes."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema.spelling import counted, listed
from kinscore.data.sources.limits import check_columns
from kinscore.data.sources.table import Table, batch_rows, first_line
from kinscore.data.sources.typed.columns import POLARS_ERRORS, Column, each_readable, sliced, typed_table
from kinscore.errors import InputError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_VERSIONED = ("_delta_log", "metadata/*.metadata.json", ".hoodie", ".hoodie_partition_metadata*")

# Otherwise one column of intervals, or of times in a zone such as +05:30, keeps the whole file shut.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
os.environ.setdefault("POLARS_IMPORT_INTERVAL_AS_STRUCT", "1")
pl.Config.reload_env_vars()


class _Part:
    def __init__(self, path: Path, folders: Sequence[str] = ()) -> None:
        self.path = path
        with self._reading():
            self._scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
            self._stored = self._scan.collect_schema().names()
            check_columns(path, len(self._stored))
            self.rows: int = self._scan.select(pl.len()).collect().item()
        # A folder named ward=north stands for a column that its files leave out.
        pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
        self._keys = {
            name: None if value == _NO_VALUE else value for name, value in pairs if name not in self._stored
        }
        self.names = [*self._stored, *self._keys]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (*POLARS_ERRORS, OSError, json.JSONDecodeError) as error:
            raise InputError(
                f"{self.path} is not a whole Parquet file ({first_line(error)}). Export it again."
            ) from None

    def index(self) -> set[str]:
        """The columns that hold pandas' index. It stores one only where that is no plain count."""
        with self._reading():
            about = json.loads(pl.read_parquet_metadata(self.path.absolute()).get("pandas", "{}"))
        named = {name for name in about.get("index_columns", ()) if isinstance(name, str)}
        return named | {name for name in self._stored if name.startswith("__index_level_")}

    def pieces(self, names: Sequence[str]) -> Iterator[list[Column]]:
        # Slices, because Polars' own batches are read ahead without bound.
        step = 2 * batch_rows(len(names))
        for start in range(0, self.rows, step):
            with self._reading():
                stored = each_readable(self._stored, partial(self._read, start, step), POLARS_ERRORS)
            columns = dict(zip(self._stored, stored, strict=True))
            for name, value in self._keys.items():
                columns[name] = pl.repeat(value, min(step, self.rows - start), dtype=pl.String, eager=True)
            yield from sliced([columns[name] for name in names])

    def _read(self, start: int, count: int, names: Sequence[str]) -> list[pl.Series]:
        scan = self._scan
        if len(names) < len(self._stored):
            scan = scan.select(pl.nth([self._stored.index(name) for name in names]))
        return scan.slice(start, count).collect().get_columns()


def read_parquet(path: Path, mapping: SiteMapping) -> Table:
    part = _Part(path)
    return typed_table(str(path), part.names, part.pieces(part.names), mapping)


def read_parts(folder: Path, paths: Sequence[Path], mapping: SiteMapping) -> Table:
    # A folder inside such a table, or around it, holds the same files.
    for above in {above for path in paths for above in path.absolute().parents}:
        if any(next(above.glob(pattern), None) for pattern in _VERSIONED):
            raise InputError(
                f"{above} is a Delta, Iceberg or Hudi table, whose files also hold deleted rows. "
                "Export its current rows as plain Parquet."
            )
    parts = [_Part(path, path.relative_to(folder).parts[:-1]) for path in paths]
    first, *others = [part for part in parts if part.rows] or parts
    names = first.names
    for part in others:
        if unshared := set(part.names) ^ set(first.names):
            if unshared := unshared - part.index() - first.index():
                raise InputError(
                    f"{part.path} and {first.path} are not parts of one table: only one has "
                    f"{listed(sorted(unshared))}. Keep each table in a folder of its own."
                )
            names = [name for name in names if name in part.names]
    table = typed_table(
        str(folder), names, (piece for part in parts for piece in part.pieces(names)), mapping
    )
    table.notes.append(f"{folder}: {counted(len(parts), 'Parquet file')} read as one table.")
    return table
