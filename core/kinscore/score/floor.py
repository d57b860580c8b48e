"""A site's floor: what two samples of its own population cost to transport, at any two sizes."""

import math
from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats
from kinscore.score.sample import Sample
from kinscore.settings import Settings
from kinscore.transport.problem import Costs
from kinscore.transport.solve import solve

FEWEST_ROWS = 8
"""Below this a sample has no quarters to compare, and gives no floor."""
_ROWS_SPLIT = 1000
"""A smaller sample is split several times, for about the same work."""
_MOST_SPLITS = 4
_CONFLICT_EXPONENT = 0.4
"""How the conflict's floor grows as samples shrink."""


@dataclass(frozen=True)
class Floor:
    """Three figures of the sample. Those of real rows are exact, and rho does not cover them.

    Between samples of n and m rows the cost is taken to be c (1/n + 1/m)^exponent.
    """

    cost: float
    """Between the sample's halves, with each class at distance 0 from itself."""
    exponent: float
    conflict: float
    """What holding different classes at distance 1 adds to `cost`."""

    def at(self, own_rows: int, rows_a: int, rows_b: int) -> tuple[float, float]:
        """The cost and the conflict between samples of these sizes, from a sample of `own_rows`."""
        sparser = (1 / rows_a + 1 / rows_b) * own_rows / 4
        return self.cost * sparser**self.exponent, self.conflict * sparser**_CONFLICT_EXPONENT


def splits(sample_rows: int) -> int:
    return max(1, min(_MOST_SPLITS, round(_ROWS_SPLIT / sample_rows)))


def measure_floor(sample: Sample, costs: Costs, settings: Settings) -> Floor:
    """Transport between halves and between quarters of the sample. No other row is touched."""
    rows = len(sample.classes)
    if rows < FEWEST_ROWS:
        return Floor(0.0, 0.0, 0.0)
    unit = sample.unit.astype(np.float32)
    score_only = Costs(costs.feature_share, costs.labels[:1])

    def between(first: slice, second: slice, tables: Costs) -> Floats:
        a, b = order[first], order[second]
        transports = solve(
            unit[a] @ unit[b].T,
            sample.classes[a],
            sample.classes[b],
            tables,
            regularisation=settings.regularisation,
            solver=settings.solver,
        )
        return np.array([transport.cost for transport in transports])

    # The splits need not be secret, only unrelated to the sample's order. RandomState's stream is frozen.
    shuffler = np.random.RandomState(0)
    halves, quarters = [], []
    for _ in range(splits(rows)):
        order = shuffler.permutation(rows)
        halves.append(between(slice(0, None, 2), slice(1, None, 2), costs))
        quarters += [between(slice(i, None, 4), slice(i + 1, None, 4), score_only) for i in (0, 2)]
    half, quarter = np.mean(halves, axis=0), float(np.mean(quarters))
    exponent = math.log2((quarter + 1e-4) / (half[0] + 1e-4))
    return Floor(float(half[0]), min(max(exponent, 0.0), 1.0), max(float(half[-1] - half[0]), 0.0))
