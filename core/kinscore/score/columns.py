"""Which columns differ most between two sites, from their noised moments."""

import math

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.estimate.frame import Frame
from kinscore.privacy.release import ColumnRelease
from kinscore.result import ColumnDifference
from kinscore.rows import Layout
from kinscore.score.hints import Hint, SiteColumns, hint_for

_MOST_COLUMNS = 8
_LEAST_SIZE = 0.05
_LEAST_VARIANCE = 1e-6
_HINT_FROM = 0.4
_UNIT_PRIORITY = 3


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
        size = float(sizes[column])
        if size >= _LEAST_SIZE:
            hint = Hint(None)
            if size >= _HINT_FROM:
                hint = hint_for(layout, np.flatnonzero(owner == column), first, second, frame.centre)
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
        present,
        mean,
        np.sqrt(moments.mean_noise**2 + sampling),
        spread,
        np.sqrt(spread_noise**2 + 2 * sampling + far / rows),
    )
