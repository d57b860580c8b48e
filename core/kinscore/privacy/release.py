"""The rounds that build a frame. In each, every site releases noised sums, and one site pools them.

    round 0   column sums inside the schema's box, and a continuous label's counts -> a rough centre and scale
    round 1   column sums inside a ball round that centre                          -> the centre and scale
    round 2   the scatter of standardised rows, and each class's centred sum       -> eight directions
    round 3   the scatter along those                                              -> the label space

`rho` is always a site's whole budget, of which each step takes its share. Infinity turns off noise and
clipping, and leaves the pooled mean, standard deviation and principal directions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np

from kinscore.arrays import Arrays, Floats, Shapes, expect, nest, unnest
from kinscore.errors import ProtocolError
from kinscore.estimate.columns import LARGEST_FIGURE, ColumnMoments, columns_of
from kinscore.estimate.frame import FRAME_ROUNDS, Frame
from kinscore.privacy import column_sums, directions, label_cells
from kinscore.privacy.accounting import shares
from kinscore.privacy.column_sums import MOST_ROWS, ColumnSums
from kinscore.rows import Dataset, Layout

__all__ = ["FRAME_ROUNDS", "ColumnRelease", "Moments", "column_release", "pool", "release_moments"]

_COLUMN_ROUNDS = 2


@dataclass(frozen=True, eq=False)
class Moments:
    """One site's release in one round. It names columns, so it crosses the coordinator only sealed."""

    round: int
    rows: int
    columns: ColumnSums | None = None
    cells: Floats = field(default_factory=lambda: np.zeros(0))
    scatter: Floats = field(default_factory=lambda: np.zeros(0))
    scatter_noise: float = 0.0
    statistics: Mapping[str, Arrays] = field(default_factory=dict)
    """Each `Statistic` that travels with the round, by name."""

    def to_arrays(self) -> Arrays:
        if self.columns is not None:
            return {**self.columns.to_arrays(), "cells": self.cells, **nest(self.statistics)}
        rows = np.array([self.rows], dtype=np.int64)
        noise = np.array([self.scatter_noise])
        return {"rows": rows, "scatter": self.scatter, "noise": noise, **nest(self.statistics)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, layout: Layout, round: int) -> Self:
        _check_round(round)
        arrays, statistics = unnest(arrays)
        what = f"The release of round {round}"
        shapes: Shapes
        if round < _COLUMN_ROUNDS:
            shapes = {
                "sums": (np.float64, (5, len(layout.features))),
                "cells": (np.float64, (0 if round else layout.label_cells,)),
            }
        else:
            size = directions.release_size(layout, round)
            shapes = {"scatter": (np.float64, (size,)), "noise": (np.float64, (1,))}
        expect(arrays, {"rows": (np.int64, (1,)), **shapes}, what)
        rows = _checked_rows(arrays, what)
        if any(np.any(np.abs(arrays[name]) > LARGEST_FIGURE) for name in shapes):
            raise ProtocolError(f"{what} holds a figure that is out of range.")
        if round < _COLUMN_ROUNDS:
            sums = ColumnSums.from_arrays({name: arrays[name] for name in ("rows", "sums")}, layout)
            return cls(round, rows, sums, arrays["cells"], statistics=statistics)
        noise = float(arrays["noise"][0])
        return cls(round, rows, scatter=arrays["scatter"], scatter_noise=noise, statistics=statistics)


@dataclass(frozen=True, eq=False)
class ColumnRelease:
    """One site's noised column moments. It names columns, so it crosses the coordinator only sealed."""

    rows: int
    moments: ColumnMoments

    def to_arrays(self) -> Arrays:
        return {"rows": np.array([self.rows], dtype=np.int64), "moments": self.moments.stacked()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, layout: Layout) -> Self:
        what = "A column release"
        expect(arrays, {"rows": (np.int64, (1,)), "moments": (np.float64, (4, len(layout.features)))}, what)
        return cls(_checked_rows(arrays, what), ColumnMoments.from_stacked(arrays["moments"], what))


def release_moments(dataset: Dataset, frame: Frame | None, round: int, rho: float) -> Moments:
    """A site's release in `round`, given the frame that the round before gave. Each call spends anew."""
    _check_order(frame, round)
    share = shares(dataset.layout)
    spend = rho * share.rounds[round]
    if frame is None:
        cells = label_cells.release_counts(dataset, rho * share.label_cells)
        return Moments(round, dataset.rows, column_sums.in_box(dataset, spend), cells)
    if round < _COLUMN_ROUNDS:
        return Moments(round, dataset.rows, column_sums.in_ball(dataset, frame, spend))
    scatter, deviation = directions.release_scatter(dataset, frame, spend)
    return Moments(round, dataset.rows, scatter=scatter, scatter_noise=deviation)


def pool(layout: Layout, frame: Frame | None, round: int, moments: Sequence[Moments]) -> Frame:
    """The frame after `round`. It spends nothing, and any sites may take part in any round."""
    _check_order(frame, round)
    if not moments or any(part.round != round for part in moments):
        raise ProtocolError(f"Round {round} needs one or more releases, all of that round.")
    if frame is not None and round >= _COLUMN_ROUNDS:
        parts = [(part.rows, part.scatter, part.scatter_noise) for part in moments]
        return directions.with_directions(frame, *directions.pooled_scatter(parts))
    pooled = ColumnSums.total([part.columns for part in moments if part.columns]).moments(columns_of(layout))
    if frame is not None:
        return replace(frame, rounds=round + 1, moments=frame.moments.refined(pooled))
    cells = np.sum([part.cells for part in moments], axis=0)
    cell_classes = label_cells.classes_of_cells(cells, len(layout.classes))
    return Frame(layout, 1, pooled, np.zeros((len(layout.features), 0)), cell_classes)


def column_release(dataset: Dataset, frame: Frame, rho: float, own: Sequence[Moments]) -> ColumnRelease:
    """What a site shows its peers of its columns.

    `own` must hold every release that the site made for this frame under this `rho`. After all the rounds
    the answer follows from those, and costs nothing. Otherwise the rounds that it missed are spent here.
    """
    own = sorted(own, key=lambda part: part.round)
    sums = [part.columns for part in own if part.columns]
    if len(sums) < _COLUMN_ROUNDS:
        made = {part.round for part in own}
        share = shares(dataset.layout)
        unspent = sum(part for round, part in enumerate(share.rounds) if round not in made)
        sums.append(column_sums.in_ball(dataset, frame, rho * unspent))
    estimates = (part.moments(frame.columns) for part in sums)
    return ColumnRelease(dataset.rows, reduce(ColumnMoments.refined, estimates))


def _checked_rows(arrays: Arrays, what: str) -> int:
    rows = int(arrays["rows"][0])
    if not 1 <= rows <= MOST_ROWS:
        raise ProtocolError(f"{what} claims {rows} rows.")
    return rows


def _check_round(round: int) -> None:
    if not 0 <= round < FRAME_ROUNDS:
        raise ProtocolError(f"A frame has rounds 0 to {FRAME_ROUNDS - 1}, not {round}.")


def _check_order(frame: Frame | None, round: int) -> None:
    _check_round(round)
    if (frame.rounds if frame else 0) != round:
        raise ProtocolError(f"Round {round} needs the frame that the round before it gave.")
