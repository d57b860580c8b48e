"""The label space, from two noised covariances: a wide one finds directions, a narrow one whitens them.

Up to two of its directions are those that best tell the classes apart, and the rest are principal ones.
Principal directions alone can miss what the label depends on (`docs/evidence/training.md`).
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.frame import FRAME_ROUNDS, WIDEST_COVARIANCE, Frame, basis_width, public_basis
from kinscore.privacy import clipping, noise
from kinscore.rows import Dataset, Layout
from kinscore.symmetric import pack, packed_size, unpack

_LEAST_VARIANCE = 0.05
"""Whitening must not blow up a direction in which nothing varies."""
_TYPICAL_CORRELATION = 0.3
_CLASS_DIRECTIONS = 2
_CLASS_RIDGE = 0.3
CLASS_LIFT = 0.25
"""h^2 / r^2 in the scatter of (z, h onehot(y)), for a row z clipped to radius r."""


def scatter_width(layout: Layout, round: int) -> int:
    """The side of the matrix that a round releases."""
    if round == FRAME_ROUNDS - 1:
        return basis_width(layout, round)
    return wide_width(layout) if layout.labelled else 0


def _class_directions(layout: Layout) -> int:
    """How many there are. None where the label space holds every feature anyway."""
    if not layout.labelled or len(layout.features) <= basis_width(layout, FRAME_ROUNDS):
        return 0
    return min(len(layout.classes) - 1, _CLASS_DIRECTIONS)


def release_size(layout: Layout, round: int) -> int:
    """The packed scatter, and in the wide round each class's centred sum after it."""
    width = scatter_width(layout, round)
    with_classes = round < FRAME_ROUNDS - 1 and _class_directions(layout) > 0
    return packed_size(width) + with_classes * len(layout.classes) * width


def release_scatter(dataset: Dataset, frame: Frame, rho: float) -> tuple[Floats, float]:
    """The packed sum of z z' over rows clipped to a ball, and its noise's standard deviation."""
    width = scatter_width(frame.layout, frame.rounds)
    if not width:
        return np.zeros(0), 0.0
    if not frame.basis.size:
        return release_wide_scatter(dataset, frame, rho)
    return _release(dataset, frame, frame.basis, clipping.radius(width, dataset.rows, rho) + 0.5, 0, rho)


def release_wide_scatter(dataset: Dataset, frame: Frame, rho: float) -> tuple[Floats, float]:
    """Round 2's release. Without a label only a study on stand-ins makes it."""
    layout = frame.layout
    classes = len(layout.classes) if _class_directions(layout) else 0
    return _release(dataset, frame, public_basis(layout), wide_radius(frame, dataset.rows, rho), classes, rho)


def wide_width(layout: Layout) -> int:
    return min(len(layout.features), WIDEST_COVARIANCE)


def wide_radius(frame: Frame, rows: int, rho: float) -> float:
    """Clipping hardly turns the directions, and the next round corrects their lengths. So it clips hard."""
    variance = frame.total_variance * wide_width(frame.layout) / len(frame.layout.features)
    return max(clipping.radius(variance, rows, rho) - 1.2, 1.0)


def wide_sensitivity(layout: Layout) -> float:
    """In squares of the clip radius."""
    return math.sqrt(2) * (1 + CLASS_LIFT * bool(_class_directions(layout)))


def _release(
    dataset: Dataset, frame: Frame, basis: Floats | None, clip_radius: float, classes: int, rho: float
) -> tuple[Floats, float]:
    width, rows = len(frame.layout.features) if basis is None else basis.shape[1], dataset.rows
    scatter, sums, counts = np.zeros((width, width)), np.zeros((classes, width)), np.zeros(classes)
    for batch in dataset.batches():
        z = frame.winsorise(batch.x)
        z = clipping.clip(z if basis is None else z @ basis, clip_radius)
        scatter += z.T @ z
        if classes:
            members = np.eye(classes)[frame.classes(batch.y)]
            sums += members.T @ z
            counts += members.sum(axis=0)
    if not classes:
        return noise.add_noise(pack(scatter), math.sqrt(2) * clip_radius**2, rho, rows)

    # Together these are the packed scatter of v = (z, h onehot(y)), so the sensitivity is sqrt(2) |v|^2.
    lift = 1.0 if math.isinf(rho) else math.sqrt(CLASS_LIFT) * clip_radius
    parts = (pack(scatter), math.sqrt(2) * lift * sums.ravel(), lift**2 * counts)
    sensitivity = wide_sensitivity(frame.layout) * clip_radius**2
    noised, deviation = noise.add_noise(np.concatenate(parts), sensitivity, rho, rows)
    packed, sums, counts = np.split(noised, [packed_size(width), len(noised) - classes])
    sums = sums.reshape(classes, width) / (math.sqrt(2) * lift)
    # The counts stay here. They centre each sum on the site's own mean, or the aggregator could read the
    # site's class mix from a column in which the site lies far from the pooled centre.
    mix = np.maximum(counts / lift**2, 1e-9)
    sums -= np.outer(mix / mix.sum(), sums.sum(axis=0))
    return np.concatenate([packed, sums.ravel()]), deviation


