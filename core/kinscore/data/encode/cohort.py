"""Whether a row lies in the cohort. That depends on its own cells alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats

_ROUNDING = 1e-6
"""840 months times a mapping's 0.0833333 is 70 years, and single precision's 0.1 is 0.1."""


def within(values: Floats, stretches: Sequence[tuple[float, float]]) -> NDArray[np.bool_]:
    """Which coded values lie in any of the stretches. A missing one lies in none."""
    margin = np.where(values == np.rint(values), 0, _ROUNDING * np.abs(values))
    inside = np.zeros(len(values), dtype=bool)
    for low, high in stretches:
        inside |= (low <= values + margin) & (values - margin <= high)
    return inside
