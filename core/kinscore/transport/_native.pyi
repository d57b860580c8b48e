from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints

def solve(
    cosines: NDArray[np.floating[Any]],
    row_classes: Ints,
    column_classes: Ints,
    labels: Floats,
    feature_share: float,
    epsilon: float,
    transports: Floats,
    potentials: Floats,
    portable: bool,
    /,
) -> None:
    """Fill a row of `transports` (cost, marginal error, label cost) and of `potentials` for each label table.

    A solve that fails has an infinite error. All arrays are C-contiguous. `portable` turns off AVX2.
    """
