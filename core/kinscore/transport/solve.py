"""From a pair's cosines and label costs to converged transports."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints
from kinscore.errors import InputError, SolverError
from kinscore.transport import solver as reference
from kinscore.transport import solver_native, solver_pot
from kinscore.transport.kernel import TOLERANCE, Problem
from kinscore.transport.problem import Costs, Transport

__all__ = ["solve"]

_COSINE_SLACK = 0.01
"""Rounding, in fixed point above all, takes a cosine a little past 1. Far past it is a fault."""
_LOPSIDED = 1.5
"""Rows are balanced in closed form, so the longer side should be the rows. But turning costs a copy."""
_LEAST_REGULARISATION = 1e-6


def solve(
    cosines: NDArray[np.floating[Any]],
    classes_a: Ints,
    classes_b: Ints,
    costs: Costs,
    *,
    regularisation: float = 1e-3,
    solver: str = "fast",
) -> list[Transport]:
    """One transport with uniform weights for each of `costs.labels`.

    "fast" gives the entropic plan; "exact" gives the unregularised plan and ignores `regularisation`.
    Every result has a marginal error of at most 1e-5 in L1, or `SolverError` is raised.
    """
    if solver not in ("fast", "exact"):
        raise InputError(f'The solver must be "fast" or "exact", not "{solver}".')
    if not _LEAST_REGULARISATION <= regularisation < math.inf:
        raise InputError(
            f"The regularisation must be at least {_LEAST_REGULARISATION:g}, not {regularisation}."
        )
    cosines, classes_a, classes_b = np.asarray(cosines), np.asarray(classes_a), np.asarray(classes_b)
    labels = np.asarray(costs.labels, dtype=np.float64)
    _check(cosines, classes_a, classes_b, costs.feature_share, labels)

    problems = [Problem(cosines, classes_a, classes_b, float(costs.feature_share), table) for table in labels]
    if len(classes_b) > _LOPSIDED * len(classes_a):
        problems = [problem.transposed() for problem in problems]
    # Without labels, or with no weight on them, a pair's tables are all the same.
    distinct = {problem.labels.tobytes(): problem for problem in problems}
    work = list(distinct.values())
    found = map(solver_pot.exact, work) if solver == "exact" else _entropic(work, regularisation)

    transports = {}
    for key, transport in zip(distinct, found, strict=True):
        if not _converged(transport):
            way_out = (
                "Use the fast solver"
                if solver == "exact"
                else "Raise the regularisation, or use the exact solver"
            )
            raise SolverError(
                f"The transport between {len(classes_a)} and {len(classes_b)} rows did not converge: its "
                f"marginal error is {transport.marginal_error:.1e}, above {TOLERANCE:.0e}. {way_out}."
            )
        transports[key] = _within_range(transport)
    return [transports[problem.labels.tobytes()] for problem in problems]


def _entropic(problems: list[Problem], epsilon: float) -> Iterator[Transport]:
    """For each problem, the first of the compiled solver, the NumPy one and POT that converges."""
    compiled = solver_native.BUILT and problems and max(problems[0].cosines.shape) <= solver_native.MOST_ROWS
    attempts = solver_native.solve(problems, epsilon) if compiled else None
    for index, problem in enumerate(problems):
        if attempts and _converged(attempts[index][0]):
            yield attempts[index][0]
            continue
        transport, potential = reference.solve(problem, epsilon)
        if not _converged(transport) and problem.cosines.size <= solver_pot.FALLBACK_ENTRIES:
            transport = solver_pot.fallback(problem, epsilon, potential)
        yield transport


def _converged(transport: Transport) -> bool:
    return transport.marginal_error <= TOLERANCE and math.isfinite(transport.cost)


def _within_range(transport: Transport) -> Transport:
    """Cosines a hair past 1 must not give a score a hair outside [0, 1]."""
    cost = min(max(transport.cost, 0.0), 1.0)
    return Transport(cost, transport.marginal_error, min(max(transport.label_cost, 0.0), cost))


def _check(
    cosines: NDArray[np.floating[Any]], classes_a: Ints, classes_b: Ints, feature_share: float, labels: Floats
) -> None:
    if classes_a.ndim != 1 or classes_b.ndim != 1 or cosines.shape != (classes_a.size, classes_b.size):
        raise InputError(
            f"Cosines of shape {cosines.shape} do not fit classes of shapes {classes_a.shape} and "
            f"{classes_b.shape}."
        )
    if cosines.size == 0:
        raise InputError("A transport needs at least one row on each side.")
    if labels.ndim != 3:
        raise InputError(f"Label costs must have one table for each solve, not the shape {labels.shape}.")
    for classes, count in zip((classes_a, classes_b), labels.shape[1:], strict=True):
        if classes.dtype.kind not in "iu" or classes.min() < 0 or classes.max() >= count:
            raise InputError(f"A row's class must be a whole number from 0 to {count - 1}.")
    if not (
        feature_share >= 0 and np.all(labels >= -1e-6) and np.all(2 * feature_share + labels <= 1 + 1e-6)
    ):
        raise InputError("The weights and label costs must keep every cost within [0, 1].")
    if not -1 - _COSINE_SLACK <= cosines.min() <= cosines.max() <= 1 + _COSINE_SLACK:
        raise InputError("The cosines hold NaN, or a value outside [-1, 1].")
