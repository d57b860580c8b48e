"""The noised cost of matching one random half of a site's rows with another, beside that of its stand-ins.

Real rows lie in clusters and along curves that the estimate lacks, so they find closer partners. This one
figure measures by how much. It is the exact optimum of a problem in whole numbers, so it has no tolerance,
and its solver cannot fail. `docs/privacy.md` derives the sensitivity.
"""

from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats
from kinscore.privacy import noise
from kinscore.privacy.budget import Budget
from kinscore.privacy.queries import MATCHING
from kinscore.privacy.scaling import Scaling, directions_of
from kinscore.rows import Dataset

MOST_PAIRS = 500
"""In one matching."""
_MOST_MATCHINGS = 2
_GRID = 2.0**12
"""Unit rows are rounded to this many steps, so every product and every sum of costs is an exact float."""
_UNCAPPED_SHARE = 0.9
_LEAST_CAP = 0.05


@dataclass(frozen=True)
class Matching:
    """Mean costs of 1 - cos, each cut off at one cap."""

    of_stand_ins: float
    of_rows: float
    noise: float


def measure_matching(
    dataset: Dataset, scaling: Scaling, stand_ins: Floats, rows: float, budget: Budget
) -> Matching:
    """`stand_ins` are two or more unit rows, and `rows` is the noised count. They set the sizes and cap."""
    pairs = min(len(stand_ins) // 2, MOST_PAIRS)
    halves = stand_ins[: 2 * pairs].reshape(2, pairs, -1)
    cap = max(float(np.quantile(matched_costs(halves, 1.0), _UNCAPPED_SHARE)), _LEAST_CAP)
    # Matchings share no row, so together they have the sensitivity of one.
    matchings = min(max(int(rows) // (2 * pairs), 1), _MOST_MATCHINGS)
    chosen = _random_rows(dataset, scaling, np.tile(halves, (matchings, 1, 1)).reshape(-1, halves.shape[-1]))
    total = sum(matched_costs(each, cap).sum() for each in chosen.reshape(matchings, 2, pairs, -1))
    noised, deviation = budget.spend(MATCHING, np.array([total / cap]), 1.0)
    unit = cap / (pairs * matchings)
    return Matching(float(matched_costs(halves, cap).mean()), float(noised[0]) * unit, deviation * unit)


def matched_costs(halves: Floats, cap: float) -> Floats:
    """The costs of a cheapest one-to-one matching between two halves. Each lies from 0 to `cap`."""
    from scipy.optimize import linear_sum_assignment

    first, second = np.rint(halves * _GRID)
    costs = -first @ second.T
    costs += _GRID**2
    np.clip(costs, 0, np.floor(cap * _GRID**2), out=costs)
    matched: Floats = costs[linear_sum_assignment(costs)] / _GRID**2
    return matched


def _random_rows(dataset: Dataset, scaling: Scaling, unit: Floats) -> Floats:
    """Deal random rows of the site into the places of `unit`. Where they run out, a stand-in stays.

    No seed and no value decides the deal. So one person more or fewer changes what one place holds.
    """
    indices, start = noise.generator().choice(max(dataset.rows, len(unit)), len(unit), replace=False), 0
    for batch in dataset.batches():
        inside = (indices >= start) & (indices < start + len(batch.y))
        unit[inside] = directions_of(scaling.standardise(batch.x[indices[inside] - start]))
        start += len(batch.y)
    return unit
