"""A site's moments of (1, row, class), from all its measurements so far. Nothing here is shrunk.

Rows are winsorised in the frame, and projected if they are wide. Each `noise` is a variance.
"""

from dataclasses import dataclass, replace

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.columns import CLIPPING_BIAS, ColumnMoments, fit_columns
from kinscore.estimate.damping import kept_shares
from kinscore.estimate.frame import Frame
from kinscore.estimate.shrinkage import gain
from kinscore.privacy.measurement import Measurements, noised_count, usable_count
from kinscore.privacy.queries import CLASSES, SCATTER
from kinscore.privacy.scaling import projected, public_basis, unprojected
from kinscore.privacy.sums import CLASS_LIFT, SCATTER_LIFT, class_codes
from kinscore.rows import Layout
from kinscore.symmetric import unpack

_WINSORISING_BIAS = 0.01
"""How far the mean of a winsorised feature lies from its plain mean, in scales."""


@dataclass(frozen=True, eq=False)
class Moments:
    rows: float
    columns: ColumnMoments
    mix: Floats
    mix_noise: float
    mean: Floats
    covariance: Floats
    covariance_noise: float
    """On an entry off the diagonal."""
    contrasts: Floats
    """The covariance of the row with each of `class_contrasts`."""
    contrast_noise: Floats
    clipped: float
    """The share of a covariance that clipping took, and that was put back."""


def class_contrasts(classes: int) -> Floats:
    """Orthonormal cosine waves over the classes, a column for each. The first is the trend."""
    angles = np.outer(np.arange(classes) + 0.5, np.arange(1, classes)) * np.pi / classes
    return np.asarray(np.cos(angles) * np.sqrt(2 / classes))


def standardised_mean(frame: Frame, mean: Floats) -> Floats:
    """The mean standardised row, from the features' means in their ranges."""
    return frame.columns.present_share(mean) * (mean - frame.centre) / frame.scale


def class_counts(layout: Layout, measurements: Measurements) -> tuple[Floats, float]:
    """The least-squares fit to every count of rows and of classes, and the noise on each (its deviation)."""
    classes, (rows, rows_noise) = len(layout.classes), noised_count(measurements.values())
    scatter, codes = measurements[SCATTER], class_codes(layout)
    lift = (SCATTER_LIFT * float(scatter.view["radius"][0])) ** 2
    overlap = (codes @ codes.T) ** 2
    seen = np.sum(codes @ unpack(scatter.sums)[-classes:, -classes:] * codes, axis=1) / lift
    if not scatter.noise:
        return np.rint(np.linalg.solve(overlap, seen)) + 0.0, 0.0
    precision = overlap * (lift / scatter.noise) ** 2 + rows_noise**-2
    told = seen * (lift / scatter.noise) ** 2 + rows / rows_noise**2
    if by_class := measurements.get(CLASSES):
        lift = (CLASS_LIFT * float(by_class.view["radius"][0])) ** 2
        precision += np.eye(classes) * (lift / by_class.noise) ** 2
        told += by_class.sums.reshape(classes, -1)[:, 0] * lift / by_class.noise**2
    errors = np.linalg.inv(precision)
    return errors @ told, float(np.sqrt(np.mean(np.diag(errors))))


def mix_of(counts: Floats) -> Floats:
    counts = np.maximum(counts, 0)
    return counts / counts.sum() if counts.any() else np.full(len(counts), 1 / len(counts))


def fit_moments(frame: Frame, measurements: Measurements) -> Moments:
    layout, scatter, rows = frame.layout, measurements[SCATTER], usable_count(measurements.values())
    origin, radius, width = (
        scatter.view["origin"],
        float(scatter.view["radius"][0]),
        len(scatter.view["origin"]),
    )
    variance, columns = float(scatter.view["variance"][0]), fit_columns(frame.columns, measurements)
    of_shift, of_slope, of_covariance = kept_shares(variance, radius)
    products, noise = unpack(scatter.sums) / rows, (scatter.noise / rows) ** 2 / 2
    decoded = np.linalg.inv(class_codes(layout)) / (SCATTER_LIFT * radius)
    sums = decoded.T @ products[width:, :width]

    seen = origin + sums.sum(axis=0) / of_shift
    seen_noise = (
        noise * np.sum(decoded.sum(axis=1) ** 2) / of_shift**2 + (CLIPPING_BIAS * (1 - of_shift)) ** 2
    )
    columns, mean = _with_mean(frame, columns, seen, seen_noise)

    counts, count_noise = class_counts(layout, measurements)
    mix = mix_of(counts)
    centred = class_contrasts(len(mix)) - mix @ class_contrasts(len(mix))
    return Moments(
        rows,
        columns,
        mix,
        (count_noise / rows) ** 2,
        mean,
        products[:width, :width] / of_covariance - np.outer(mean - origin, mean - origin),
        noise / of_covariance**2,
        centred.T @ sums / of_slope,
        noise * np.sum((decoded @ centred) ** 2, axis=0) / of_slope**2,
        1 - of_covariance,
    )


def _with_mean(
    frame: Frame, columns: ColumnMoments, seen: Floats, seen_noise: float
) -> tuple[ColumnMoments, Floats]:
    """The columns and the mean row, each with what the other tells of it."""
    layout, basis = frame.layout, public_basis(frame.layout)
    slope = frame.columns.present_share(columns.mean) / frame.scale
    before, noise = (
        projected(standardised_mean(frame, columns.mean), layout),
        (columns.mean_noise * slope) ** 2,
    )
    gap, in_view = seen - before, 1.0 if basis is None else basis.shape[1] / len(basis)
    weight = noise / (noise + seen_noise + _WINSORISING_BIAS**2)
    columns = replace(
        columns,
        mean=columns.mean + weight * unprojected(gap, layout) / np.maximum(slope, 1e-9),
        mean_noise=columns.mean_noise * np.sqrt(1 - weight * in_view),
    )
    noise = noise if basis is None else noise @ basis**2
    return columns, before + gap * gain(noise + _WINSORISING_BIAS**2, seen_noise)
