"""The frame: the scale, the label space and the pooled estimates that all sites of a study share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from kinscore.arrays import Arrays, Floats, Ints, expect, nest, unnest
from kinscore.errors import ProtocolError
from kinscore.estimate.columns import LARGEST_FIGURE, ColumnMoments
from kinscore.privacy.queries import FRAME_ROUNDS as FRAME_ROUNDS
from kinscore.privacy.scaling import (
    Columns,
    Scaling,
    columns_of,
    corners,
    label_values,
    outputs,
    scatter_width,
)
from kinscore.rows import Layout, Rows

FORMAT = 2
LABEL_DIMENSIONS = 5
MOST_AXES = 48
BINS = 13
LEAST_SCALE = 1 / 20
"""Of a column's public range. Without it, near-constant columns decide the score."""
LEAST_FLAG_SCALE = 1 / 5
"""For categories and missingness, where a scale of 1/20 would let one rare value outweigh 400 columns."""
LEAST_LABEL_SCALE = 1e-3


def basis_width(layout: Layout) -> int:
    return min(len(layout.features), LABEL_DIMENSIONS) * layout.labelled


@dataclass(frozen=True, eq=False)
class Population:
    """What a typical site is like. Rows are winsorised, and projected if they are wide."""

    mean: Floats
    """Of the features, in their ranges. It has less noise than the centre, which was fixed earlier."""
    covariance: Floats
    """Within a site."""
    mix: Floats
    offsets: Floats
    """Each class's mean, less that of its site."""
    noise: Floats
    """One figure: the standard deviation of the noise on an entry of the covariance, before shrinking."""


@dataclass(frozen=True, eq=False)
class PooledModel:
    """A rough linear model of all sites' rows. It only anchors each site's gradient."""

    axes: Floats
    """Takes winsorised rows to unnamed directions, which are uncorrelated over the pooled rows."""
    variances: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class Histograms:
    shares: Floats
    """For each number, each bin's share of all rows."""
    noise: Floats


