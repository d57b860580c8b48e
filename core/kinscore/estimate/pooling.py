"""The frame after each round, from the sites' measurements.

Without noise these are the pooled mean, standard deviation and principal directions. Up to two directions of
the label space are those that best tell the classes apart, as principal ones can miss what the label follows.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.estimate.columns import fit_columns
from kinscore.estimate.frame import (
    BINS,
    FRAME_ROUNDS,
    LEAST_LABEL_SCALE,
    MOST_AXES,
    MOST_OFFSET,
    MOST_VARIANCE,
    MOST_WEIGHT,
    Frame,
    Histograms,
    PooledModel,
    Population,
    basis_width,
)
from kinscore.estimate.moments import Moments, class_contrasts, fit_moments, standardised_mean
from kinscore.estimate.shrinkage import shrunk, shrunk_matrix
from kinscore.estimate.site import fit_marginals, marginal_covariance, of_columns, site_mean
from kinscore.privacy.measurement import Measurement, Measurements, usable_count
from kinscore.privacy.queries import HISTOGRAMS, LABEL_CELLS, LABEL_MEAN, LABEL_SIZE, SCATTER
from kinscore.privacy.scaling import columns_of, corners, outputs, projected, unprojected
from kinscore.privacy.sums import runs_of_cells
from kinscore.rows import Layout
from kinscore.symmetric import bounded

_LEAST_VARIANCE = 0.05
"""Whitening must not blow up a direction in which nothing varies."""
_CLASS_DIRECTIONS, _CLASS_RIDGE = 2, 0.3
_CORRELATION, _LINK = 0.01, 0.01
"""The typical squared correlation of two columns within a site, and of a column with the class."""
_MEAN_LOG_OF_NORMAL = -0.635
"""The mean of log |x| for a standard normal x."""


def pool(
    layout: Layout, frame: Frame | None, round: int, sites: Sequence[Measurements], model: bool
) -> Frame:
    """Each site gives all its measurements up to `round`. With `model`, a finished frame holds one."""
    # The scatter alone is taken about each site's own mean, and cannot be added up as it is.
    total = {q: Measurement.total([site[q] for site in sites]) for q in sites[0] if q is not SCATTER}
    rows = usable_count(total.values())
    if frame is None:
        classes = (
            _cell_classes(layout, total[LABEL_CELLS], rows) if layout.label_cells else np.zeros(0, np.int64)
        )
        centre = np.zeros(outputs(layout))
        if LABEL_MEAN in total:
            centre = np.clip(total[LABEL_MEAN].sums / rows + 0.5, 0, 1)
        moments = fit_columns(columns_of(layout), total)
        return Frame(layout, 1, moments, np.zeros((len(layout.features), 0)), classes, centre)
    if round < FRAME_ROUNDS - 1:
        scale = size_of(total[LABEL_SIZE], rows, LEAST_LABEL_SCALE, 1) if LABEL_SIZE in total else 1.0
        return replace(frame, rounds=2, moments=fit_columns(frame.columns, total), target_scale=min(scale, 1))
    frame = replace(frame, rounds=FRAME_ROUNDS)
    if counted := total.get(HISTOGRAMS):
        shares = counted.sums.reshape(-1, BINS) / rows
        frame = replace(frame, histograms=Histograms(shares, np.array([counted.noise / rows])))
    return (
        _finished(frame, [fit_moments(frame, site) for site in sites], model)
        if SCATTER in sites[0]
        else frame
    )


def size_of(logs: Measurement, rows: float, least: float, most: float) -> float:
    """The standard deviation of normal values, from their `log_sizes`."""
    reach = math.log(most / least) / 2
    return math.sqrt(least * most) * math.exp(
        np.clip(logs.sums[0] / rows, -reach, reach) - _MEAN_LOG_OF_NORMAL
    )


def class_values(mix: Floats) -> Floats:
    """The mean of a standard normal label within each of its ordered classes."""
    normal = NormalDist()
    densities = [normal.pdf(normal.inv_cdf(share)) for share in np.clip(np.cumsum(mix)[:-1], 1e-9, 1 - 1e-9)]
    return np.clip(-np.diff(densities, prepend=0, append=0) / np.maximum(mix, 1e-9), -3, 3)


def _cell_classes(layout: Layout, counted: Measurement, rows: float) -> Ints:
    """Join a continuous label's ordered cells into classes that hold about equal shares of the rows."""
    runs, classes = runs_of_cells(layout), len(layout.classes)
    counts, of_runs = np.split(counted.sums, [len(runs)])
    # Least squares: share each run's disagreement equally between the run and its cells.
    counts = counts + ((of_runs - np.bincount(runs, counts)) / (np.bincount(runs) + 1))[runs]
    counts += (rows - counts.sum()) / len(counts)
    middles = (np.cumsum(counts) - counts / 2) / rows
    # Noise makes the cumulative share fall here and there. Sorting is the monotone rearrangement.
    joined: Ints = np.clip(np.floor(np.sort(middles) * classes), 0, classes - 1).astype(np.int64)
    return joined


