"""What each query adds up over the rows, and how far one person can move that sum.

A row gives one term, which depends on no other row. Clipping is always the last thing done to it.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.privacy.clipping import clip
from kinscore.privacy.scaling import Columns, Scaling, columns_of, corners, projected
from kinscore.rows import Layout, Rows
from kinscore.symmetric import bounded, pack, packed_size

SCATTER_LIFT, CLASS_LIFT = 0.8, 0.55
"""The length of what a scatter appends to a row, in clip radii. A longer one favours counts and means."""
Points = Callable[[Rows], Floats]
Residuals = Callable[[Rows], tuple[Floats, Floats, Floats]]


@dataclass(frozen=True)
class ClippedSum:
    total: Callable[[Rows], Floats]
    """The sum of these rows' terms."""
    size: int
    radius: float
    """No term is longer."""
    diameter: float
    """No two terms lie further apart. It exceeds `radius`."""
    view: Mapping[str, Floats] = field(default_factory=dict)


def count() -> ClippedSum:
    """Nothing but the count that comes with every sum."""
    return ClippedSum(lambda batch: np.zeros(0), 0, 0.0, 1.0)


def interval(values: Points, reach: float) -> ClippedSum:
    """One number for each row, cut off at `reach` on either side of 0."""

    def total(batch: Rows) -> Floats:
        return np.array([np.clip(values(batch).reshape(len(batch.y)), -reach, reach).sum()])

    return ClippedSum(total, 1, reach, 2 * reach)


def log_sizes(values: Points, least: float, most: float) -> ClippedSum:
    """Their mean gives a scale, to the same relative precision anywhere from `least` to `most`."""
    middle = math.sqrt(least * most)
    return interval(lambda b: np.log(np.maximum(np.abs(values(b)), least) / middle), math.log(most / middle))


def cells(cells_of: Callable[[Rows], Ints], each: int, size: int) -> ClippedSum:
    """Counts, where a row adds 1 to at most `each` different cells. Two rows differ in at most twice that."""

    def total(batch: Rows) -> Floats:
        return np.bincount(cells_of(batch), minlength=size).astype(np.float64)

    return ClippedSum(total, size, math.sqrt(each), math.sqrt(2 * each))


def runs_of_cells(layout: Layout) -> Ints:
    """The run of neighbouring cells that each of a continuous label's cells belongs to."""
    return np.arange(layout.label_cells) // math.ceil(math.sqrt(layout.label_cells))


def label_cells(layout: Layout) -> ClippedSum:
    """Cells, then runs. A cumulative count thus gathers the noise of far fewer draws than it has cells."""
    runs = layout.label_cells + runs_of_cells(layout)
    return cells(lambda batch: np.append(batch.y, runs[batch.y]), 2, int(runs[-1]) + 1)


def histograms(layout: Layout, edges: Floats) -> ClippedSum:
    """`edges` has a row of inner edges for each number. A missing number is in no bin."""
    numbers, bins = np.flatnonzero(columns_of(layout).is_number), edges.shape[1] + 1

    def cells_of(batch: Rows) -> Ints:
        values = batch.x[:, numbers]
        found = np.tile(np.arange(len(numbers), dtype=np.int64) * bins, (len(values), 1))
        for edge in edges.T:
            found += values >= edge
        return np.asarray(found[~np.isnan(values)])

    return cells(cells_of, len(numbers), len(numbers) * bins)


def box_weights(columns: Columns) -> Floats:
    weights = np.where(columns.is_number, 1.0, math.sqrt(1 / 2))
    weights[columns.flags] = math.sqrt(3 / 4)
    return weights


def box(layout: Layout) -> ClippedSum:
    """The first look, which knows only the schema's bounds. Each column maps to a set of diameter 1.

    A number v in [-1/2, 1/2] becomes the point (v, 1/2 - 2 v^2), and a missing one (0, 0). All of these lie
    within 1/2 of the origin, so the squares come at no cost beyond that of the means.
    """
    columns = columns_of(layout)
    numbers, weights = columns.is_number, box_weights(columns)

    def total(batch: Rows) -> Floats:
        values = np.clip((batch.x - columns.low) / columns.span, 0, 1) - numbers / 2
        missing = np.isnan(values)
        values[missing] = 0
        values[:, columns.flags] = missing[:, columns.flagged]
        first = values.sum(axis=0)
        # Without a flag, nothing could take the missing rows out of the squares, so they count as v = 0.
        present = np.full(len(first), float(len(values)))
        present[columns.flagged] -= first[columns.flags]
        return np.append(first * weights, (present / 2 - 2 * np.einsum("ij,ij->j", values, values))[numbers])

    categories = columns.count - numbers.sum()
    radius = math.sqrt(numbers.sum() / 4 + len(columns.flags) / 2 + categories / 2)
    return ClippedSum(total, len(numbers) + int(numbers.sum()), radius, math.sqrt(columns.count))


