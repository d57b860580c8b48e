"""A column whose numbers fall into two groups far apart, as they do when some are in another unit."""

from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats, Ints

_FEWEST_VALUES, _FEWEST_OF_A_GROUP = 15, 3
_FEWEST_ROWS, _LEAST_SHARE = 5, 0.01
_DISTINCT = 3.8
"""One bell cut in the middle gives a distance of 2.7, and an even spread 3.5."""
APART = 6
_MANY_TIMES = 3
SQUEEZED = 0.1
"""Real values that are left this share of a column's range hardly count in a score."""


@dataclass(frozen=True)
class Groups:
    cut: float
    """A round number between the two."""
    distance: float
    """Between their means, in their standard deviations. For positive numbers, of the logarithms."""
    upper_share: float
    widest: float
    """The share of the whole range that the group with more rows fills."""
    is_odd: bool
    """Whether real values are hardly ever so: one group is the other many times over, or squeezes it."""


def two_groups(distinct: Floats, counts: Ints) -> Groups | None:
    """From a column's sorted distinct numbers, and how often each occurs. Zeros are in any unit."""
    distinct, counts = distinct[distinct != 0], counts[distinct != 0]
    if len(distinct) < _FEWEST_VALUES:
        return None
    values = np.log(distinct) if distinct[0] > 0 else distinct
    values = (values - values[0]) / (values[-1] - values[0])
    rows, sums, squares = (np.cumsum(counts * values**power) for power in range(3))
    fewest = max(_FEWEST_ROWS, _LEAST_SHARE * rows[-1])
    cuts = np.arange(_FEWEST_OF_A_GROUP - 1, len(distinct) - _FEWEST_OF_A_GROUP)
    cuts = cuts[(rows[cuts] >= fewest) & (rows[-1] - rows[cuts] >= fewest)]
    if not len(cuts):
        return None
    sizes, totals, powers = (np.stack([each[cuts], each[-1] - each[cuts]]) for each in (rows, sums, squares))
    means = totals / sizes
    variances = np.maximum(powers / sizes - means**2, 1e-18)
    distances = (means[1] - means[0]) / np.sqrt(variances.mean(axis=0))
    # Otsu's cut suits groups that touch, and the widest gap a small one. A thin tail leaves no gap.
    otsu, gap = np.argmax(sizes.prod(axis=0) * (means[1] - means[0]) ** 2), np.argmax(np.diff(values)[cuts])
    is_clear = np.diff(values)[cuts[gap]] > 2 * np.sqrt(variances[:, gap].max())
    best = gap if is_clear and distances[gap] > distances[otsu] else otsu
    if distances[best] < _DISTINCT:
        return None
    at, share = cuts[best], float(sizes[1, best] / rows[-1])
    low, high = distinct[[at + 1, -1] if share > 0.5 else [0, at]]
    widest = float((high - low) / (distinct[-1] - distinct[0]))
    narrow, wide = np.sqrt(np.sort(variances[:, best]))
    factor = (distinct[-1] / distinct[0]) ** (means[1, best] - means[0, best]) if distinct[0] > 0 else 1
    is_copy = factor > _MANY_TIMES and wide < 2 * narrow and sizes[:, best].min() >= 2 * _FEWEST_ROWS
    is_odd = distances[best] >= APART and bool(is_copy or widest < SQUEEZED)
    return Groups(_between(distinct[at], distinct[at + 1]), float(distances[best]), share, widest, is_odd)


def _between(low: float, high: float) -> float:
    middle = float(np.sqrt(low * high)) if low > 0 else (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    return next((each for each in rounded if low < each < high), middle)
