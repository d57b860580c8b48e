"""The noised cost of matching one random half of a site's rows with another, beside that of its stand-ins.

Real rows lie in clusters and along curves that the model lacks, so they find closer partners. This one
figure measures by how much. It is the exact optimum of a problem in whole numbers, so it has no tolerance,
and its solver cannot fail. `docs/privacy.md` derives the sensitivity.
"""

from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.estimate.frame import Frame
from kinscore.privacy import noise
from kinscore.rows import Dataset
from kinscore.score.sample import directions_of

NAME = "matching"
MOST_PAIRS = 500
"""In one matching."""
_MOST_MATCHINGS = 2
_GRID = 2.0**12
"""Unit rows are rounded to this many steps, so every product and every sum of costs is an exact float."""
_UNCAPPED_SHARE = 0.95
_LEAST_CAP = 0.05


@dataclass(frozen=True)
class Matching:
    """Mean costs of 1 - cos, each cut off at one cap."""

    of_stand_ins: float
    of_rows: float
    noise: float


def release_matching(dataset: Dataset, frame: Frame, stand_ins: Floats, rho: float) -> Matching:
    """`stand_ins` are unit rows. They set the size of a half, and the cap, which lowers the sensitivity."""
    pairs = min(len(stand_ins) // 2, MOST_PAIRS)
    if not pairs:
        return Matching(0.0, 0.0, 1.0)
    halves = stand_ins[: 2 * pairs].reshape(2, pairs, -1)
    cap = max(float(np.quantile(matched_costs(halves, 1.0), _UNCAPPED_SHARE)), _LEAST_CAP)
    matchings = matchings_of(dataset.rows, pairs)
    chosen = _unit_rows(dataset, frame, choose(dataset.rows, 2 * pairs * matchings))
    total = sum(matched_costs(each, cap).sum() for each in chosen.reshape(matchings, 2, pairs, -1))
    noised, deviation = noise.add_noise(np.array([total / cap]), 1.0, rho, len(chosen))
    unit = cap / (pairs * matchings)
    return Matching(float(matched_costs(halves, cap).mean()), float(noised[0]) * unit, deviation * unit)


def matchings_of(rows: int, pairs: int) -> int:
    """They share no row, so together they have the sensitivity of one."""
    return min(rows // (2 * pairs), _MOST_MATCHINGS)


def choose(rows: int, count: int) -> Ints:
    """Indices among the usable rows. No seed and no value decides them, so the rows' order cannot matter."""
    return noise.generator().choice(rows, count, replace=False)


def matched_costs(halves: Floats, cap: float) -> Floats:
    """The costs of a cheapest one-to-one matching between two halves. Each lies from 0 to `cap`."""
    from scipy.optimize import linear_sum_assignment

    first, second = np.rint(halves * _GRID)
    costs = -first @ second.T
    costs += _GRID**2
    np.clip(costs, 0, np.floor(cap * _GRID**2), out=costs)
    matched: Floats = costs[linear_sum_assignment(costs)] / _GRID**2
    return matched


def _unit_rows(dataset: Dataset, frame: Frame, indices: Ints) -> Floats:
    unit, start = np.empty((len(indices), len(frame.centre))), 0
    for batch in dataset.batches():
        inside = (indices >= start) & (indices < start + len(batch.y))
        unit[inside] = directions_of(frame.standardise(batch.x[indices[inside] - start]))
        start += len(batch.y)
    return unit
