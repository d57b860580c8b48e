"""A time-to-event label as two plain classes, by a site's own noised censoring curve.

Let G(t) be the chance that follow-up lasts to t, and T the horizon. A row that had no event by T is known to
be so with chance G(T), and one with an event at t with chance G(t). Weights of 1 / G undo that (Robins and
Rotnitzky, 1992). Keeping an event with chance G(T) / G(t) does the same without weights: what is left is a
fair sample of the site, as if none of it had been censored. Every later release reads it as any two classes.

Given the noised curve, a row's own values decide whether it is kept. So adding, removing or replacing a
person adds, removes or replaces at most one kept row, and no later sensitivity changes.
"""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Arrays, Floats, Ints
from kinscore.hashing import levels, mix
from kinscore.privacy import noise, sums
from kinscore.privacy.budget import Budget
from kinscore.privacy.measurement import usable_count
from kinscore.privacy.queries import CENSORING, COUNT
from kinscore.privacy.scaling import columns_of
from kinscore.rows import TIME_MARGIN, Dataset, Layout, Rows

LEAST_FOLLOWED = 0.2
"""Below this G(T), follow-up is too short. It is a cap of 5 on the weights."""
_CLEAR_OF_NOISE = 3
"""Standard deviations by which a count of rows still followed must exceed 0."""
_EXACT_STEPS, _MOST_STEPS = 2**14, 64
_STEP_ERROR = 1 / 8
"""The share of a step's events that its width may misweigh, where follow-up ends for many rows at once."""


