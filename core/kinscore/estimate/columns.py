"""A layout as arrays, and estimates of each feature's mean and variance."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints
from kinscore.errors import ProtocolError
from kinscore.rows import Layout

LARGEST_FIGURE = 1e30
"""No honest release comes near this, and its fourth power is still a float."""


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


@dataclass(frozen=True, eq=False)
class ColumnMoments:
    """Over the rows that record each feature, with its public range as the unit.

    Noise can put an estimate outside what is possible. Each `noise` is a standard deviation.
    """

    mean: Floats
    mean_noise: Floats
    variance: Floats
    variance_noise: Floats

    def stacked(self) -> Floats:
        return np.stack([self.mean, self.mean_noise, self.variance, self.variance_noise])

    @classmethod
    def from_stacked(cls, stacked: Floats, what: str) -> Self:
        if np.any(stacked[1::2] < 0) or np.any(np.abs(stacked) > LARGEST_FIGURE):
            raise ProtocolError(f"{what} holds a moment or a noise level that is out of range.")
        return cls(*stacked)

    def plausible_mean(self, columns: Columns) -> Floats:
        """The means, drawn towards what the schema alone suggests as far as their noise requires."""
        # A mean that is uniform on its range has variance 1/12.
        trust = 1 / (1 + 12 * self.mean_noise**2)
        guess = np.where(columns.is_number, 0.5, 1 / np.maximum(columns.block_sums(np.ones(len(trust))), 2))
        mean = guess + trust * (self.mean - guess)
        # Most columns that may be missing never are.
        flags = columns.flags
        mean[flags] = np.where(self.mean[flags] > 2 * self.mean_noise[flags], mean[flags], 0)
        mean = np.clip(mean, 0, 1)
        return mean / np.maximum(columns.block_sums(mean), 1)

    def refined(self, fine: "ColumnMoments") -> "ColumnMoments":
        """Weigh these unclipped estimates against later ones, which have less noise but were clipped."""
        variance = np.clip(fine.variance, 0, 1 / 4)
        mean = _weigh(self.mean, self.mean_noise, fine.mean, fine.mean_noise, 0.02 * np.sqrt(variance))
        spread = _weigh(
            self.variance, self.variance_noise, fine.variance, fine.variance_noise, 0.15 * variance
        )
        return ColumnMoments(*mean, *spread)


def _weigh(
    rough: Floats, rough_noise: Floats, fine: Floats, fine_noise: Floats, fine_bias: Floats
) -> tuple[Floats, Floats]:
    if not rough_noise.any():
        return fine, fine_noise
    weight = rough_noise**2 / np.maximum(rough_noise**2 + fine_noise**2 + fine_bias**2, 1e-300)
    return rough + weight * (fine - rough), np.hypot((1 - weight) * rough_noise, weight * fine_noise)
