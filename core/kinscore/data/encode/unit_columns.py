"""A column that names each row's unit, as `weight_unit` does for `weight`."""

from collections.abc import Iterator

import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema.spelling import BLANKS
from kinscore.data.sources.table import Batch, Table
from kinscore.errors import InputError


def with_units(table: Table, mapping: SiteMapping) -> Iterator[Batch]:
    """The table's batches, in which each such number carries its unit as if the cell had been `70 kg`."""
    pairs = []
    for name, entry in mapping.columns.items():
        if entry.unit_column and not entry.absent:
            at, unit_at = table.find(entry.name or name), table.find(entry.unit_column)
            if at is None or unit_at is None:
                raise InputError(table.lacks(entry.name or name if at is None else entry.unit_column))
            pairs.append((at, unit_at))

    def carrying(batch: Batch) -> Batch:
        columns = list(batch.columns)
        for at, unit_at in pairs:
            columns[at] = _joined(columns[at], columns[unit_at], table.marks[at] or ".")
        return Batch(columns, batch.lines)

    return map(carrying, table.batches) if pairs else table.batches


def _joined(numbers: pl.Series, units: pl.Series, mark: str) -> pl.Series:
    texts = numbers.cast(pl.String).str.strip_chars()
    if numbers.dtype != pl.String:
        texts = texts.str.replace(".", mark, literal=True)
    units = units.cast(pl.String).fill_null("").str.strip_chars(" []")
    takes_unit = texts.str.contains(r"\d$").fill_null(False) & ~units.str.to_lowercase().is_in(list(BLANKS))
    return (texts + " " + units).zip_with(takes_unit, texts)
