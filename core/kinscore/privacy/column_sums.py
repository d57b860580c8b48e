"""Noised sums for each feature's mean and variance. `docs/privacy.md` derives the sensitivities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kinscore.arrays import Arrays, Floats, expect
from kinscore.errors import ProtocolError
from kinscore.estimate.columns import LARGEST_FIGURE, ColumnMoments, Columns, columns_of
from kinscore.estimate.frame import Frame
from kinscore.privacy import clipping, noise
from kinscore.rows import Dataset, Layout

MOST_ROWS = 2**36
_SHARE_OF_MEANS = 0.45


@dataclass(frozen=True, eq=False)
class ColumnSums:
    """Sums of (value - origin) and of its square, in ranges, over the rows that record each feature.

    Only numbers have squares: a category's variance follows from its mean.
    """

    rows: int
    origin: Floats
    first: Floats
    first_noise: Floats
    second: Floats
    second_noise: Floats

    def moments(self, columns: Columns) -> ColumnMoments:
        present_noise = np.zeros(len(self.origin))
        present_noise[columns.flagged] = self.first_noise[columns.flags]
        present = self.rows * columns.present_share(self.origin + self.first / self.rows)
        present = np.maximum(present, np.clip(2 * present_noise, 1, self.rows))
        shift, square = self.first / present, self.second / present
        shift_noise = np.hypot(self.first_noise, np.clip(shift, -1, 1) * present_noise) / present
        square_noise = np.hypot(self.second_noise, np.clip(square, 0, 1) * present_noise) / present
        mean = self.origin + shift
        share = np.clip(mean, 0, 1)
        # The square of a noised shift is too large by the noise's variance.
        variance = square - np.clip(shift**2 - shift_noise**2, 0, 1)
        variance_noise = np.hypot(square_noise, 2 * np.minimum(np.hypot(shift, shift_noise), 1) * shift_noise)
        return ColumnMoments(
            mean,
            shift_noise,
            np.where(columns.is_number, variance, share * (1 - share)),
            np.where(columns.is_number, variance_noise, shift_noise),
        )

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        if any(not np.allclose(part.origin, parts[0].origin, rtol=0, atol=1e-9) for part in parts):
            raise ProtocolError("The sites' moments were not released in one frame.")
        return cls(
            sum(part.rows for part in parts),
            parts[0].origin,
            np.sum([part.first for part in parts], axis=0),
            np.linalg.norm([part.first_noise for part in parts], axis=0),
            np.sum([part.second for part in parts], axis=0),
            np.linalg.norm([part.second_noise for part in parts], axis=0),
        )

    def to_arrays(self) -> Arrays:
        sums = np.stack([self.origin, self.first, self.first_noise, self.second, self.second_noise])
        return {"rows": np.array([self.rows], dtype=np.int64), "sums": sums}

    @classmethod
    def from_arrays(cls, arrays: Arrays, layout: Layout) -> Self:
        shapes = {"rows": (np.int64, (1,)), "sums": (np.float64, (5, len(layout.features)))}
        sums = expect(arrays, shapes, "A release of column sums")["sums"]
        rows = int(arrays["rows"][0])
        if not 1 <= rows <= MOST_ROWS or np.any(sums[2::2] < 0) or np.any(np.abs(sums) > LARGEST_FIGURE):
            raise ProtocolError("A release of column sums holds a figure that is out of range.")
        return cls(rows, *sums)


def box_weights(columns: Columns) -> Floats:
    """Weights under which any two values of one column lie at most 1 apart."""
    weights = np.where(columns.is_number, 1.0, math.sqrt(1 / 2))
    weights[columns.flags] = math.sqrt(3 / 4)
    return weights


def in_box(dataset: Dataset, rho: float) -> ColumnSums:
    """The first release, which knows only the schema's bounds.

    A number v in [-1/2, 1/2] becomes the point (v, 1/2 - 2 v^2), and a missing one (0, 0). All of these lie
    in a disc of diameter 1, so the squares come at no cost beyond that of the means.
    """
    columns = columns_of(dataset.layout)
    numbers = columns.is_number
    origin = np.where(numbers, 0.5, 0.0)
    first, second, present = (np.zeros(len(origin)) for _ in range(3))
    for batch in dataset.batches():
        values = np.clip((batch.x - columns.low) / columns.span, 0, 1) - origin
        missing = np.isnan(values)
        values[missing] = 0
        values[:, columns.flags] = missing[:, columns.flagged]
        first += values.sum(axis=0)
        second += np.einsum("ij,ij->j", values, values)
        present += len(values)
        # Without a flag, nothing could take the missing rows out of the squares, so they count as v = 0.
        present[columns.flagged] -= missing[:, columns.flagged].sum(axis=0)
    weights = box_weights(columns)
    sums = np.concatenate([first * weights, (present / 2 - 2 * second)[numbers]])
    sums, deviation = noise.add_noise(sums, math.sqrt(columns.count), rho, dataset.rows)

    first, first_noise = sums[: len(origin)] / weights, deviation / weights
    absent, absent_noise = np.zeros((2, len(origin)))
    absent[columns.flagged], absent_noise[columns.flagged] = first[columns.flags], first_noise[columns.flags]
    second = np.zeros(len(origin))
    second[numbers] = (dataset.rows - absent[numbers]) / 4 - sums[len(origin) :] / 2
    second_noise = np.where(numbers, np.hypot(deviation / 2, absent_noise / 4), 0)
    return ColumnSums(dataset.rows, origin, first, first_noise, second, second_noise)


def ball_radii(frame: Frame, rows: int, rho: float) -> tuple[float, float]:
    """The clip radii of a standardised row, and of the squares of its numbers."""
    # The squares of k standard normals have a squared norm of 3 k; real tails are longer.
    of_squares = math.sqrt(3 * frame.columns.is_number.sum()) + 12 * clipping.margin(rows, rho)
    return clipping.radius(frame.total_variance, rows, rho) + 0.5, of_squares


def ball_noise(frame: Frame, rows: int, rho: float) -> tuple[float, float]:
    """The standard deviations that `in_ball` adds to its two standardised sums."""
    row_radius, square_radius = ball_radii(frame, rows, rho)
    return (
        noise.deviation(2 * row_radius, rho * _SHARE_OF_MEANS),
        noise.deviation(math.sqrt(2) * square_radius, rho * (1 - _SHARE_OF_MEANS)),
    )


def in_ball(dataset: Dataset, frame: Frame, rho: float) -> ColumnSums:
    """CoinPress's next step: standardise in the frame so far, and clip to a ball round its centre."""
    numbers, rows = frame.columns.is_number, dataset.rows
    row_radius, square_radius = ball_radii(frame, rows, rho)
    first, squares = np.zeros(len(numbers)), np.zeros(numbers.sum())
    for batch in dataset.batches():
        z = frame.standardise(batch.x)
        first += clipping.clip(z, row_radius).sum(axis=0)
        squares += clipping.clip(z[:, numbers] ** 2, square_radius).sum(axis=0)
    first, first_noise = noise.add_noise(first, 2 * row_radius, rho * _SHARE_OF_MEANS, rows)
    # Squares are never negative, so two rows' squares are at most a right angle apart.
    squares, square_noise = noise.add_noise(
        squares, math.sqrt(2) * square_radius, rho * (1 - _SHARE_OF_MEANS), rows
    )
    second = np.zeros(len(numbers))
    second[numbers] = squares
    scale = frame.scale
    return ColumnSums(
        rows,
        frame.centre,
        first * scale,
        first_noise * scale,
        second * scale**2,
        numbers * square_noise * scale**2,
    )
