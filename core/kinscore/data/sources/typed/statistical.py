"""SAS, Stata and SPSS files. What a file declares as missing is missing."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat

from kinscore.data.mapping import SiteMapping
from kinscore.data.sources.limits import check_columns
from kinscore.data.sources.table import Table, batch_rows, first_line
from kinscore.data.sources.typed.columns import Column, Values, each_readable, sliced, typed_table
from kinscore.errors import InputError

_ERRORS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError)
_CARD = 80
"""A transport file is made of records of this many bytes."""


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _ERRORS as error:
        raise InputError(
            f"{path} cannot be read ({first_line(error)}). Export it again, or if its text is in another "
            'encoding than it says, set "encoding" in the mapping.'
        ) from None


def _read(reader: Any, path: Path, mapping: SiteMapping) -> Table:
    # The portable format has one character set.
    stated = {"encoding": mapping.encoding} if mapping.encoding and reader != pyreadstat.read_por else {}
    read = partial(reader, path, output_format="dict", **stated)
    with _reading(path):
        about = read(metadataonly=True)[1]
    names = about.column_names
    check_columns(path, len(names))
    if not all(names):
        raise InputError(f"{path} is damaged: a column has no name. Export it again.")
    # A compressed file is unpacked from its start for each piece, so pieces are large.
    step = 4 * batch_rows(len(names))

    def columns(start: int, wanted: Sequence[str]) -> list[Values]:
        some = {"usecols": list(wanted)} if len(wanted) < len(names) else {}
        cells = read(row_offset=start, row_limit=step, **some)[0]
        return [_typed(cells.get(name, []), about.readstat_variable_types[name]) for name in wanted]

    def pieces() -> Iterator[list[Column]]:
        done, count = 0, step
        while count == step and done != about.number_rows:
            with _reading(path):
                piece = each_readable(names, partial(columns, done), _ERRORS)
            count = max(
                (len(column) for column in piece if isinstance(column, Sequence | pl.Series)), default=0
            )
            done += count
            yield from sliced(piece)
        if done < (about.number_rows or 0):
            raise _cut_off(path)

    table = typed_table(str(path), names, pieces(), mapping)
    labels = about.variable_value_labels
    if reader == pyreadstat.read_sas7bdat:
        formats = _catalogue(path, stated)
        # A column names its format with a width, as in SEXF8.
        labels = {
            name: formats.get(own.upper().rstrip("0123456789."))
            for name, own in about.variable_to_label.items()
        }
    table.value_labels = {
        at: {str(code): label for code, label in labels[name].items()}
        for at, name in enumerate(names)
        if labels.get(name)
    }
    cells = table.fingerprint
    table.fingerprint = lambda: hashlib.sha256(f"{cells()} {table.value_labels}".encode()).hexdigest()
    return table


def _typed(cells: list[Any], kind: str) -> Values:
    """A column stored in single precision stays so, as a missing code is then matched in it."""
    is_single = kind == "float" and all(cell is None or isinstance(cell, float) for cell in cells)
    return pl.Series(cells, dtype=pl.Float32) if is_single else cells


def _catalogue(path: Path, stated: dict[str, Any]) -> dict[str, Any]:
    """SAS keeps value labels in a file of their own."""
    for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalogue.is_file():
            with _reading(catalogue):
                about = pyreadstat.read_sas7bcat(catalogue, output_format="dict", **stated)[1]
            return {name.upper(): labels for name, labels in about.value_labels.items()}
    return {}


def _cut_off(path: Path) -> InputError:
    return InputError(f"{path} is cut off. Export or copy it again.")


def read_xport(path: Path, mapping: SiteMapping) -> Table:
    if path.stat().st_size % _CARD:
        raise _cut_off(path)
    return _read(pyreadstat.read_xport, path, mapping)


read_sas = partial(_read, pyreadstat.read_sas7bdat)
read_stata = partial(_read, pyreadstat.read_dta)
read_spss = partial(_read, pyreadstat.read_sav)
read_portable = partial(_read, pyreadstat.read_por)