def means(scaling: Scaling, radius: float) -> ClippedSum:
    def total(batch: Rows) -> Floats:
        return np.asarray(clip(scaling.standardise(batch.x), radius).sum(axis=0))

    view = {"centre": scaling.centre, "scale": scaling.scale, "radius": np.array([radius])}
    return ClippedSum(total, len(scaling.centre), radius, 2 * radius, view)


def squares(scaling: Scaling, radius: float) -> ClippedSum:
    """Squares are never negative, so two rows' terms are at most a right angle apart."""
    numbers = scaling.columns.is_number

    def total(batch: Rows) -> Floats:
        return np.asarray(clip(scaling.standardise(batch.x)[:, numbers] ** 2, radius).sum(axis=0))

    return ClippedSum(total, int(numbers.sum()), radius, math.sqrt(2) * radius)


@lru_cache(maxsize=4)
def class_codes(layout: Layout) -> Floats:
    """A unit vector for each class. What all share measures the mean row, and the rest how classes differ.

    A continuous label's classes are ordered, so neighbours get similar codes, and the trend the least noise.
    """
    places = np.arange(len(layout.classes))
    steps, most = np.abs(places[:, None] - places), max(len(places) - 1, 1)
    likeness = 1 - steps / most if layout.label_bounds else np.where(steps, (most - 1) / (2 * most), 1.0)
    codes = bounded(likeness, 0, power=0.5)
    return np.asarray(codes / np.linalg.norm(codes, axis=1, keepdims=True))


def _of_products(total: Points, size: int, squared_length: float, view: Mapping[str, Floats]) -> ClippedSum:
    """For terms v v'. |v v' - w w'|^2 = |v|^4 + |w|^4 - 2 (v . w)^2, and `pack` keeps that norm."""
    return ClippedSum(total, size, squared_length, math.sqrt(2) * squared_length, view)


def scatter(scaling: Scaling, origin: Floats, variance: float, radius: float) -> ClippedSum:
    """One matrix holds the covariance, each class's sum and each class's count.

    That needs less noise than three queries would, as no row can be the worst case for all three.
    """
    layout = scaling.layout
    codes = SCATTER_LIFT * radius * class_codes(layout)

    def total(batch: Rows) -> Floats:
        rows = clip(projected(scaling.winsorise(batch.x), layout) - origin, radius)
        v = np.hstack([rows, codes[scaling.classes(batch.y)]])
        return pack(v.T @ v)

    view = {"origin": origin, "variance": np.array([variance]), "radius": np.array([radius])}
    return _of_products(total, packed_size(len(origin) + len(codes)), (1 + SCATTER_LIFT**2) * radius**2, view)


def class_scatters(scaling: Scaling, basis: Floats, centres: Floats, radius: float) -> ClippedSum:
    """A matrix for each class, absent ones too. Rows of different classes fill different ones."""
    classes, k = centres.shape

    def total(batch: Rows) -> Floats:
        y = scaling.classes(batch.y)
        rows = clip(scaling.winsorise(batch.x) @ basis - centres[y], radius)
        v, found = (
            np.hstack([np.full((len(y), 1), CLASS_LIFT * radius), rows]),
            np.zeros((classes, k + 1, k + 1)),
        )
        for label in np.flatnonzero(np.bincount(y)):
            members = v[y == label]
            found[label] = members.T @ members
        return pack(found).ravel()

    size, view = classes * packed_size(k + 1), {"radius": np.array([radius])}
    return _of_products(total, size, (1 + CLASS_LIFT**2) * radius**2, view)


def farthest_corner(predictions: Floats) -> Floats:
    """For each row, the longest residual that any class could give."""
    points = corners(predictions.shape[1] + 1)
    nearest = (predictions @ points.T).min(axis=1)
    lengths: Floats = np.sqrt(np.sum(predictions**2, axis=1) - 2 * nearest + points[0] @ points[0])
    return lengths


def gradient(residuals: Residuals, size: int, radius: float) -> ClippedSum:
    """`residuals` gives rows z, their residuals e, and the longest e that any label could give each.

    Clipping z e' would mute a rare class, and pull the sum away from 0 even where the model is right. So a
    row's weight is the largest at which no label could take the product out of the ball.
    """

    def total(batch: Rows) -> Floats:
        z, errors, longest = residuals(batch)
        longest = np.maximum(longest, np.linalg.norm(errors, axis=1))
        weights = radius / np.maximum(np.linalg.norm(z, axis=1) * longest, radius)
        return np.asarray(z.T @ (errors * weights[:, None])).ravel()

    return ClippedSum(total, size, radius, 2 * radius)
