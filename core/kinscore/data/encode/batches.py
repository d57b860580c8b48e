"""Batches long enough that the fixed cost of each column is paid seldom."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from kinscore.data.sources.table import BATCH_CELLS, Batch

_WIDE = 500
_CELLS = 2 * BATCH_CELLS


def joined(batches: Iterator[Batch]) -> Iterator[Batch]:
    """A wide table's short batches as fewer, longer ones."""
    held: list[Batch] = []
    for batch in batches:
        if held and any(a.dtype != b.dtype for a, b in zip(held[0].columns, batch.columns, strict=True)):
            yield _one(held)
        held.append(batch)
        width = len(batch.columns)
        if width < _WIDE or width * sum(len(each.lines) for each in held) >= _CELLS:
            yield _one(held)
    if held:
        yield _one(held)


def _one(held: list[Batch]) -> Batch:
    """It empties the list."""
    batches, held[:] = held[:], []
    if len(batches) == 1:
        return batches[0]
    columns: list[pl.Series] = [column.clone() for column in batches[0].columns]
    for batch in batches[1:]:
        for column, more in zip(columns, batch.columns, strict=True):
            column.append(more)
    return Batch(columns, np.concatenate([batch.lines for batch in batches]))
