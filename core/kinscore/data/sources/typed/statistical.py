"""SAS, Stata and SPSS files. What a file declares as missing is missing."""

import codecs
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat

from kinscore.data.mapping import SiteMapping
from kinscore.data.sources.limits import check_columns
from kinscore.data.sources.table import Table, batch_rows, first_line
from kinscore.data.sources.typed.calendars import SAS, SPSS, STATA, Calendar, converter
from kinscore.data.sources.typed.columns import Column, Values, each_readable, sliced, typed_table
from kinscore.errors import InputError

_ERRORS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError)
_CARD = 80
"""A transport file is made of records of this many bytes."""
_MEMBER = re.compile(rb"HEADER RECORD\*{7}MEMB(ER|V8)  HEADER RECORD")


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


def _read(reader: Any, calendar: Calendar, path: Path, mapping: SiteMapping) -> Table:
    # The portable format has one character set.
    stated, text = _decoding(mapping.encoding if reader != pyreadstat.read_por else None)
    read = partial(reader, path, output_format="dict", disable_datetime_conversion=True, **stated)
    with _reading(path):
        about = read(metadataonly=True)[1]
        names = about.column_names
        check_columns(path, len(names))
        if not all(names):
            raise InputError(f"{path} is damaged: a column has no name. Export it again.")
        formats, shown = about.original_variable_types, list(map(text, names))
        labels = {
            name: {str(text(code)): text(label) for code, label in own.items()}
            for name, own in (
                _from_catalogues(path, formats, stated) if calendar is SAS else about.variable_value_labels
            ).items()
        }
    # A compressed file is unpacked from its start for each piece, so pieces are large.
    step = 4 * batch_rows(len(names))

    def typed(name: str, cells: list[Any]) -> Values:
        kind = about.readstat_variable_types[name]
        if kind == "string":
            return list(map(text, cells)) if stated else cells
        if convert := converter(calendar, formats[name]):
            return [None if cell is None else convert(cell) for cell in cells]
        # A column stored in single precision stays so, as a missing code is then matched in it.
        return pl.Series(cells, dtype=pl.Float32) if kind == "float" else cells

    def columns(start: int, wanted: Sequence[str]) -> list[Values]:
        some = {"usecols": list(wanted)} if len(wanted) < len(names) else {}
        cells = read(row_offset=start, row_limit=step, **some)[0]
        return [typed(name, cells.get(name, [])) for name in wanted]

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

    table = typed_table(str(path), shown, pieces(), mapping)
    table.value_labels = {at: labels[name] for at, name in enumerate(names) if labels.get(name)}
    cells = table.fingerprint
    table.fingerprint = lambda: hashlib.sha256(f"{cells()} {table.value_labels}".encode()).hexdigest()
    return table


def _decoding(encoding: str | None) -> tuple[dict[str, str], Callable[[Any], Any]]:
    """ReadStat has its own names for encodings. So it passes the bytes on, and Python decodes them."""
    if encoding is None:
        return {}, lambda value: value
    decoder = codecs.getincrementaldecoder(encoding)
    # A cell of fixed width may end in half a letter, which is left out.
    return {
        "encoding": "ISO-8859-1"
    }, lambda value: decoder().decode(value.encode("latin-1")) if isinstance(value, str) else value


def _from_catalogues(path: Path, formats: dict[str, str | None], stated: dict[str, str]) -> dict[str, Any]:
    """SAS keeps value labels in files of their own, under the name of a column's format."""

    def plain(name: str | None) -> str:
        return (name or "").upper().rstrip("0123456789.")  # The width is no part of it, as in SEXF8.

    beside = {
        file.stem.lower(): file
        for file in sorted(path.parent.iterdir())
        if file.suffix.lower() == ".sas7bcat"
    }
    named = beside.get(path.stem.lower()) or beside.get("formats")
    known: dict[str, Any] = {}
    for catalogue in [named] if named else beside.values():
        with _reading(catalogue):
            about = pyreadstat.read_sas7bcat(catalogue, output_format="dict", **stated)[1]
        for name, labels in about.value_labels.items():
            if known.setdefault(plain(name), labels) != labels and plain(name) in map(
                plain, formats.values()
            ):
                raise InputError(
                    f"The catalogues beside {path} differ on the format {plain(name)}. "
                    f"Name the right one {path.stem}.sas7bcat."
                )
    return {name: known[plain(own)] for name, own in formats.items() if plain(own) in known}


def _cut_off(path: Path) -> InputError:
    return InputError(f"{path} is cut off. Export or copy it again.")


def read_xport(path: Path, mapping: SiteMapping) -> Table:
    if path.stat().st_size % _CARD:
        raise _cut_off(path)
    with path.open("rb") as file:
        # ReadStat would take the header and the bytes of a second data set for rows of the first.
        blocks = iter(partial(file.read, _CARD * 2**14), b"")
        count = sum(found.start() % _CARD == 0 for block in blocks for found in _MEMBER.finditer(block))
    if count > 1:
        raise InputError(
            f"{path} holds {count} data sets. Export the one that is meant to a file of its own."
        )
    return _read(pyreadstat.read_xport, SAS, path, mapping)


read_sas = partial(_read, pyreadstat.read_sas7bdat, SAS)
read_stata = partial(_read, pyreadstat.read_dta, STATA)
read_spss = partial(_read, pyreadstat.read_sav, SPSS)
read_portable = partial(_read, pyreadstat.read_por, SPSS)