def _finished(frame: Frame, sites: Sequence[Moments], model: bool) -> Frame:
    """The sites' means are measured well, so what lies between them is kept whole. The rest is shrunk."""
    layout, rows = frame.layout, sum(site.rows for site in sites)
    shares = np.array([site.rows for site in sites]) / rows

    def pooled(name: str, power: int = 1) -> Floats:
        return np.tensordot(shares**power, np.array([getattr(site, name) for site in sites]), 1)

    noise, mix, covariance = float(pooled("covariance_noise", 2)), pooled("mix"), pooled("covariance")
    mean, means = frame.centre, np.array([site.mean for site in sites])
    if noise:
        mean = _pooled_columns(frame, sites, shares)
        means = np.array([site_mean(frame, s, fit_marginals(frame, s.columns, s.rows)) for s in sites])
        means -= projected(standardised_mean(frame, mean), layout)
    between = means.T * shares @ means
    within = (
        _within(frame, mean, covariance, between, noise, float(pooled("clipped"))) if noise else covariance
    )

    # The class mostly follows directions in which the rows vary much.
    contrasts, (variances, axes) = class_contrasts(len(mix)), _leading(within, 1e-3)
    typical = _LINK * np.outer(mix @ (contrasts - mix @ contrasts) ** 2, variances**1.5)
    links = shrunk(pooled("contrasts") @ axes, pooled("contrast_noise", 2)[:, None], typical)[0]
    sums = contrasts @ links @ axes.T
    offsets = sums / np.maximum(mix, math.sqrt(pooled("mix_noise", 2)) + 1 / rows)[:, None]
    offsets = np.clip(offsets, -MOST_OFFSET, MOST_OFFSET)
    frame = replace(frame, population=Population(mean, within, mix, offsets, np.array([math.sqrt(noise)])))
    if layout.labelled:
        frame = replace(frame, basis=_signed(frame, _label_space(layout, within + between, sums)))
    if not model:
        return frame
    if layout.label_bounds:
        values = class_values(mix)
        cross = sums.T @ values[:, None] / max(float(mix @ values**2), 0.1)
    else:
        frame, cross = replace(frame, target_centre=mix @ corners(len(mix))), sums.T @ corners(len(mix))
    # The ridge covers what sampling and noise leave in the covariance.
    ridge = _LEAST_VARIANCE / 2 + 4 * len(within) / rows + math.sqrt(len(within) * noise) / 2
    weights: Floats = np.linalg.solve(within + ridge * np.eye(len(within)), cross).astype(np.float64)
    axes, variances = _axes(within + between, weights)
    axes = _signed(frame, axes)
    weights = np.clip(projected(axes.T, layout) @ weights, -MOST_WEIGHT, MOST_WEIGHT)
    return replace(frame, model=PooledModel(axes, variances, weights))


def _pooled_columns(frame: Frame, sites: Sequence[Moments], shares: Floats) -> Floats:
    means = np.array([site.columns.mean for site in sites])
    weights = shares[:, None] * [frame.columns.present_share(mean) ** 2 + 1e-9 for mean in means]
    return np.clip(np.average(means, axis=0, weights=weights), 0, 1)


def _within(
    frame: Frame, mean: Floats, seen: Floats, between: Floats, noise: float, clipped: float
) -> Floats:
    """The covariance within sites. The columns' own moments fix its entries within each column."""
    total, same_column = marginal_covariance(frame, mean, frame.variance)
    seen = np.where(same_column, of_columns(total - between, seen, clipped), seen)
    # A little is added for each distinct column, so that no axis mixes two columns of equal variance.
    apart = np.diag(np.argmax(same_column, axis=1) * 1e-9)
    variances, axes = np.linalg.eigh(total - between * same_column + apart)
    variances, known = np.maximum(variances, 1e-3), np.abs(axes).T @ same_column @ np.abs(axes) > 0.5
    typical = np.outer(variances, variances) * np.where(known, _CORRELATION**2, _CORRELATION)
    gap = shrunk_matrix(axes.T @ seen @ axes - np.diag(variances), noise, typical)
    return bounded(axes @ (np.diag(variances) + gap) @ axes.T, 0, MOST_VARIANCE)


def _label_space(layout: Layout, covariance: Floats, sums: Floats) -> Floats:
    """Whitened directions, from the pooled covariance and each class's sum about its site's mean."""
    width = basis_width(layout)
    count = min(len(layout.classes) - 1, _CLASS_DIRECTIONS) * (len(layout.features) > width)
    values, vectors = _leading(covariance)
    # Ridge regression of the class on the row.
    root = vectors / np.sqrt(values + _CLASS_RIDGE)
    between = (sums @ root).T @ (sums @ root)
    # Where the sites' classes cancel exactly, the next principal directions stand in.
    between += np.diag(1e-12 * np.roll(np.arange(len(values), 0, -1), width - count))
    found = root @ np.linalg.eigh(between)[1][:, ::-1][:, :count]
    kept = np.hstack([found / np.linalg.norm(found, axis=0), vectors[:, : width - count]])
    # Coordinates of an orthonormal basis of their span, so that no variance is small only by overlap.
    overlap, axes = np.linalg.eigh(kept.T @ kept)
    kept = kept @ axes / np.sqrt(np.maximum(overlap, _LEAST_VARIANCE))
    values, vectors = _leading(kept.T @ covariance @ kept)
    return np.asarray(kept @ vectors / np.sqrt(values))


def _leading(covariance: Floats, least: float = _LEAST_VARIANCE) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(covariance)
    return np.maximum(values[::-1], least), vectors[:, ::-1]


def _axes(covariance: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Principal directions. Where not all fit, they might miss the model's own, so those come first."""
    kept = _leading(covariance)[1]
    if len(kept) > MOST_AXES:
        of_model = np.linalg.svd(weights, full_matrices=False)[0][:, : MOST_AXES // 2]
        kept = np.linalg.qr(np.hstack([of_model, kept]))[0][:, :MOST_AXES]
    variances, turn = _leading(kept.T @ covariance @ kept, 1e-4)
    return kept @ turn, variances


def _signed(frame: Frame, directions: Floats) -> Floats:
    """Among the features. An eigenvector's sign is arbitrary, and this one ignores the columns' order."""
    directions = unprojected(directions.T, frame.layout).T
    return np.ascontiguousarray(directions * np.where((frame.centre - 0.5) @ directions < 0, -1.0, 1.0))
