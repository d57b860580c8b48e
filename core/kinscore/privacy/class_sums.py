"""A site's noised class statistics in the label space, by two steps of CoinPress.

Counts, sums and second moments go out together, as the scatter of v = (h, z / r) for a row z clipped to
radius r. Two such scatters never point away from each other, whether their rows share a class or not, so
the sensitivity is sqrt(2) |v|^2. That costs less than three releases would.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.estimate.classes import RIDGE, ClassStatistics, divisors, summing_to, trust
from kinscore.estimate.frame import FRAME_ROUNDS, Frame, basis_width
from kinscore.privacy import clipping, noise
from kinscore.privacy.accounting import shares
from kinscore.rows import Dataset, Layout
from kinscore.symmetric import bounded, pack, packed_size, unpack

ROUGH_LIFT, FINE_LIFT = 0.8, 0.3
"""h^2. The first step is mainly after counts and means, the second after covariances."""
_ROWS_KEPT = 2**20
"""Up to this many projected rows are kept between the two steps. More are read again."""

_Points = Iterable[tuple[Floats, Ints]]


@dataclass(frozen=True, eq=False)
class _Sums:
    counts: Floats
    sums: Floats
    scatters: Floats
    noise: tuple[float, float, float]


def noise_levels(deviation: float, lift: float, clip_radius: float) -> tuple[float, float, float]:
    """What noise of this standard deviation on the scatter of v is on counts, sums and second moments."""
    return deviation / lift, deviation * clip_radius / math.sqrt(2 * lift), deviation * clip_radius**2


def sensitivity(lift: float) -> float:
    return math.sqrt(2) * (1 + lift)


def release_classes(dataset: Dataset, frame: Frame, rho: float) -> ClassStatistics:
    """Statistics for all of the schema's classes, absent ones too. Each call spends anew."""
    classes, k, rows = len(frame.layout.classes), frame.basis.shape[1], dataset.rows
    if not frame.layout.labelled:
        return ClassStatistics(
            np.array([float(rows)]), np.zeros((1, 0)), np.zeros((1, 0, 0)), np.zeros((0, 0)), 0.0, 0.0, 0.0
        )
    share, points = shares(frame.layout), _label_points(dataset, frame)
    clip_radius = clipping.radius(k, rows, rho)
    rough = _release(points(), (classes, 1, k), clip_radius, ROUGH_LIFT, rho * share.rough_classes, rows)
    centres, axes = _locate(rough, rows, clip_radius)

    inverse = np.linalg.inv(axes)
    residuals = (((z - centres[y]) @ inverse, y) for z, y in points())
    fine = _release(residuals, (classes, classes, k), clip_radius, FINE_LIFT, rho * share.fine_classes, rows)

    weight, count_noise = _combined(rough.noise[0], fine.noise[0], classes)
    counts = summing_to(rows, fine.counts + weight * (rough.counts - fine.counts))
    sizes = divisors(counts, count_noise)[:, None]
    shifts = fine.sums / sizes
    # Whitening made the identity the best guess, so a count's noise scales only what departs from it.
    departures = (fine.scatters - counts[:, None, None] * np.eye(k)) / sizes[..., None]
    trusted = shifts * trust(shifts, k * (fine.noise[1] / sizes[:, 0]) ** 2, clip_radius**2)
    covariances = np.eye(k) + departures - trusted[:, :, None] * trusted[:, None, :]
    return ClassStatistics(
        counts, centres @ inverse + shifts, covariances, axes, count_noise, fine.noise[1], fine.noise[2]
    )


def expected_noise(layout: Layout, rows: int, rho: float) -> tuple[float, float, float]:
    """The noise levels that `release_classes` will report."""
    if math.isinf(rho) or not layout.labelled:
        return 0.0, 0.0, 0.0
    share, clip_radius = shares(layout), clipping.radius(basis_width(layout, FRAME_ROUNDS), rows, rho)
    rough, fine = (
        noise_levels(noise.deviation(sensitivity(lift), rho * part), lift, clip_radius)
        for lift, part in ((ROUGH_LIFT, share.rough_classes), (FINE_LIFT, share.fine_classes))
    )
    return _combined(rough[0], fine[0], len(layout.classes))[1], fine[1], fine[2]


def _combined(rough_noise: float, fine_noise: float, classes: int) -> tuple[float, float]:
    """The weight of the first step's counts, and the noise left once the counts add up to the rows."""
    both = math.hypot(rough_noise, fine_noise)
    if not both:
        return 0.0, 0.0
    return (fine_noise / both) ** 2, rough_noise * fine_noise / both * math.sqrt(1 - 1 / classes)


def _label_points(dataset: Dataset, frame: Frame) -> Callable[[], _Points]:
    def read() -> Iterator[tuple[Floats, Ints]]:
        for batch in dataset.batches():
            yield frame.winsorise(batch.x) @ frame.basis, frame.classes(batch.y)

    if dataset.rows > _ROWS_KEPT:
        return read
    kept = list(read())
    return lambda: kept


def _release(
    points: _Points, shape: tuple[int, int, int], clip_radius: float, lift: float, rho: float, rows: int
) -> _Sums:
    """`shape` holds the classes, the scatters (one for each class, or one for all) and the dimension."""
    classes, groups, k = shape
    counts, sums, scatters = np.zeros(classes), np.zeros((classes, k)), np.zeros((groups, k, k))
    for z, y in points:
        z = clipping.clip(z, clip_radius)
        for label in np.flatnonzero(np.bincount(y)):
            members = z[y == label]
            counts[label] += len(members)
            sums[label] += members.sum(axis=0)
            scatters[label % groups] += members.T @ members
    if math.isinf(rho):
        return _Sums(counts, sums, scatters, (0.0, 0.0, 0.0))
    units = noise_levels(1.0, lift, clip_radius)
    parts = (counts / units[0], sums.ravel() / units[1], pack(scatters).ravel() / units[2])
    noised, deviation = noise.add_noise(np.concatenate(parts), sensitivity(lift), rho, rows)
    counts, sums, scatters = np.split(noised, [classes, classes * (1 + k)])
    return _Sums(
        counts * units[0],
        sums.reshape(classes, k) * units[1],
        unpack(scatters.reshape(groups, packed_size(k))) * units[2],
        noise_levels(deviation, lift, clip_radius),
    )


def _locate(rough: _Sums, rows: int, clip_radius: float) -> tuple[Floats, Floats]:
    """The second step's balls: each class's centre, and the root of the covariance within classes."""
    k = rough.sums.shape[1]
    count_noise, sum_noise, scatter_noise = rough.noise
    site = rough.sums.sum(axis=0) / rows
    site = site * trust(site, len(rough.counts) * k * (sum_noise / rows) ** 2, clip_radius**2)
    sizes = divisors(summing_to(rows, rough.counts), count_noise)
    gaps = (rough.sums - rough.counts[:, None] * site) / sizes[:, None]
    centres = site + gaps * trust(gaps, k * (sum_noise / sizes) ** 2, k)
    mix = np.maximum(rough.counts, 1e-9)
    within = rough.scatters[0] / rows - centres.T * (mix / mix.sum()) @ centres
    deviation = scatter_noise / rows
    gap = (within - np.eye(k)).ravel()
    within = np.eye(k) + (gap * trust(gap, packed_size(k) * deviation**2, k)).reshape(k, k)
    return centres, bounded(within, min(RIDGE + 2 * deviation, 1.0), clip_radius**2, power=0.5)
