"""Data frames, arrays in memory, and .npz files."""

import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema.spelling import listed
from kinscore.data.sources.images.gallery import Gallery, unlabelled
from kinscore.data.sources.images.pictures import channels_first
from kinscore.data.sources.limits import MAX_ARRAY_BYTES, check_columns, check_limit
from kinscore.data.sources.table import Table, numbered
from kinscore.data.sources.typed.columns import Values, sliced, typed_table
from kinscore.errors import InputError


def _from_numpy(values: NDArray[Any]) -> Values:
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "D")
    if values.dtype.kind == "f":
        # Single precision stays, as a missing code is then matched in it.
        return pl.Series(values.astype(np.float32 if values.itemsize <= 4 else np.float64))
    if values.dtype.kind in "iu":
        return pl.Series(values.astype(values.dtype.newbyteorder("=")))
    if values.dtype.kind in "SM":
        values = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values.astype(str)
    cells: list[Any] = values.tolist()
    return cells


def read_frame(origin: str, frame: Any, mapping: SiteMapping) -> Table:
    """A pandas or Polars frame."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    check_columns(origin, len(frame.columns))
    columns: list[Values]
    if isinstance(frame, pl.DataFrame):
        columns = [*frame.get_columns()]
    else:
        # Column by column, because Polars' own conversion needs PyArrow.
        columns = [
            _from_numpy(column.to_numpy())
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fium"
            else column.to_numpy(dtype=object, na_value=None).tolist()
            for _, column in frame.items()
        ]
    return typed_table(origin, [str(name) for name in frame.columns], sliced(columns), mapping)


def read_arrays(origin: str, x: Any, y: Any, mapping: SiteMapping) -> Table | Gallery:
    """One row or image of `x` for each label or mask in `y`."""
    if hasattr(x, "toarray"):
        _check_size(f"{origin}: x, with its zeros written out,", math.prod(x.shape) * x.dtype.itemsize)
        x = x.toarray()
    try:
        names = getattr(x, "columns", None)
        x, y = np.asarray(x), None if y is None else np.asarray(y)
    except ValueError:
        raise InputError(f"{origin}: the rows of x or y differ in length.") from None
    if x.ndim == 0 or x.size == 0:
        raise InputError(f"{origin}: x is empty.")
    if x.ndim > 2:
        return _gallery(origin, x, y, mapping)
    table = _table(origin, x.reshape(len(x), -1), y, mapping)
    if names is not None:
        table.names, table.headed = [*map(str, names), *table.names[len(names) :]], True
    return table


def _table(origin: str, x: NDArray[Any], y: NDArray[Any] | None, mapping: SiteMapping) -> Table:
    check_columns(origin, x.shape[1])
    names = numbered(x.shape[1])
    columns = [_from_numpy(column) for column in x.T]
    if y is not None:
        if y.shape not in ((len(x),), (len(x), 1)):
            raise InputError(
                f"{origin}: y has shape {y.shape}, but x has {len(x):,} rows. Give one label for each row."
            )
        names, columns = [*names, "y"], [*columns, _from_numpy(y.ravel())]
    table = typed_table(origin, names, sliced(columns), mapping)
    table.headed, table.label = False, None if y is None else "y"
    return table


def _gallery(origin: str, x: NDArray[Any], y: NDArray[Any] | None, mapping: SiteMapping) -> Gallery:
    if x.dtype.kind not in "fiub" or x.ndim > 5:
        raise InputError(f"{origin}: x is {x.dtype} of shape {x.shape}, which is not a stack of images.")
    if y is None:
        return Gallery(unlabelled(origin, len(x), mapping), channels_first(x), mapping)
    if y.ndim < 3:
        return Gallery(_table(origin, np.empty((len(x), 0)), y, mapping), channels_first(x), mapping)
    if len(y) != len(x) or y.dtype.kind not in "fiub" or not y.size:
        raise InputError(
            f"{origin}: y has shape {y.shape}, but x has {len(x):,} images. Give one mask for each."
        )
    return Gallery(
        unlabelled(origin, len(x), mapping), channels_first(x), mapping, channels_first(y, are_masks=True)
    )


def _check_size(place: str, size: int) -> None:
    check_limit(place, size, MAX_ARRAY_BYTES, "bytes", "Save fewer rows, or images as files of their own.")


def read_npz(path: Path, mapping: SiteMapping) -> Table | Gallery:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            named = {name.lower(): member for name, member in members.items()}
            if "x" not in named:
                raise InputError(f'{path} holds {listed(members)}. Save it with arrays named "x" and "y".')
            x, y = (_load(path, archive, named[name]) if name in named else None for name in "xy")
    except InputError:
        raise
    except (ValueError, EOFError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is damaged, or holds Python objects, which are never unpickled. "
            "Save plain arrays of numbers or text with numpy.savez."
        ) from None
    return read_arrays(str(path), x, y, mapping)


def _load(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    """NumPy takes the memory that a header asks for before it reads, so the header is checked first."""
    npy = np.lib.format
    with archive.open(member) as file:
        is_old = npy.read_magic(file) == (1, 0)
        shape, _, kind = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
        size = math.prod(shape) * max(kind.itemsize, 1)
        _check_size(f"{path}: {member.filename}", size)
        if len(shape) == 2:
            check_columns(path, shape[1])
        if size > member.file_size:
            raise EOFError
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
