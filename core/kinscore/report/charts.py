"""The geometry of the page's charts. The template draws them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinscore.advice.groups import gap, pairs_by_site, standing
from kinscore.report.gains import Gain
from kinscore.result import Histogram, PairResult, Result
from kinscore.text import number

_LEVELS = 7
_MOST_BINS = 10


@dataclass(frozen=True)
class Cell:
    shade: str
    """The CSS class of its colour."""
    pair: PairResult | None = None
    text: str = ""
    """The figure that the colour stands for."""


@dataclass(frozen=True)
class HeatMap:
    names: list[str]
    cells: list[list[Cell]]
    groups: list[tuple[int, int]]
    """Each group's first position and size."""
    legend: list[tuple[str, str]]
    """Each shade, with the least value that gets it."""

    def paths(self) -> dict[str, str]:
        """One SVG path for each shade: an element for each cell would make megabytes in a large study."""
        runs: dict[str, list[str]] = {}
        for y, row in enumerate(self.cells):
            x = 0
            for shade, run in itertools.groupby(cell.shade for cell in row):
                length = len(list(run))
                runs.setdefault(shade, []).append(f"M{x} {y}h{length}v1h-{length}z")
                x += length
        return {shade: "".join(parts) for shade, parts in runs.items()}

    def edges(self, row: int, column: int) -> str:
        """The sides of this cell that lie on a group's outline, as CSS classes."""
        for first, size in self.groups:
            last = first + size - 1
            if first <= row <= last and first <= column <= last:
                sides = {"n": row == first, "s": row == last, "w": column == first, "e": column == last}
                return " ".join(f"edge-{side}" for side, on in sides.items() if on)
        return ""


def heat_map(result: Result) -> HeatMap:
    names = clustered(result)
    pairs_of = pairs_by_site(result)
    largest = max(map(plotted, result.pairs))
    # A score has a fixed scale, on which slight differences must not look dark.
    top = max(largest, 0.3) if result.method == "ot" else largest

    def cell(name: str, peer: str) -> Cell:
        if (pair := pairs_of[name].get(peer)) is None:
            return Cell("self" if name == peer else "missing")
        level = max(plotted(pair), 0) / top if top > 0 else 0
        return Cell(f"level-{min(int(level * _LEVELS), _LEVELS - 1)}", pair, number(plotted(pair), 2))

    legend = [(f"level-{level}", number(top * level / _LEVELS, 2)) for level in range(_LEVELS)]
    groups = [(min(map(names.index, group)), len(group)) for group in result.groups or ()]
    cells = [[cell(name, peer) for peer in names] for name in names]
    return HeatMap(names, cells, groups, legend)


def clustered(result: Result) -> list[str]:
    """The sites with alike ones side by side, each group in one block, and the most typical first."""
    from scipy.cluster.hierarchy import linkage

    names = sorted(site.name for site in result.sites)
    if len(names) < 3 or not result.pairs:
        return names
    position = {name: index for index, name in enumerate(names)}
    group_of = {name: group for group in result.groups or () for name in group}
    scale = max(map(gap, result.pairs))
    # Gaps span at most 1 here, so the steps of 2 put groups first, then verdicts, and missing pairs last.
    distances = np.full((len(names), len(names)), 10.0)
    for pair in result.pairs:
        preference, size = standing(pair)[0], gap(pair)
        step = 0 if pair.b in group_of.get(pair.a, ()) else 2 * (preference + 1)
        a, b = position[pair.a], position[pair.b]
        distances[a, b] = distances[b, a] = step + (max(size, 0) / scale if scale > 0 else 0)
    remoteness = distances.mean(axis=1)
    clusters = [[index] for index in range(len(names))]
    for left, right, _, _ in linkage(distances[np.triu_indices(len(names), 1)], "average"):
        first, second = sorted(
            (clusters[int(left)], clusters[int(right)]), key=lambda c: remoteness[c].mean()
        )
        clusters.append(first + second)
    return [names[index] for index in clusters[-1]]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[float]

    def share(self, value: float) -> float:
        """A value off the scale is drawn at its end."""
        return (min(max(value, self.low), self.high) - self.low) / (self.high - self.low)

    def at(self, value: float) -> str:
        return f"{self.share(value):.1%}"


def axis(pairs: Sequence[PairResult]) -> Axis:
    """Round ticks over every interval and over 0, which is the floor."""
    values = [end for pair in pairs for end in (plotted(pair), *(pair.excess_interval or ()))]
    least_span = 0.1 if any(pair.excess is not None for pair in pairs) else 1e-6
    return rounded_axis(min(0, *values), max(least_span, *values))


def gain_axis(gains: Sequence[Gain]) -> Axis:
    """In log ratios, with ticks at round changes in error. A great harm must not squeeze the gains."""
    ends = [end for gain in gains for end in gain.interval or ()]
    low, high = math.expm1(min([-0.01, *ends])), math.expm1(min(max([0.01, *ends]), 1))
    changes = rounded_axis(low, min(high, max(-1.5 * low, 0.1)))
    ticks = [math.log1p(tick) for tick in changes.ticks if tick > -1]
    return Axis(math.log1p(max(changes.low, -0.99)), math.log1p(changes.high), ticks)


def histogram_rows(histogram: Histogram) -> list[tuple[str, float, float]]:
    """The bins in their order. Of very many, those in which the site differs most."""
    rows = list(zip(histogram.bins, histogram.own, histogram.pooled, strict=True))
    widest = sorted(rows, key=lambda row: -abs(row[1] - row[2]))[:_MOST_BINS]
    return [row for row in rows if row in widest]


def rounded_axis(low: float, high: float) -> Axis:
    magnitude = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if (high - low) / (magnitude * factor) <= 5)
    ticks = [step * index for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    margin = 0.05 * (high - low)
    return Axis(low - margin, high + margin, ticks)


def plotted(pair: PairResult) -> float:
    return pair.score if pair.excess is None else pair.excess
