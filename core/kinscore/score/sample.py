"""The rows that stand for a site in the cost matrix."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints
from kinscore.errors import InputError
from kinscore.estimate.frame import Frame
from kinscore.hashing import LEVELS, ROUNDING_POINT, Keys, levels, mix
from kinscore.privacy.scaling import directions_of
from kinscore.privacy.scaling import unit_rows as unit_rows
from kinscore.rows import Dataset, Rows


@dataclass(frozen=True, eq=False)
class Sample:
    """It has no codec: it leaves a site only as shares."""

    unit: Floats
    """Rows in the frame, of norm 1 or 0."""
    classes: Ints


def embed(rows: Rows, frame: Frame) -> Sample:
    return Sample(directions_of(frame.sample_scaling.standardise(rows.x)), frame.classes(rows.y))


def gather(dataset: Dataset, positions: Ints) -> Rows:
    """The rows at these distinct positions, in the order given."""
    positions = np.asarray(positions, dtype=np.int64)
    x = np.empty((len(positions), len(dataset.layout.features)))
    y = np.full(len(positions), -1, dtype=np.int64)
    value = np.empty(len(positions)) if dataset.layout.label_bounds else None
    for batch in dataset.batches():
        _, wanted, found = np.intersect1d(positions, batch.position, assume_unique=True, return_indices=True)
        x[wanted], y[wanted] = batch.x[found], batch.y[found]
        if value is not None and batch.value is not None:
            value[wanted] = batch.value[found]
    if np.any(y < 0):
        raise InputError(f"{dataset.name}: a sampled row is no longer in the data. Was the source changed?")
    return Rows(x, y, positions, value)


def seeded_positions(dataset: Dataset, rows: int, seed: int) -> Ints:
    """The positions of up to `rows` rows, in random order. For `compare` and simulations: it hides nothing.

    A row's lot is a hash of the seed and of its values. So the choice does not depend on the order of rows
    or columns, on units, or on the names of the site, its columns or its classes. It holds no row, only a
    few integers for each.
    """
    keys, labels, positions = _row_keys(dataset)
    # Equal rows draw different lots, by their rank among equals. Their classes decide that rank, each
    # known by a sum over its rows, which renaming does not change.
    class_keys = np.zeros(int(labels.max()) + 1, dtype=np.uint64)
    np.add.at(class_keys, labels, keys)
    class_ranks = np.argsort(np.argsort(class_keys)).astype(np.uint64)
    bits = np.uint64(16)
    keys = keys << bits | class_ranks[labels]
    del labels
    order = np.argsort(keys)
    keys = keys[order] >> bits
    ranks = np.arange(len(keys)) - np.searchsorted(keys, keys)
    keys = mix(mix(keys ^ mix(np.array([seed], dtype=np.uint64))) + ranks.view(np.uint64))
    chosen = np.argpartition(keys, rows)[:rows] if rows < len(keys) else np.arange(len(keys))
    return positions[order[chosen[np.argsort(keys[chosen])]]]


def _row_keys(dataset: Dataset) -> tuple[Keys, NDArray[np.uint16], Ints]:
    low, span, multipliers = _column_codes(dataset)
    keys, labels = np.empty(dataset.rows, dtype=np.uint64), np.empty(dataset.rows, dtype=np.uint16)
    positions, start = np.empty(dataset.rows, dtype=np.int64), 0
    for batch in dataset.batches():
        part = slice(start, start + len(batch.y))
        keys[part] = mix(levels(batch.x, low, span) @ multipliers)
        labels[part], positions[part], start = batch.y, batch.position, part.stop
    return keys, labels, positions


def _column_codes(dataset: Dataset) -> tuple[Floats, Floats, Keys]:
    """Each feature's least value and extent, and a multiplier that follows from its values."""
    features = dataset.layout.features
    low, high = np.full(len(features), np.inf), np.full(len(features), -np.inf)
    total, present = np.zeros((2, len(features)))
    for batch in dataset.batches():
        low = np.fmin(low, np.fmin.reduce(batch.x, axis=0, initial=np.inf))
        high = np.fmax(high, np.fmax.reduce(batch.x, axis=0, initial=-np.inf))
        recorded = ~np.isnan(batch.x)
        total += batch.x.sum(axis=0, where=recorded)
        present += recorded.sum(axis=0)
    varies = high > low
    low, span = np.where(present > 0, low, 0.0), np.where(varies, high - low, 1.0)
    mean = np.floor((total / np.maximum(present, 1) - low) / span * LEVELS + ROUNDING_POINT)
    # Names break a tie between equal means only.
    ranked = sorted(np.flatnonzero(varies), key=lambda i: (mean[i], features[i].name))
    multipliers = np.zeros(len(features), dtype=np.uint64)
    multipliers[ranked] = mix(np.arange(len(ranked), dtype=np.uint64)) | np.uint64(1)
    return low, span, multipliers
