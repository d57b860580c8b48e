"""Opening any source, and the guarantees that hold whatever its format."""

from collections.abc import Callable, Collection, Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.schema.spelling import name_key, quoted
from kinscore.data.source import Source, SqlSource, TimedPath, stamp
from kinscore.data.sources.folders import is_dicom, parquet_parts, read_images, visible_files
from kinscore.data.sources.formats import SQLITE, format_of
from kinscore.data.sources.images.gallery import Gallery
from kinscore.data.sources.images.manifests import from_manifest
from kinscore.data.sources.images.scans import is_picture
from kinscore.data.sources.table import Batch, Table, changed
from kinscore.data.sources.typed.arrays import read_arrays, read_frame
from kinscore.data.sources.typed.parquet import read_parts
from kinscore.data.sources.typed.value_labels import apply_value_labels
from kinscore.errors import InputError


def open_source(
    name: str,
    source: Source,
    expected: Collection[str],
    mapping: SiteMapping,
    *,
    schema: Schema | None = None,
    drop: Collection[str] = (),
) -> Table | Gallery:
    """Open any source. `expected` are the names of columns that matter, and help to find a header.

    Without a `schema`, a table's columns, less those in `drop`, tell whether it is a manifest of images.
    """
    opened = _open(name, source, expected, mapping, schema)
    if isinstance(opened, Gallery):
        return opened
    unwanted = {name_key(mapping.of(column).name or column) for column in drop}
    opened.batches = _all_readable(opened, opened.batches, set(map(name_key, expected)) - unwanted)
    apply_value_labels(opened, schema, mapping)
    if schema is not None and schema.images is None:
        return opened
    folder = Path(source).parent if isinstance(source, str | PathLike) else Path()
    return from_manifest(opened, folder, mapping, certain=schema is not None, drop=drop) or opened


def _open(
    name: str, source: Source, expected: Collection[str], mapping: SiteMapping, schema: Schema | None
) -> Table | Gallery:
    if isinstance(source, SqlSource):
        from kinscore.data.sources.databases.sql import read_sql

        return read_sql(f"{name}'s query", source, mapping)
    if isinstance(source, str | PathLike):
        path = Path(source)
        try:
            if path.is_dir():
                return _open_folder(path, mapping, schema)
            return _open_file(source if isinstance(source, TimedPath) else TimedPath(path), expected, mapping)
        except OSError as error:
            raise InputError(f"{error.filename or path}: {error.strerror or error}.") from None
    if isinstance(source, np.ndarray):
        return read_arrays(name, source, None, mapping)
    if isinstance(source, tuple | list) and len(source) == 2:
        return read_arrays(name, source[0], source[1], mapping)
    if hasattr(type(source), "columns"):
        return read_frame(name, source, mapping)
    raise InputError(f"{name} is a {type(source).__name__}. Give a path, a data frame, or arrays as (x, y).")


def _open_folder(folder: Path, mapping: SiteMapping, schema: Schema | None) -> Table | Gallery:
    files = visible_files(folder)
    if gallery := read_images(folder, files, mapping, schema):
        return gallery
    if not (parts := parquet_parts(folder, files)):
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


def _open_file(file: TimedPath, expected: Collection[str], mapping: SiteMapping) -> Table | Gallery:
    path = file.path
    if is_picture(path.name) or is_dicom(path):
        raise InputError(f"{path} is one image. Give a site's folder of images, or a table that lists them.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the data to one first.")
    before, kind = stamp(path), format_of(path)
    if kind is SQLITE:  # A database gives each query one state of its own, so it may change meanwhile.
        from kinscore.data.sources.databases.sql import read_sqlite

        return read_sqlite(path, expected, mapping, file.timeout, file.stop)
    opened = kind.load()(path, expected, mapping)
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
    for batch in batches:
        for at, cause in table.unreadable.items():
            if name_key(table.names[at]) in wanted:
                raise InputError(
                    f"{table.origin}, column {quoted(table.names[at])} cannot be read: {cause}. "
                    "Export it as numbers, dates or text."
                )
        yield batch
