"""The frame: the scale, and the label space, that all sites of a study share."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from kinscore.arrays import Arrays, Floats, Ints, expect, nest, unnest
from kinscore.errors import ProtocolError
from kinscore.estimate.columns import LARGEST_FIGURE, ColumnMoments, Columns, columns_of
from kinscore.rows import Layout, Rows

FRAME_ROUNDS = 4
LABEL_DIMENSIONS = 5
LEAST_SCALE = 1 / 20
"""Of a column's public range. Without it, near-constant columns decide the score."""
LEAST_FLAG_SCALE = 1 / 5
"""For categories and missingness, where a scale of 1/20 would let one rare value outweigh 400 columns."""
FARTHEST = 4.0
"""How many scales a feature may lie from the centre, on its way into the label space."""
WIDEST_COVARIANCE = 128
_CANDIDATE_DIMENSIONS = 8
_FORMAT = 1


def basis_width(layout: Layout, rounds: int) -> int:
    """How many directions a frame holds after so many rounds."""
    if not layout.labelled or rounds < FRAME_ROUNDS - 1:
        return 0
    return min(len(layout.features), LABEL_DIMENSIONS if rounds == FRAME_ROUNDS else _CANDIDATE_DIMENSIONS)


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


@dataclass(frozen=True, eq=False)
class Frame:
    """What the rounds so far have settled. It follows from the sites' releases and the schema alone."""

    layout: Layout
    rounds: int
    moments: ColumnMoments
    """The pooled means and variances, as estimated. `centre` and `scale` make them safe to use."""
    basis: Floats
    """Takes winsorised rows to the label space: one row for each feature."""
    cell_classes: Ints
    """The class of each cell of a continuous label; empty for any other label."""
    pooled: Mapping[str, Arrays] = field(default_factory=dict)
    """Each `Statistic` of the rounds so far, by name. A frame of version 1 has none."""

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

    def standardise(self, x: Floats) -> Floats:
        """Centre and scale rows. A missing number is filled with the centre."""
        z = x - self.columns.low
        z /= self.columns.span * self.scale
        z -= self.centre / self.scale
        z[np.isnan(z)] = 0
        return z

    def winsorise(self, x: Floats) -> Floats:
        """Standardised rows for the label space.

        Two or three extreme rows could otherwise make a principal direction of their own. A site without
        such rows has no variance along it, and all its classes would seem far from the other site's.
        """
        z = self.standardise(x)
        return np.clip(z, -FARTHEST, FARTHEST, out=z)

    def classes(self, y: Ints) -> Ints:
        return self.cell_classes[y] if self.layout.label_cells else y

    @property
    def axes(self) -> Floats:
        """Takes winsorised rows to the unnamed directions of the forecast."""
        return self.pooled["pooled_model"]["axes"]

    @property
    def target_centre(self) -> Floats:
        centre: Floats = np.clip(self.pooled["label_centre"]["mean"], -1, 1)
        return centre

    @property
    def target_scale(self) -> float:
        return (
            float(np.clip(self.pooled["label_scale"]["scale"][0], 1e-3, 1))
            if self.layout.label_bounds
            else 1.0
        )

    def targets(self, batch: Rows) -> Floats:
        """Each row's label as numbers to predict, less the pooled mean. A continuous one is also scaled."""
        from kinscore.privacy.targets import centred

        return centred(batch, self)

    def to_arrays(self) -> Arrays:
        return {
            "format": np.array([_FORMAT], dtype=np.int64),
            "rounds": np.array([self.rounds], dtype=np.int64),
            "moments": self.moments.stacked(),
            "basis": self.basis,
            "cell_classes": self.cell_classes,
            **nest(self.pooled),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, layout: Layout) -> Self:
        arrays, pooled = unnest(arrays)
        header = dict.fromkeys(("format", "rounds"), (np.int64, (1,)))
        expect({name: arrays[name] for name in header if name in arrays}, header, "A frame's header")
        version, rounds = int(arrays["format"][0]), int(arrays["rounds"][0])
        if version != _FORMAT:
            raise ProtocolError(f"The frame has format {version}, and this kinscore reads {_FORMAT}.")
        if not 1 <= rounds <= FRAME_ROUNDS:
            raise ProtocolError(f"A frame has 1 to {FRAME_ROUNDS} rounds, not {rounds}.")
        features = len(layout.features)
        shapes = {
            "moments": (np.float64, (4, features)),
            "basis": (np.float64, (features, basis_width(layout, rounds))),
            "cell_classes": (np.int64, (layout.label_cells,)),
        }
        expect(arrays, {**header, **shapes}, "A frame")
        cell_classes = arrays["cell_classes"]
        if np.any((cell_classes < 0) | (cell_classes >= len(layout.classes))):
            raise ProtocolError("The frame names a class that the schema lacks.")
        # Whether a sum overflows must not depend on a site's rows.
        if np.any(np.abs(arrays["basis"]) > LARGEST_FIGURE):
            raise ProtocolError("The frame's label space is out of range.")
        moments = ColumnMoments.from_stacked(arrays["moments"], "A frame")
        return cls(layout, rounds, moments, arrays["basis"], cell_classes, pooled)
