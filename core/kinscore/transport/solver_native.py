"""The way into the compiled solver, which an install without a C compiler lacks."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from kinscore.arrays import Floats
from kinscore.transport.kernel import Problem
from kinscore.transport.problem import Transport

BUILT = find_spec("kinscore.transport._native") is not None
MOST_ROWS = 65_535
"""Its column indices have 16 bits."""


def solve(
    problems: Sequence[Problem], epsilon: float, *, portable: bool = False
) -> list[tuple[Transport, Floats]]:
    """Each problem's plan and column potential. The problems differ only in their label costs."""
    from kinscore.transport import _native

    first = problems[0]
    width = np.float32 if first.cosines.dtype == np.float32 else np.float64
    transports = np.empty((len(problems), 3))
    potentials = np.empty((len(problems), first.cosines.shape[1]))
    _native.solve(
        np.require(first.cosines, width, ["C", "A"]),
        np.require(first.row_classes, np.int64, ["C", "A"]),
        np.require(first.column_classes, np.int64, ["C", "A"]),
        np.array([problem.labels for problem in problems], np.float64, order="C"),
        first.feature_share,
        epsilon,
        transports,
        potentials,
        portable,
    )
    return [
        (Transport(*row), potential) for row, potential in zip(transports.tolist(), potentials, strict=True)
    ]
