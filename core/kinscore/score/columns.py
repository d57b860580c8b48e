"""Which columns differ most between two sites, from their noised moments."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Arrays, Floats, Ints, expect
from kinscore.errors import ProtocolError
from kinscore.estimate.columns import ColumnMoments
from kinscore.estimate.frame import Frame
from kinscore.privacy.measurement import MOST_ROWS
from kinscore.result import ColumnDifference
from kinscore.rows import Layout
from kinscore.score.hints import Hint, SiteColumns, hint_for

_MOST_COLUMNS = 8
_LEAST_SIZE = 0.05
_LEAST_VARIANCE = 1e-6
_HINT_FROM = 0.4
_UNIT_PRIORITY = 3


@dataclass(frozen=True, eq=False)
class ColumnRelease:
    """One site's noised column moments. It names columns, so it crosses the coordinator only sealed."""

    rows: int
    moments: ColumnMoments
    absent: NDArray[np.bool_]
    """The features of the columns that the site declares it lacks."""

    def to_arrays(self) -> Arrays:
        rows, absent = np.array([self.rows], dtype=np.int64), self.absent.astype(np.uint8)
        return {"rows": rows, "moments": self.moments.stacked(), "absent": absent}

    @classmethod
    def from_arrays(cls, arrays: Arrays, layout: Layout) -> Self:
        what, features = "A column release", len(layout.features)
        # One that an older release stored declares nothing.
        arrays = {"absent": np.zeros(features, np.uint8), **arrays}
        shapes = {"rows": (np.int64, (1,)), "moments": (np.float64, (4, features))}
        expect(arrays, {**shapes, "absent": (np.uint8, (features,))}, what)
        if not 1 <= (rows := int(arrays["rows"][0])) <= MOST_ROWS:
            raise ProtocolError(f"{what} claims {rows} rows.")
        return cls(rows, ColumnMoments.from_stacked(arrays["moments"], what), arrays["absent"] > 0)


def column_view(
    layout: Layout, frame: Frame, name_a: str, a: ColumnRelease, name_b: str, b: ColumnRelease
) -> tuple[ColumnDifference, ...]:
    """The columns that differ by more than noise and sampling explain: a likely unit error, then the largest.

    A size is the distance between the two sites' means and standard deviations in pooled standard
    deviations, less what chance could give to the luckiest of all the columns.
    """
    first, second = _site(name_a, a, frame), _site(name_b, b, frame)
    columns, names = frame.columns, [feature.column for feature in layout.features]
    index = {name: i for i, name in enumerate(dict.fromkeys(names))}
    owner = np.array([index[name] for name in names])
    # The frame's least scale would hide a column whose bounds are loose, as a wrong unit makes them.
    variance = np.where(columns.is_number, np.maximum(frame.variance, _LEAST_VARIANCE), frame.scale**2)
    # A number says nothing where one of the sites hardly records it; its `missing` feature speaks then.
    weight = np.minimum(first.present, second.present) / variance
    of_means = _beyond_chance(
        owner, weight * (first.mean - second.mean) ** 2, weight * (first.mean_error**2 + second.mean_error**2)
    )
    weight = weight * columns.is_number
    of_spreads = _beyond_chance(
        owner,
        weight * (first.spread - second.spread) ** 2,
        weight * (first.spread_error**2 + second.spread_error**2),
    )
    sizes = np.sqrt(of_means + of_spreads)

    found = []
    for name, column in index.items():
        size, features = float(sizes[column]), np.flatnonzero(owner == column)
        declared = a.absent[features[0]] != b.absent[features[0]]
        if declared or size >= _LEAST_SIZE:
            hint = hint_for(layout, features, first, second) if declared or size >= _HINT_FROM else Hint(None)
            # Pooled scales cap a size near 2, so a wrong unit would only tie with any large, real shift.
            rank = -round(size * (_UNIT_PRIORITY if hint.is_unit else 1), 9)
            found.append((rank, name, ColumnDifference(column=name, size=size, hint=hint.text)))
    return tuple(difference for *_, difference in sorted(found)[:_MOST_COLUMNS])


def _beyond_chance(owner: Ints, squares: Floats, variances: Floats) -> Floats:
    """Each column's sum of squared gaps, less Laurent and Massart's bound on what errors alone would give."""
    largest = np.zeros(owner.max() + 1)
    np.maximum.at(largest, owner, variances)
    surprise = math.log(2 * len(largest)) / 2 + 0.7
    chance = np.bincount(owner, variances) + 2 * surprise * largest
    chance += 2 * np.sqrt(surprise * np.bincount(owner, variances**2))
    beyond: Floats = np.maximum(np.bincount(owner, squares) - chance, 0)
    return beyond


def _site(name: str, release: ColumnRelease, frame: Frame) -> SiteColumns:
    moments = release.moments
    mean, variance = np.clip(moments.mean, 0, 1), np.clip(moments.variance, 0, 1 / 4)
    present = frame.columns.present_share(mean)
    rows = np.maximum(release.rows * present, 1)
    # The pooled variance stands in where a site's own is 0 by chance.
    sampling = np.maximum(variance, frame.variance / 4) / rows
    # Where nearly all rows sit at one bound, a single far row decides the spread. So can a lone wild value.
    rarity = frame.variance / (frame.variance + 10 * np.minimum(frame.centre, 1 - frame.centre) ** 2 + 1e-12)
    far = np.minimum(0.4 * rarity + 0.05, frame.variance * rows / 8)
    spread = np.sqrt(variance)
    spread_noise = np.sqrt(variance + moments.variance_noise) - spread
    return SiteColumns(
        name,
        release.absent,
        present,
        mean,
        np.sqrt(moments.mean_noise**2 + sampling),
        spread,
        np.sqrt(spread_noise**2 + 2 * sampling + far / rows),
    )
