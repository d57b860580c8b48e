"""Sources whose cells have types: data frames, arrays and Parquet files."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.numerals import decimal_marks
from kinscore.data.schema.spelling import tidy
from kinscore.data.sources.table import Batch, Table, batch_rows, numbered
from kinscore.errors import InputError


def typed_table(
    origin: str, names: Sequence[str], pieces: Iterable[Sequence[pl.Series]], rows: int, mapping: SiteMapping
) -> Table:
    """A table from pieces of typed columns. Its fingerprint is that of the cells."""
    plain = ([_plain(column) for column in piece] for piece in pieces)
    first = next(plain, None)
    if not first or not len(first[0]):
        raise InputError(f"{origin} has no rows.")
    texts = [
        column.head(1000).drop_nulls().unique(maintain_order=True) if column.dtype == pl.String else ()
        for column in first
    ]
    marks = [mapping.decimal] * len(names) if mapping.decimal else decimal_marks(texts, None)
    digest = hashlib.sha256(repr(list(names)).encode())

    def batches() -> Iterator[Batch]:
        done = 0
        for columns in chain([first], plain):
            for column in columns:
                is_text = column.dtype == pl.String
                digest.update(column.fill_null("").str.join("\0")[0].encode() if is_text else _bytes(column))
            count = len(columns[0])
            yield Batch(columns, np.arange(done, done + count, dtype=np.int64) + 1)
            done += count

    return Table(origin, [tidy(name) for name in names], batches(), marks, rows, fingerprint=digest.hexdigest)


def _bytes(column: pl.Series) -> bytes:
    return column.cast(pl.Float64).to_numpy().tobytes()


def _plain(column: pl.Series) -> pl.Series:
    """The column as text or numbers. A duration is a number of days."""
    if column.dtype.is_numeric() or column.dtype == pl.String:
        return column
    if column.dtype == pl.Duration:
        return column.dt.total_milliseconds() / 86_400_000
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        return as_series(column.to_list())
    return column.cast(pl.String)


def as_series(values: Sequence[Any]) -> pl.Series:
    """Python values of any mix of types as one column."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {float}:
        return pl.Series(values, dtype=pl.Float64)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _from_numpy(values: np.ndarray[Any, Any]) -> pl.Series:
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "D")
    if values.dtype.kind == "f":
        return pl.Series(values.astype(np.float64))
    if values.dtype.kind in "iu":
        return pl.Series(values.astype(values.dtype.newbyteorder("=")))
    if values.dtype.kind in "SM":
        values = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values.astype(str)
    return as_series(values.tolist())


def _sliced(columns: Sequence[pl.Series]) -> Iterator[list[pl.Series]]:
    step = batch_rows(len(columns))
    for start in range(0, len(columns[0]) if columns else 0, step):
        yield [column.slice(start, step) for column in columns]


def read_frame(origin: str, frame: Any, mapping: SiteMapping) -> Table:
    """A pandas or Polars frame."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        columns = frame.get_columns()
    else:
        # Column by column, because Polars' own conversion needs PyArrow.
        columns = [
            _from_numpy(column.to_numpy())
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fium"
            else as_series(column.to_numpy(dtype=object, na_value=None).tolist())
            for _, column in frame.items()
        ]
    return typed_table(origin, [str(name) for name in frame.columns], _sliced(columns), len(frame), mapping)


def read_arrays(
    origin: str, x: np.ndarray[Any, Any], y: np.ndarray[Any, Any] | None, mapping: SiteMapping
) -> Table:
    """One row of `x` for each label in `y`."""
    names = numbered(x.shape[1])
    columns = [_from_numpy(column) for column in x.T]
    if y is not None:
        if y.shape not in ((len(x),), (len(x), 1)):
            raise InputError(
                f"{origin}: y has shape {y.shape}, but x has {len(x):,} rows. Give one label for each row."
            )
        names, columns = [*names, "y"], [*columns, _from_numpy(y.ravel())]
    table = typed_table(origin, names, _sliced(columns), len(x), mapping)
    table.headed, table.label = False, None if y is None else "y"
    return table


def read_parquet(path: Path, mapping: SiteMapping) -> Table:
    def damaged(error: Exception) -> InputError:
        return InputError(
            f"{path} is not a whole Parquet file ({str(error).splitlines()[0]}). Export it again."
        )

    def pieces() -> Iterator[list[pl.Series]]:
        # Slices, because Polars' own batches are read ahead without bound.
        step = 2 * batch_rows(len(names))
        try:
            for start in range(0, rows, step):
                yield from _sliced(scan.slice(start, step).collect().get_columns())
        except (pl.exceptions.PolarsError, OSError) as error:
            raise damaged(error) from None

    try:
        scan = pl.scan_parquet(path.absolute(), glob=False)
        names, rows = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise damaged(error) from None
    return typed_table(str(path), names, pieces(), rows, mapping)
