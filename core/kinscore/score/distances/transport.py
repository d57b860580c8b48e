"""The 2-Wasserstein distance, and the optimal transport dataset distance of Alvarez-Melis and Fusi."""

import math

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import SolverError
from kinscore.rows import Rows
from kinscore.score.distances.gaussian import Gaussian, squared_bures_wasserstein

_PIVOTS = 10**9


def wasserstein(a: Floats, b: Floats) -> float:
    """Between the features alone."""
    return _root_of_least_cost(a, b, None)


def otdd(a: Rows, b: Rows) -> float:
    """Moving a row also costs the squared Bures-Wasserstein distance between the two rows' classes."""
    (names_a, classes_a), (names_b, classes_b) = (np.unique(rows.y, return_inverse=True) for rows in (a, b))
    fits_a = [Gaussian.fit(a.x[a.y == name]) for name in names_a]
    fits_b = [Gaussian.fit(b.x[b.y == name]) for name in names_b]
    labels = np.array([[squared_bures_wasserstein(one, other) for other in fits_b] for one in fits_a])
    return _root_of_least_cost(a.x, b.x, labels[np.ix_(classes_a, classes_b)])


def _root_of_least_cost(a: Floats, b: Floats, label_cost: Floats | None) -> float:
    import ot

    # Far from the origin, |a|^2 + |b|^2 - 2ab would lose every digit.
    centre = (a.mean(axis=0) + b.mean(axis=0)) / 2
    a, b = a - centre, b - centre
    cost = ot.dist(a, b)
    if label_cost is not None:
        cost += label_cost
    # The simplex's own tolerance suits costs near 1.
    cost /= cost.max() or 1.0
    n, m = cost.shape
    plan, log = ot.emd(np.full(n, 1 / n), np.full(m, 1 / m), cost, numItermax=_PIVOTS, log=True)
    if log["warning"] is not None:
        raise SolverError(f"The exact transport between {n} and {m} rows did not finish. Use fewer rows.")
    # The plan's few moves are priced again by subtraction, so that equal rows cost exactly 0.
    i, j = np.nonzero(plan)
    moves = np.square(a[i] - b[j]).sum(axis=1) + (0.0 if label_cost is None else label_cost[i, j])
    return math.sqrt(plan[i, j] @ moves)