@dataclass(frozen=True, eq=False)
class Frame:
    """What the rounds so far have settled. It follows from the sites' releases and the schema alone."""

    layout: Layout
    rounds: int
    moments: ColumnMoments
    """The pooled means and variances after round 1. `centre` and `scale` make them safe to use."""
    basis: Floats
    """Takes winsorised rows to the label space: one row for each feature. Empty until the last round."""
    cell_classes: Ints
    """The class of each cell of a continuous label; empty for any other label."""
    target_centre: Floats = field(default_factory=lambda: np.zeros(0))
    target_scale: float = 1.0
    """Of a continuous label, both are in its public range."""
    population: Population | None = None
    model: PooledModel | None = None
    histograms: Histograms | None = None

    @cached_property
    def columns(self) -> Columns:
        return columns_of(self.layout)

    @cached_property
    def centre(self) -> Floats:
        """Where each feature's pooled mean lies in its public range, from 0 to 1."""
        return self.moments.plausible_mean(self.columns)

    @cached_property
    def variance(self) -> Floats:
        """In squared ranges, and never below its noise's standard deviation."""
        moments = self.moments
        of_numbers = np.clip(np.maximum(moments.variance, moments.variance_noise), 0, 1 / 4)
        return np.where(self.columns.is_number, of_numbers, self.centre * (1 - self.centre))

    @cached_property
    def scale(self) -> Floats:
        """In ranges. A column's categories share one scale, so that the column counts once."""
        columns = self.columns
        of_flags = np.maximum(columns.block_sums(self.variance), self.moments.mean_noise)
        of_flags = np.clip(np.sqrt(of_flags), LEAST_FLAG_SCALE, 1)
        return np.where(columns.is_number, np.maximum(np.sqrt(self.variance), LEAST_SCALE), of_flags)

    @cached_property
    def total_variance(self) -> float:
        """The expected squared norm of a standardised row."""
        present = self.columns.present_share(self.centre)
        return float(np.sum(present * self.variance / self.scale**2))

    @cached_property
    def blur(self) -> float:
        """The share of a typical column's squared scale that noise leaves in doubt, from 0 to 1."""
        columns, moments = self.columns, self.moments
        doubt = moments.mean_noise**2 + np.where(columns.is_number, moments.variance_noise, 0)
        doubt = np.minimum(columns.block_sums(doubt) / self.scale**2, 1)
        return float(np.average(doubt, weights=1 / columns.block_sums(np.ones(len(doubt)))))

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling(self.layout, self.centre, self.scale, self.cell_classes)

    @cached_property
    def sample_scaling(self) -> Scaling:
        """About the best estimate of the pooled mean. Seen from anywhere else, all rows seem more alike."""
        centre = np.clip(self.population.mean, 0, 1) if self.population else self.centre
        return Scaling(self.layout, centre, self.scale, self.cell_classes)

    def standardise(self, x: Floats) -> Floats:
        return self.scaling.standardise(x)

    def winsorise(self, x: Floats) -> Floats:
        return self.scaling.winsorise(x)

    def classes(self, y: Ints) -> Ints:
        return self.scaling.classes(y)

    @property
    def axes(self) -> Floats:
        assert self.model
        return self.model.axes

    def targets(self, batch: Rows) -> Floats:
        """Each row's label as numbers to predict, less the pooled mean. A continuous one is also scaled."""
        if self.layout.label_bounds:
            return (label_values(batch, self.layout)[:, None] - self.target_centre) / self.target_scale
        return np.asarray(corners(len(self.layout.classes))[batch.y] - self.target_centre)

    def to_arrays(self) -> Arrays:
        return {
            "format": np.array([FORMAT], dtype=np.int64),
            "rounds": np.array([self.rounds], dtype=np.int64),
            "moments": self.moments.stacked(),
            "basis": self.basis,
            "cell_classes": self.cell_classes,
            "target": np.append(self.target_centre, self.target_scale),
            **nest({name: vars(part) for name in _PARTS if (part := getattr(self, name))}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, layout: Layout) -> Self:
        header = dict.fromkeys(("format", "rounds"), (np.int64, (1,)))
        expect({name: arrays[name] for name in header if name in arrays}, header, "A frame's header")
        if arrays["format"][0] == 1:
            arrays = _from_format_1(arrays, layout)
        version, rounds = int(arrays["format"][0]), int(arrays["rounds"][0])
        if version != FORMAT:
            raise ProtocolError(f"The frame has format {version}, and this kinscore reads {FORMAT}.")
        if not 1 <= rounds <= FRAME_ROUNDS:
            raise ProtocolError(f"A frame has 1 to {FRAME_ROUNDS} rounds, not {rounds}.")
        floats = _shapes(layout, rounds, set(unnest(arrays)[1]))
        shapes = {name: (np.float64, shape) for name, shape in floats.items()}
        expect(arrays, {**header, **shapes, "cell_classes": (np.int64, (layout.label_cells,))}, "A frame")
        cell_classes, (*centre, scale) = arrays["cell_classes"], arrays["target"].tolist()
        if np.any((cell_classes < 0) | (cell_classes >= len(layout.classes))):
            raise ProtocolError("The frame names a class that the schema lacks.")
        too_large = (np.any(np.abs(arrays[name]) > _LARGEST.get(name, LARGEST_FIGURE)) for name in floats)
        if scale < LEAST_LABEL_SCALE or any(too_large):
            raise ProtocolError("The frame holds a figure that is out of range.")
        moments = ColumnMoments.from_stacked(arrays["moments"], "A frame")
        parts: dict[str, Any] = {name: _PARTS[name](**part) for name, part in unnest(arrays)[1].items()}
        return cls(layout, rounds, moments, arrays["basis"], cell_classes, np.array(centre), scale, **parts)


MOST_WEIGHT, MOST_OFFSET, MOST_VARIANCE = 1e3, 1e3, 1e5
_LARGEST = {
    "basis": 1e2,
    "model/axes": 1.001,
    "model/weights": MOST_WEIGHT,
    "population/mean": 1.001,
    "population/covariance": 1.001 * MOST_VARIANCE,
    "population/mix": 1.001,
    "population/offsets": MOST_OFFSET,
}
"""Rows are multiplied by these, or by what follows from them. Huge ones would magnify rounding errors, which
depend on a row's place among the others. One person could then move many rows' terms."""
_PARTS = {"population": Population, "model": PooledModel, "histograms": Histograms}


def _shapes(layout: Layout, rounds: int, parts: set[str]) -> dict[str, tuple[int, ...]]:
    features, width, axes = len(layout.features), scatter_width(layout), min(len(layout.features), MOST_AXES)
    optional = {
        "population/mean": (features,),
        "population/covariance": (width, width),
        "population/mix": (len(layout.classes),),
        "population/offsets": (len(layout.classes), width),
        "population/noise": (1,),
        "model/axes": (features, axes),
        "model/variances": (axes,),
        "model/weights": (axes, outputs(layout)),
        "histograms/shares": (int(columns_of(layout).is_number.sum()), BINS),
        "histograms/noise": (1,),
    }
    return {
        "moments": (4, features),
        "basis": (features, basis_width(layout) * (rounds == FRAME_ROUNDS)),
        "target": (outputs(layout) + 1,),
        **{name: shape for name, shape in optional.items() if name.partition("/")[0] in parts},
    }


def _from_format_1(stored: Arrays, layout: Layout) -> Arrays:
    """It had four rounds and no population. A finished one still gives a site its own view and its export."""
    plain, groups = unnest(stored)
    if plain["rounds"][0] != 4:
        raise ProtocolError("An older release of kinscore left this frame unfinished. Submit a new study.")
    centre = np.clip(stored.get("label_centre/mean", np.zeros(outputs(layout))), -1, 1)
    scale = np.clip(stored.get("label_scale/scale", 1.0), LEAST_LABEL_SCALE, 1)
    parts: dict[str, Arrays] = {}
    if model := groups.get("pooled_model"):
        parts["model"] = {**model, "weights": np.clip(model.get("weights", []), -MOST_WEIGHT, MOST_WEIGHT)}
    if (counted := groups.get("histograms", {})).keys() == {"sums", "noise", "rows"}:
        rows = np.maximum(counted["rows"], 1)
        parts["histograms"] = {"shares": counted["sums"] / rows, "noise": counted["noise"] / rows}
    header = {"format": np.array([FORMAT]), "rounds": np.array([FRAME_ROUNDS])}
    return {**plain, **header, "target": np.append(centre, scale), **nest(parts)}
