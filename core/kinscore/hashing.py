"""Hashes of rows that do not depend on units."""

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats

Keys = NDArray[np.uint64]
LEVELS = 2.0**20
ROUNDING_POINT = 0.381966
"""Where a level ends. Unlike 0 or 1/2, no tidy value falls on it, so a change of units moves none across."""


def levels(x: Floats, low: Floats | float, span: Floats | float) -> Keys:
    """Numbers as whole steps above `low`, from 1 upwards, for hashing. A missing one is 0."""
    steps = (x - low) * (LEVELS / span) + (1 + ROUNDING_POINT)
    steps[np.isnan(steps)] = 0
    return steps.astype(np.uint64)


def mix(keys: Keys) -> Keys:
    """SplitMix64's output function: a well-mixed bijection, and not a cryptographic one."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    keys ^= keys >> np.uint64(31)
    return keys
