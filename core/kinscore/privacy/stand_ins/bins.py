"""The bins of each number's histogram. They follow from the frame's centre and scale alone."""

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.frame import Frame

_STEPS = np.array([-3, -2, -1.3, -0.75, -0.25, 0.25, 0.75, 1.3, 2, 3, 5])
"""In scales from the centre. Long tails mostly point upwards."""
BINS = len(_STEPS) + 2
_NEAREST_TO_BOUND = 0.2
"""In scales. A bound stands for anything nearer, so that it has a bin of some width."""


def bin_values(frame: Frame) -> Floats:
    """For each number, the ascending values that stand for its bins, from 0 to 1 in its public range.

    Both bounds are among them, as yes-or-no columns and amounts that are often 0 pile up there.
    """
    numbers = frame.columns.is_number
    centre, scale = frame.centre[numbers, None], frame.scale[numbers, None]
    inner, margin = centre + scale * _STEPS, _NEAREST_TO_BOUND * scale
    inner = np.where(inner < margin, 0, np.where(inner > 1 - margin, 1, inner))
    return np.hstack([np.zeros_like(centre), inner, np.ones_like(centre)])


def bin_edges(values: Floats) -> Floats:
    """From 0 to 1, halfway between the values. A bin that repeats a bound has no width, and stays empty."""
    return np.hstack([values[:, :1], (values[:, 1:] + values[:, :-1]) / 2, values[:, -1:]])
