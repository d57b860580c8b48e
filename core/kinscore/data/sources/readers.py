"""Opening any source, and the guarantees that hold whatever its format."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np

from kinscore.data.mapping import SiteMapping, for_column
from kinscore.data.schema import Schema
from kinscore.data.schema.spelling import name_key, quoted
from kinscore.data.source import Source, SqlSource, TimedPath, stamp
from kinscore.data.sources.folders import parquet_parts, read_images, visible_files
from kinscore.data.sources.formats import SQLITE, format_of
from kinscore.data.sources.images.gallery import Gallery
from kinscore.data.sources.images.manifests import from_manifest
from kinscore.data.sources.table import Batch, Table, changed
from kinscore.data.sources.typed.arrays import read_arrays, read_frame
from kinscore.data.sources.typed.parquet import read_parts
from kinscore.data.sources.typed.value_labels import apply_value_labels
from kinscore.errors import InputError


def open_source(
    name: str,
    source: Source,
    wanted: Collection[str],
    mapping: SiteMapping,
    *,
    schema: Schema | None = None,
    drop: Collection[str] = (),
) -> Table | Gallery:
    """Open any source, by the mapping alone. `wanted` are the names of the columns that must be readable."""
    opened = open_cells(name, source, mapping, schema)
    table = opened.table if isinstance(opened, Gallery) else opened
    table.days_first = {at: for_column(mapping.day_first, own) for at, own in enumerate(table.names)}
    if isinstance(opened, Gallery):
        return opened
    unwanted = {name_key(mapping.of(column).name or column) for column in drop}
    table.batches = _all_readable(
        table, table.batches, [name for name in wanted if name_key(name) not in unwanted]
    )
    apply_value_labels(table, schema, mapping)
    if mapping.image_column is None or (schema is not None and schema.images is None):
        return table
    return from_manifest(
        table, Path(source).parent if isinstance(source, str | PathLike) else Path(), mapping
    )


def open_cells(name: str, source: Source, mapping: SiteMapping, schema: Schema | None) -> Table | Gallery:
    """A source's cells as they stand."""
    if isinstance(source, SqlSource):
        from kinscore.data.sources.databases.sql import read_sql

        return read_sql(f"{name}'s query", source, mapping)
    if isinstance(source, str | PathLike):
        path = Path(source)
        with file_errors(path):
            if path.is_dir():
                return _open_folder(path, mapping, schema)
            return _open_file(source if isinstance(source, TimedPath) else TimedPath(path), mapping)
    if isinstance(source, np.ndarray):
        return read_arrays(name, source, None, mapping)
    if isinstance(source, tuple | list) and len(source) == 2:
        return read_arrays(name, source[0], source[1], mapping)
    if hasattr(type(source), "columns"):
        return read_frame(name, source, mapping)
    raise InputError(f"{name} is a {type(source).__name__}. Give a path, a data frame, or arrays as (x, y).")


@contextmanager
def file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}.") from None


def _open_folder(folder: Path, mapping: SiteMapping, schema: Schema | None) -> Table | Gallery:
    if mapping.masks is not None or (schema is not None and schema.images is not None):
        return read_images(folder, mapping, schema)
    if not (parts := parquet_parts(folder, visible_files(folder))):
        raise InputError(
            f"{folder} is a folder with no image and no Parquet file in it. "
            "If it holds a table for each site, name the files."
        )

    def stamps() -> object:
        return {path: stamp(path) for path in parquet_parts(folder, visible_files(folder))}

    before = {path: stamp(path) for path in parts}
    table = read_parts(folder, parts, mapping)
    table.batches = _unchanged(table.batches, folder, lambda: stamps() == before)
    return table


def _open_file(file: TimedPath, mapping: SiteMapping) -> Table | Gallery:
    path = file.path
    before, kind = stamp(path), format_of(path)
    if kind is SQLITE:  # A database gives each query one state of its own, so it may change meanwhile.
        from kinscore.data.sources.databases.sql import read_sqlite

        return read_sqlite(path, mapping, file.timeout, file.stop)
    opened = kind.load()(path, mapping)
    if isinstance(opened, Table):
        opened.batches = _unchanged(opened.batches, path, lambda: stamp(path) == before)
    return opened


def _unchanged(batches: Iterator[Batch], path: Path, is_unchanged: Callable[[], bool]) -> Iterator[Batch]:
    """Readers go over a file more than once, and must not mix two versions of it."""
    try:
        yield from batches
    except InputError:
        if is_unchanged():
            raise
        raise changed(path) from None
    if not is_unchanged():
        raise changed(path)


def _all_readable(table: Table, batches: Iterator[Batch], wanted: Collection[str]) -> Iterator[Batch]:
    """One odd cell can empty its column in a whole batch, so that must not pass in a column that is used."""
    for batch in batches:
        places = {at for name in wanted for at in table.find_all(name)} if table.unreadable else set()
        for at, cause in table.unreadable.items():
            if at in places or not table.headed:
                way_out = (
                    'Correct the cell, or set "encoding" in the mapping.'
                    if at in table.undecodable
                    else "Export it as numbers, dates or text."
                )
                raise InputError(
                    f"{table.origin}, column {quoted(table.names[at])} cannot be read: {cause}. {way_out}"
                )
        yield batch