@dataclass(frozen=True, eq=False)
class Curve:
    """A site's noised counts, on equal steps up to the horizon. `rows` is noised too."""

    events: Floats
    censored: Floats
    rows: int
    noise: float

    @cached_property
    def _followed(self) -> Floats:
        """The rows still followed after each step."""
        return self.rows - np.cumsum(self.events + self.censored)

    @cached_property
    def _stay(self) -> Floats:
        """G at each edge of the steps, by the life table's estimate."""
        # Without noise a step holds one time, and events come first in it, as for Kaplan and Meier.
        at_risk = self._followed + self.censored + self.events * (0.5 if self.noise else 0)
        # Negative counts stay as they are until they are summed: raising each to 0 would invent censoring.
        hazard = np.clip(self.censored / np.maximum(at_risk, max(self.noise, 1)), -1, 1)
        stay: Floats = np.clip(np.sort(np.cumprod(np.append(1, 1 - hazard)))[::-1], 0, 1)
        return stay

    @cached_property
    def reach(self) -> float:
        """The share of the horizon to which enough rows are followed. Below 1, follow-up is too short."""
        enough = (self._stay[1:] >= LEAST_FOLLOWED) & (self._followed > _CLEAR_OF_NOISE * self.noise)
        return float(np.flatnonzero(np.append(True, enough))[-1]) / len(enough)

    @property
    def kept(self) -> int:
        """About how many rows stand for the site."""
        if self.reach < 1:
            return self.rows
        return min(max(round(self._followed[-1] + self.events @ self.chances), 2), self.rows)

    @cached_property
    def chances(self) -> Floats:
        """G(T) / G(t) for an event in each step."""
        at_event = (self._stay[:-1] + self._stay[1:]) / 2 if self.noise else self._stay[:-1]
        chances: Floats = self._stay[-1] / np.maximum(at_event, LEAST_FOLLOWED)
        return np.clip(chances, LEAST_FOLLOWED, 1)

    def weights(self, batch: Rows, layout: Layout) -> Floats:
        """Each row's chance of being kept, which serves as its weight too. It is 0 for an unknown class."""
        steps = len(self.events)
        return np.concatenate([self.chances, np.zeros(steps), [1]])[_cells(batch, layout, steps)]

    def to_arrays(self) -> Arrays:
        return {
            "counts": np.stack([self.events, self.censored]),
            "scalars": np.array([self.rows, self.noise]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        rows, deviation = arrays["scalars"].tolist()
        return cls(arrays["counts"][0], arrays["counts"][1], int(rows), deviation)


def grid_steps(rows: float, rho: float) -> int:
    """As many as make the noise on a sum over all steps equal to the error from their width."""
    if math.isinf(rho):
        return _EXACT_STEPS
    balanced = (_STEP_ERROR * rows / noise.deviation(math.sqrt(2), rho)) ** (2 / 3)
    return int(np.clip(round(balanced), 2, _MOST_STEPS))


def measure_curve(dataset: Dataset, budget: Budget) -> Curve:
    """Count each row by how and when its follow-up ended."""
    count = budget.measure(COUNT, dataset, sums.count())
    steps = grid_steps(usable_count([count]), budget.rho(CENSORING))
    by_cell = sums.cells(lambda batch: _cells(batch, dataset.layout, steps), 1, 2 * steps + 1)
    found = budget.measure(CENSORING, dataset, by_cell)
    rows = round(usable_count([count, found]))
    counts = found.sums + (rows - found.sums.sum()) / len(found.sums)
    return Curve(counts[:steps], counts[steps:-1], rows, found.noise)


def _shares_of_horizon(batch: Rows, layout: Layout) -> Floats:
    assert batch.time is not None and layout.horizon is not None
    return np.minimum(batch.time, 2 * layout.horizon) / layout.horizon


def _cells(batch: Rows, layout: Layout, steps: int) -> Ints:
    """Events by step, then censored rows by step, then one cell for those who reach the horizon without."""
    share = _shares_of_horizon(batch, layout)
    step = np.minimum((share + TIME_MARGIN) * steps, steps - 1).astype(np.int64)
    return np.where(batch.y == 1, step, np.where(share < 1 - TIME_MARGIN, steps + step, 2 * steps))


@dataclass(frozen=True, eq=False)
class AtHorizon:
    """The rows that stand for a site at the horizon: a `Dataset` with two plain classes.

    Where follow-up is too short, it holds all rows, and its classes are no ground for any advice.
    """

    source: Dataset
    curve: Curve
    chosen: NDArray[np.bool_] = field(repr=False)

    @property
    def rows(self) -> int:
        return int(self.chosen.sum())

    def __getattr__(self, name: str) -> Any:
        """All else is the source's."""
        return getattr(object.__getattribute__(self, "source"), name)

    def batches(self) -> Iterator[Rows]:
        start = 0
        for batch in self.source.batches():
            kept, start = self.chosen[start : start + len(batch.y)], start + len(batch.y)
            if kept.any():
                yield Rows(batch.x[kept], batch.y[kept], batch.position[kept])


def at_horizon(dataset: Dataset, curve: Curve) -> AtHorizon:
    """The rows whose lot is within their chance. It spends nothing, and gives the same rows on every call."""
    keys, chances = [np.zeros(0, "S16")], [np.zeros(0)]
    for batch in dataset.batches():
        keys.append(_keys(batch, dataset.layout, exact=curve.noise > 0))
        chances.append(curve.weights(batch, dataset.layout))
    priority = _lots(np.concatenate(keys)) / np.maximum(np.concatenate(chances), 1e-30)
    chosen = (priority <= 1) | (curve.reach < 1)
    if not curve.noise:
        # With nothing to hide, the count need not be left to chance.
        chosen[:] = False
        chosen[np.argsort(priority, kind="stable")[: curve.kept]] = True
    return AtHorizon(dataset, curve, chosen)


def _keys(batch: Rows, layout: Layout, *, exact: bool) -> NDArray[np.bytes_]:
    """A hash of each row's features and outcome.

    Privacy needs it `exact`, and long: unequal rows under one key would pass their lots on when one is
    replaced. Without noise it is coarse instead, so that units and the columns' order do not change it.
    """
    outcome = np.column_stack([_shares_of_horizon(batch, layout), batch.y])
    values: NDArray[np.generic] = np.hstack([batch.x, outcome])
    if not exact:
        columns = columns_of(layout)
        values = np.hstack([np.sort(levels(batch.x, columns.low, columns.span)), levels(outcome, 0, 1)])
    digests = (hashlib.blake2b(row.tobytes(), digest_size=16 if exact else 8).digest() for row in values)
    return np.array(list(digests), "S16")


def _lots(keys: NDArray[np.bytes_]) -> Floats:
    """A number from 0 to 1 for each row. Equal rows draw different ones, by their rank among equals."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), dtype=np.uint64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return (mix(keys.view("<u8")[::2] + ranks) + 1.0) / 2.0**64
