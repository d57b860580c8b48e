"""One transport problem and its Gibbs kernel, in NumPy, a block of rows at a time.

The plan of a column potential g is `P[i, j] = softmax_j((g[j] - cost[i, j]) / epsilon) / n`. Its rows are
right by construction, so g is all that a solver has to find.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints
from kinscore.transport.problem import Transport

TOLERANCE = 1e-5
"""The largest marginal error of a result, in L1."""

_BLOCK_ENTRIES = 1 << 20
_SPARSE_SHARE = 0.2
_UNDERFLOW = -80.0
"""Exponents are raised to this, because `exp` and all that follows it crawl on subnormal numbers."""


@dataclass(frozen=True)
class Problem:
    """`cost[i, j] = feature_share * (1 - cosines[i, j]) + labels[row_classes[i], column_classes[j]]`."""

    cosines: NDArray[np.floating[Any]]
    row_classes: Ints
    column_classes: Ints
    feature_share: float
    labels: Floats

    def transposed(self) -> Self:
        return type(self)(
            self.cosines.T, self.column_classes, self.row_classes, self.feature_share, self.labels.T
        )

    def blocks(self) -> Iterator[slice]:
        n, m = self.cosines.shape
        step = max(1, _BLOCK_ENTRIES // m)
        return (slice(start, start + step) for start in range(0, n, step))

    def label_cost(self, rows: slice = slice(None)) -> Floats:
        return self.labels[:, self.column_classes][self.row_classes[rows]]

    def cost(self, rows: slice = slice(None)) -> Floats:
        cost: Floats = np.subtract(1.0, self.cosines[rows], dtype=np.float64, order="C")
        cost *= self.feature_share
        cost += self.label_cost(rows)
        return cost

    def exponents(self, rows: slice, potential: Floats, epsilon: float) -> Floats:
        """The logarithm of the kernel, with each row's largest entry at 0."""
        exponents = self.cost(rows)
        np.subtract(potential, exponents, out=exponents)
        exponents -= exponents.max(axis=1, keepdims=True)
        exponents /= epsilon
        return exponents


def measure(problem: Problem, potential: Floats, epsilon: float) -> Transport:
    """The cost and the marginal error of a potential's plan, on the full kernel."""
    n, m = problem.cosines.shape
    received = np.zeros(m)
    cost = label_cost = 0.0
    for rows in problem.blocks():
        plan = _exp(problem.exponents(rows, potential, epsilon))
        plan /= n * plan.sum(axis=1, keepdims=True)
        received += plan.sum(axis=0)
        cost += float(np.vdot(plan, problem.cost(rows)))
        label_cost += float(np.vdot(plan, problem.label_cost(rows)))
    return Transport(cost, float(np.abs(received - 1 / m).sum()), label_cost)


class Kernel:
    """The kernel of a potential, less the entries under `exp(-depth)` of their row's largest."""

    def __init__(self, problem: Problem, potential: Floats, epsilon: float, depth: float) -> None:
        self.shape = _, m = problem.cosines.shape
        self.potential = potential.copy()
        # At the solution every column has an entry of 1/m or more. Lifting a column that far is therefore
        # safe, moves no row's largest entry, and leaves no column empty.
        least = max(-math.log(m), -depth / 2)
        while True:
            largest = np.full(m, -np.inf)
            self._blocks: list[tuple[slice, Any, Any]] = []
            for rows in problem.blocks():
                exponents = problem.exponents(rows, self.potential, epsilon)
                np.maximum(largest, exponents.max(axis=0), out=largest)
                block = _truncated(exponents, depth)
                self._blocks.append((rows, block, block.T))
            if not largest.min() < 1 - depth:
                return
            self.potential += epsilon * np.maximum(least - largest, 0)

    def times(self, columns: Floats) -> Floats:
        return np.concatenate([block @ columns for _, block, _ in self._blocks])

    def transpose_times(self, rows: Floats) -> Floats:
        total = np.zeros(self.shape[1])
        for span, _, transpose in self._blocks:
            total += transpose @ rows[span]
        return total

    def squared_transpose_times(self, rows: Floats) -> Floats:
        total = np.zeros(self.shape[1])
        for span, _, transpose in self._blocks:
            total += (transpose**2) @ rows[span]
        return total


def _exp(exponents: Floats) -> Floats:
    return np.exp(np.maximum(exponents, _UNDERFLOW, out=exponents), out=exponents)


def _truncated(exponents: Floats, depth: float) -> Any:
    from scipy.sparse import csr_array

    kept = exponents >= -depth
    if exponents.size < 10_000 or np.count_nonzero(kept) > _SPARSE_SHARE * kept.size:
        return _exp(exponents)
    n, m = exponents.shape
    places = np.flatnonzero(kept)
    starts = np.searchsorted(places, np.arange(n + 1) * m)
    return csr_array(
        (np.exp(exponents.ravel()[places]), (places % m).astype(np.int32), starts.astype(np.int32)),
        shape=(n, m),
    )
