"""The paper's formula to the letter: features untouched, and class Gaussians in full dimension."""

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import InputError
from kinscore.estimate.frame import Frame
from kinscore.rows import Dataset
from kinscore.score.gaussians import Gaussians, hellinger

RIDGE = 1e-6
_MOST_NUMBERS = 2**27
"""A site's covariances may take 1 GB."""


def filled(x: Floats, frame: Frame) -> Floats:
    """The paper has no missing numbers. Each takes its column's pooled mean."""
    return np.where(np.isnan(x), frame.columns.low + frame.columns.span * frame.centre, x)


def class_gaussians(dataset: Dataset, frame: Frame) -> dict[int, Gaussians]:
    """The mean and the covariance (divided by n, plus the ridge) of each class that the site has."""
    classes, width = len(frame.layout.classes), len(frame.layout.features)
    if not frame.layout.labelled:
        return {}
    if classes * width**2 > _MOST_NUMBERS:
        raise InputError(
            f"{dataset.name}: full covariances of {width} columns for {classes} classes are too large. "
            "Leave out --as-given, or use fewer columns."
        )
    counts, sums = np.zeros(classes), np.zeros((classes, width))
    for batch in dataset.batches():
        y = frame.classes(batch.y)
        counts += np.bincount(y, minlength=classes)
        np.add.at(sums, y, filled(batch.x, frame))
    means = sums / np.maximum(counts, 1)[:, None]
    scatters = {int(label): np.zeros((width, width)) for label in np.flatnonzero(counts)}
    for batch in dataset.batches():
        y = frame.classes(batch.y)
        residuals = filled(batch.x, frame) - means[y]
        for label, scatter in scatters.items():
            members = residuals[y == label]
            scatter += members.T @ members
    return {
        label: Gaussians(means[label], scatter / counts[label] + RIDGE * np.eye(width))
        for label, scatter in scatters.items()
    }


def distances(a: dict[int, Gaussians], b: dict[int, Gaussians], classes: int) -> Floats:
    """H2 between the classes of two sites. A class that a site lacks is at distance 1 from all."""
    table = np.ones((classes, classes))
    for i, first in a.items():
        for j, second in b.items():
            table[i, j] = _distance(first, second)
    return table


def _distance(a: Gaussians, b: Gaussians) -> Floats:
    try:
        return hellinger(a, b)
    except np.linalg.LinAlgError:
        # Beside a variance of 1e10 or more the ridge is lost to rounding. This is the least that survives.
        lift = np.diag(1e-12 * (a.covariances + b.covariances).diagonal())
        return hellinger(Gaussians(a.means, a.covariances + lift), Gaussians(b.means, b.covariances + lift))