def pooled_scatter(parts: Sequence[tuple[int, Floats, float]]) -> tuple[Floats, float]:
    """The mean over all sites' rows and its noise, from each site's rows, release and noise."""
    rows, scatters, deviations = zip(*parts, strict=True)
    return np.sum(scatters, axis=0) / sum(rows), math.hypot(*deviations) / sum(rows)


def with_directions(frame: Frame, pooled: Floats, deviation: float) -> Frame:
    """The next frame, given a round's pooled release over the pooled rows, and its noise."""
    width = basis_width(frame.layout, frame.rounds + 1)
    if not width:
        return replace(frame, rounds=frame.rounds + 1)
    side = scatter_width(frame.layout, frame.rounds)
    packed, sums = np.split(pooled, [packed_size(side)])
    if frame.basis.size:
        basis = _whiten(frame, unpack(packed), deviation, width)
    else:
        basis = _candidates(frame, unpack(packed), sums.reshape(-1, side), deviation, width)
    # An eigenvector's sign is arbitrary. This choice does not depend on the order of the columns.
    basis = basis * np.where((frame.centre - 0.5) @ basis < 0, -1.0, 1.0)
    return replace(frame, rounds=frame.rounds + 1, basis=np.ascontiguousarray(basis))


def _candidates(frame: Frame, covariance: Floats, sums: Floats, deviation: float, width: int) -> Floats:
    public = public_basis(frame.layout)
    if public is None and deviation > 0:
        # A rare category can covary only a little with anything, so its entries are nearly all noise.
        variances = frame.columns.present_share(frame.centre) * frame.variance / frame.scale**2
        signal = _TYPICAL_CORRELATION**2 * np.outer(variances, variances)
        covariance = covariance * signal / (signal + deviation**2 / 2)
        np.fill_diagonal(covariance, variances)
    count = _class_directions(frame.layout)
    values, vectors = _leading(covariance, len(covariance))
    basis = vectors[:, : width - count] / np.sqrt(values[: width - count])
    if count:
        # Ridge regression of the class on the row. The ridge covers the noise's largest eigenvalue.
        root = vectors / np.sqrt(values + _CLASS_RIDGE + deviation * math.sqrt(2 * len(values)))
        between = (sums @ root).T @ (sums @ root)
        # Where the sites' classes cancel exactly, the next principal directions stand in.
        between += np.diag(1e-12 * np.roll(np.arange(len(values), 0, -1), width - count))
        found = root @ np.linalg.eigh(between)[1][:, ::-1][:, :count]
        spread = np.sqrt(values @ (vectors.T @ found) ** 2)
        basis = np.hstack([found / spread, basis])
    return basis if public is None else public @ basis


def _whiten(frame: Frame, covariance: Floats, deviation: float, width: int) -> Floats:
    # The round before scaled these directions as well as it could, so the identity is the prior.
    identity = np.eye(len(covariance))
    covariance = identity + (covariance - identity) / (1 + (deviation / _TYPICAL_CORRELATION) ** 2)
    lengths = np.maximum(np.linalg.norm(frame.basis, axis=0), 1e-12)
    covariance = covariance / np.outer(lengths, lengths)
    # The class directions stand first and are kept. The leading principal directions fill the rest.
    count = _class_directions(frame.layout)
    principal = _leading(covariance[count:, count:], width - count)[1]
    kept = np.hstack([identity[:, :count], identity[:, count:] @ principal])
    # Coordinates of an orthonormal basis of their span, so that no variance is small only by overlap.
    unit = frame.basis / lengths
    overlap, axes = np.linalg.eigh((unit @ kept).T @ (unit @ kept))
    kept = kept @ axes / np.sqrt(np.maximum(overlap, _LEAST_VARIANCE))
    values, vectors = _leading(kept.T @ covariance @ kept, width)
    basis: Floats = unit @ kept @ vectors / np.sqrt(values)
    return basis


def _leading(covariance: Floats, width: int) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(covariance)
    return np.maximum(values[::-1][:width], _LEAST_VARIANCE), vectors[:, ::-1][:, :width]
