"""Choosing the reader for a source."""

import zipfile
import zlib
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema.spelling import listed
from kinscore.data.source import Source, SqlSource, extension
from kinscore.data.sources.delimited import read_delimited
from kinscore.data.sources.image_sets import Gallery, from_arrays, from_folder, from_manifest
from kinscore.data.sources.images import is_picture
from kinscore.data.sources.table import Table
from kinscore.data.sources.typed import read_arrays, read_frame, read_parquet
from kinscore.errors import InputError

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_source(
    name: str,
    source: Source,
    expected: Collection[str],
    mapping: SiteMapping,
    *,
    images: bool | None = None,
    drop: Collection[str] = (),
) -> Table | Gallery:
    """Open any source. `expected` are column names that help to find a header.

    `images` says whether a table is a manifest; None leaves it to the table's columns, less those in `drop`.
    """
    opened = _open(name, source, expected, mapping)
    if isinstance(opened, Gallery) or images is False:
        return opened
    folder = Path(source).parent if isinstance(source, str | PathLike) else Path()
    return from_manifest(opened, folder, mapping, certain=bool(images), drop=drop) or opened


def _open(name: str, source: Source, expected: Collection[str], mapping: SiteMapping) -> Table | Gallery:
    if isinstance(source, SqlSource):
        from kinscore.data.sources.sql import read_sql

        return read_sql(name, source, mapping)
    if isinstance(source, str | PathLike):
        try:
            return _open_path(Path(source), expected, mapping)
        except OSError as error:
            raise InputError(f"{error.filename or source}: {error.strerror or error}.") from None
    if isinstance(source, np.ndarray):
        return _open_arrays(name, source, None, mapping)
    if isinstance(source, tuple | list) and len(source) == 2:
        return _open_arrays(name, source[0], source[1], mapping)
    if hasattr(type(source), "columns"):
        return read_frame(name, source, mapping)
    raise InputError(f"{name} is a {type(source).__name__}. Give a path, a data frame, or arrays as (x, y).")


def _open_path(path: Path, expected: Collection[str], mapping: SiteMapping) -> Table | Gallery:
    if path.is_dir():
        return from_folder(path, mapping)
    if is_picture(path.name):
        raise InputError(f"{path} is one image. Give a site's folder of images, or a table that lists them.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the data to one first.")
    with path.open("rb") as file:
        start = file.read(4)
    kind = extension(path)
    if not start:
        raise InputError(f"{path} is empty. Export it again.")
    if start == b"PAR1" or kind in (".parquet", ".pq"):
        return read_parquet(path, mapping)
    if kind == ".npz":
        x, y = _load_npz(path)
        return _open_arrays(str(path), x, y, mapping)
    if kind in (".pkl", ".pickle", ".npy", ".zip"):
        raise InputError(f"{path}: kinscore reads no {kind} file. Save the data as CSV, Parquet or .npz.")
    # Some systems export text under the extension .xls.
    if start in _WORKBOOK_STARTS or (kind in _WORKBOOKS and kind != ".xls"):
        from kinscore.data.sources.excel import read_excel

        return read_excel(path, expected, mapping)
    return read_delimited(path, expected, mapping)


def _load_npz(path: Path) -> tuple[Any, Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            names = {name.lower(): name for name in archive.files}
            if "x" not in names:
                raise InputError(
                    f'{path} holds {listed(archive.files)}. Save it with arrays named "x" and "y".'
                )
            return archive[names["x"]], archive[names["y"]] if "y" in names else None
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is damaged, or holds Python objects, which are never unpickled. "
            "Save plain arrays of numbers or text with numpy.savez."
        ) from None


def _open_arrays(origin: str, x: Any, y: Any, mapping: SiteMapping) -> Table | Gallery:
    try:
        names = getattr(x, "columns", None)
        x = np.asarray(x.toarray() if hasattr(x, "toarray") else x)
        y = None if y is None else np.asarray(y)
    except ValueError:
        raise InputError(f"{origin}: the rows of x or y differ in length.") from None
    if x.ndim == 0 or x.size == 0:
        raise InputError(f"{origin}: x is empty.")
    if x.ndim > 2:
        return from_arrays(origin, x, y, mapping)
    table = read_arrays(origin, x.reshape(len(x), -1), y, mapping)
    if names is not None:
        table.names, table.headed = [*map(str, names), *table.names[len(names) :]], True
    return table
