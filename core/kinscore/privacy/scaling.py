"""The maps that take a row to the numbers that a query adds up. Each reads one row, and no other."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints
from kinscore.rows import Layout, Rows

FARTHEST = 4.0
"""How many scales a feature may lie from the centre, on its way into a covariance."""
WIDEST_COVARIANCE = 128
_NEGLIGIBLE_NORM = 1e-9
"""What rounding leaves of a row at the frame's centre. It has no direction."""


@dataclass(frozen=True, eq=False)
class Columns:
    """Every array but `flagged` and `flags` has one entry for each feature."""

    low: Floats
    span: Floats
    is_number: NDArray[np.bool_]
    block: Ints
    """The categories of one column share a block. Every other feature is a block of its own."""
    flagged: Ints
    """The numbers that may be missing."""
    flags: Ints
    """Their `missing` features, in the same order."""

    @property
    def count(self) -> int:
        """The schema's columns."""
        return int(self.block[-1]) + 1 - len(self.flags)

    @property
    def is_category(self) -> NDArray[np.bool_]:
        is_category = ~self.is_number
        is_category[self.flags] = False
        return is_category

    def block_sums(self, values: Floats) -> Floats:
        """For each feature, the sum of `values` over its block."""
        return np.bincount(self.block, values).astype(np.float64)[self.block]

    def present_share(self, mean: Floats) -> Floats:
        """For each feature, the share of rows that record it."""
        share = np.ones(len(mean))
        share[self.flagged] = np.clip(1 - mean[self.flags], 0, 1)
        return share


@lru_cache(maxsize=8)
def columns_of(layout: Layout) -> Columns:
    features = layout.features
    numbers = {feature.column: i for i, feature in enumerate(features) if feature.kind == "number"}
    flags = [i for i, f in enumerate(features) if f.kind == "missing" and f.column in numbers]
    starts = [
        i == 0 or not (f.kind == features[i - 1].kind == "category" and f.column == features[i - 1].column)
        for i, f in enumerate(features)
    ]
    return Columns(
        low=np.array([feature.low for feature in features], dtype=np.float64),
        span=np.array([feature.high - feature.low for feature in features], dtype=np.float64),
        is_number=np.array([feature.kind == "number" for feature in features]),
        block=np.cumsum(starts, dtype=np.int64) - 1,
        flagged=np.array([numbers[features[i].column] for i in flags], dtype=np.int64),
        flags=np.array(flags, dtype=np.int64),
    )


@lru_cache(maxsize=2)
def public_basis(layout: Layout) -> Floats | None:
    """Orthonormal random directions for wide data, fixed by the features' names. None for narrow data."""
    if len(layout.features) <= WIDEST_COVARIANCE:
        return None
    # A hash gives the same signs under every version of NumPy, which its generators do not promise.
    names = (f"{feature.column}\0{feature.kind}\0{feature.name}".encode() for feature in layout.features)
    digests = b"".join(hashlib.shake_128(name).digest(WIDEST_COVARIANCE // 8) for name in names)
    signs = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, WIDEST_COVARIANCE) * 2.0 - 1.0
    left, _, right = np.linalg.svd(signs, full_matrices=False)
    basis: Floats = left @ right
    return basis


def scatter_width(layout: Layout) -> int:
    return min(len(layout.features), WIDEST_COVARIANCE)


def projected(z: Floats, layout: Layout) -> Floats:
    basis = public_basis(layout)
    return z if basis is None else z @ basis


def unprojected(z: Floats, layout: Layout) -> Floats:
    basis = public_basis(layout)
    return z if basis is None else z @ basis.T


def unit_rows(x: Floats, negligible: float = 0.0) -> Floats:
    norms = np.linalg.norm(x, axis=1, keepdims=True)
    unit: Floats = np.divide(x, norms, out=np.zeros_like(x), where=norms > negligible)
    return unit


def directions_of(z: Floats) -> Floats:
    """Standardised rows as unit rows."""
    return unit_rows(z, _NEGLIGIBLE_NORM)


def outputs(layout: Layout) -> int:
    return 1 if layout.label_bounds else len(layout.classes) - 1


@lru_cache(maxsize=4)
def corners(classes: int) -> Floats:
    """Helmert's contrasts: a row for each class, as far from the others as one-hot codes are."""
    steps = np.arange(1, classes)
    contrasts = np.eye(classes, classes - 1, -1) * steps - np.triu(np.ones((classes, classes - 1)))
    unit: Floats = contrasts / np.sqrt(steps * (steps + 1))
    return unit


def label_values(batch: Rows, layout: Layout) -> Floats:
    """A continuous label, from 0 to 1 in its public range."""
    assert layout.label_bounds and batch.value is not None
    low, high = layout.label_bounds
    return (batch.value - low) / (high - low)


@dataclass(frozen=True, eq=False)
class Scaling:
    """The centre and the scale are in each feature's public range."""

    layout: Layout
    centre: Floats
    scale: Floats
    cell_classes: Ints

    @cached_property
    def columns(self) -> Columns:
        return columns_of(self.layout)

    def standardise(self, x: Floats) -> Floats:
        """Centre and scale rows. A missing number is filled with the centre."""
        z = x - self.columns.low
        z /= self.columns.span * self.scale
        z -= self.centre / self.scale
        z[np.isnan(z)] = 0
        return z

    def winsorise(self, x: Floats) -> Floats:
        """Standardised rows for covariances.

        Two or three extreme rows could otherwise make a principal direction of their own. A site without
        such rows has no variance along it, and all its classes would seem far from the other site's.
        """
        z = self.standardise(x)
        return np.clip(z, -FARTHEST, FARTHEST, out=z)

    def classes(self, y: Ints) -> Ints:
        return self.cell_classes[y] if self.layout.label_cells else y
