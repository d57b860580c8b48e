"""POT's solvers: the exact one, and the fallback. Both hold dense float64 matrices."""

import warnings

import numpy as np

from kinscore.arrays import Floats
from kinscore.transport.kernel import TOLERANCE, Problem, measure
from kinscore.transport.problem import Transport

FALLBACK_ENTRIES = 5000**2
"""Past this, the fallback's dense matrices could exhaust a coordinator sized for the fast solver."""

_PIVOTS = 10**9
_FALLBACK_ROUNDS = 20
_FALLBACK_WORK = 5 * 10**9
"""Kernel entries times sweeps in a round, so that a hopeless solve ends in about a minute."""


def exact(problem: Problem) -> Transport:
    """The unregularised plan, by the network simplex."""
    import ot

    cost = problem.cost()
    n, m = cost.shape
    plan, log = ot.emd(np.full(n, 1 / n), np.full(m, 1 / m), cost, numItermax=_PIVOTS, log=True)
    error = np.abs(plan.sum(axis=1) - 1 / n).sum() + np.abs(plan.sum(axis=0) - 1 / m).sum()
    label_cost = sum(np.vdot(plan[rows], problem.label_cost(rows)) for rows in problem.blocks())
    # A simplex that stopped early has right marginals and a wrong cost.
    optimal = log["warning"] is None
    return Transport(float(np.vdot(plan, cost)), float(error) if optimal else np.inf, float(label_cost))


def fallback(problem: Problem, epsilon: float, start: Floats) -> Transport:
    """The same entropic plan as the fast solver's, by Sinkhorn sweeps from the potential where it stopped."""
    import ot

    n, m = problem.cosines.shape
    rows, columns = np.full(n, 1 / n), np.full(m, 1 / m)
    potential = start.copy() if np.isfinite(start).all() else np.zeros(m)
    sweeps = int(np.clip(_FALLBACK_WORK // (n * m), 10, 10_000))
    for _ in range(_FALLBACK_ROUNDS):
        # With the potentials taken out of the cost, no row or column of POT's kernel underflows.
        exponents = problem.exponents(slice(None), potential, epsilon)
        lift = -exponents.max(axis=0)
        reduced = np.minimum(-(exponents + lift), 300.0)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            _, log = ot.sinkhorn(
                rows, columns, reduced, 1.0, numItermax=sweeps, stopThr=TOLERANCE / (5 * m**0.5), log=True
            )
            potential += epsilon * (lift + np.log(log["v"]))
            transport = measure(problem, potential, epsilon)
        if not transport.marginal_error > TOLERANCE:
            break
    return transport
