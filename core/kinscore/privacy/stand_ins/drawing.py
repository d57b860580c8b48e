"""Rows that fit all of a site's releases: a Gaussian copula for each class, on the site's marginals."""

import math
from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.estimate.frame import FARTHEST, Frame, public_basis
from kinscore.privacy.stand_ins.dependence import Dependence, as_released, fit_dependence
from kinscore.privacy.stand_ins.marginals import Marginals
from kinscore.privacy.stand_ins.releases import Releases
from kinscore.symmetric import bounded

_CORRECTIONS = 3
_RIDGE = 0.05
_PILOT_ROWS = 1000


@dataclass(frozen=True, eq=False)
class StandIns:
    z: Floats
    """Standardised in the frame, in random order."""
    classes: Ints


def draw(releases: Releases, marginals: Marginals, rows: int, rng: np.random.Generator) -> StandIns:
    """`rows` is at most the site's own count."""
    frame, mix = releases.frame, releases.classes.mix
    # Like a real sample, this one has exactly the site's class mix only if it is the whole site.
    places = (rng.choice(releases.rows, rows, replace=False) + rng.random()) / releases.rows
    classes = np.searchsorted(np.cumsum(mix)[:-1], places).astype(np.int64)
    pilot = _RankMap(frame, marginals, _PILOT_ROWS, rng)
    dependence = fit_dependence(releases, pilot(rng.standard_normal((_PILOT_ROWS, len(frame.centre)))))

    by_rank, basis = _RankMap(frame, marginals, rows, rng), public_basis(frame.layout)
    if basis is not None:
        return StandIns(by_rank(_wide_latent(dependence, classes, basis, rng)), classes)
    normals = rng.standard_normal((rows, len(frame.centre)))
    latent = dependence.offsets[classes] + normals @ bounded(dependence.within, 0, power=0.5)
    # Mapping by rank weakens correlations, most of all those of categories. Each pass adds what was lost.
    target = _target(releases, dependence, latent)
    for _ in range(_CORRECTIONS):
        latent += _shortfall(releases, by_rank(latent), classes, target)
    return StandIns(by_rank(latent), classes)


class _RankMap:
    """Gives each column of latent rows its marginal: the largest value goes to the largest latent one."""

    def __init__(self, frame: Frame, marginals: Marginals, rows: int, rng: np.random.Generator) -> None:
        self._frame, columns, mean = frame, frame.columns, marginals.mean
        # Counts are rounded at random, so that a rare value is not always lost.
        rounding = rng.random(len(mean))
        self._missing = np.minimum(np.floor(mean * rows + rounding), rows).astype(np.int64)[columns.flags]
        present = np.full(len(mean), rows)
        present[columns.flagged] -= self._missing
        self._ascending = np.zeros((len(mean), rows))
        numbers = np.flatnonzero(columns.is_number)
        for i, values, shares in zip(numbers, marginals.values, marginals.shares, strict=True):
            self._ascending[i] = frame.centre[i]
            self._ascending[i, : present[i]] = np.repeat(values, _counts(shares, present[i], rounding[i]))
        self._ascending[columns.flags] = np.arange(rows) >= present[columns.flagged, None]
        self._categories = []
        for block in np.unique(columns.block[columns.is_category]):
            features = np.flatnonzero(columns.block == block)
            features = features[np.argsort(mean[features])]
            self._categories.append((features, _counts(mean[features], rows, rounding[features[0]])))

    def __call__(self, latent: Floats) -> Floats:
        frame, columns = self._frame, self._frame.columns
        keys, values = latent.T.copy(), np.empty_like(self._ascending)
        for number, flag, count in zip(columns.flagged, columns.flags, self._missing, strict=True):
            keys[number, np.argsort(keys[flag])[len(latent) - count :]] = np.inf
        np.put_along_axis(values, np.argsort(keys), self._ascending, axis=1)
        for features, counts in self._categories:
            # The rarest category chooses its rows first.
            free = np.arange(len(latent))
            for feature, count in zip(features, counts, strict=True):
                taken, free = np.split(free[np.argsort(-keys[feature, free])], [count])
                values[feature, taken] = 1
        return (values.T - frame.centre) / frame.scale


def _counts(shares: Floats, rows: int, rounding: float) -> Ints:
    ends = np.minimum(np.floor(np.cumsum(shares[:-1]) * rows + rounding), rows).astype(np.int64)
    return np.diff(ends, prepend=0, append=rows)


def _wide_latent(dependence: Dependence, classes: Ints, basis: Floats, rng: np.random.Generator) -> Floats:
    """Factors along the public directions, and what is left as independent columns.

    A projection keeps only its share of a factor's variance. Stretching restores that. The factors then
    point elsewhere than the real ones, but all sites' do so alike, and angles between rows are kept.
    """
    values, vectors = np.linalg.eigh(dependence.within)
    factors = rng.standard_normal((len(classes), len(values))) * np.sqrt(values - values[0]) @ vectors.T
    latent = (factors + dependence.offsets[classes]) @ basis.T * math.sqrt(len(basis) / len(values))
    latent += math.sqrt(values[0]) * rng.standard_normal(latent.shape)
    stretched: Floats = latent
    return stretched


def _target(releases: Releases, dependence: Dependence, latent: Floats) -> Floats:
    """The covariance to reach. It keeps the part of the draw's sampling error that no release shows."""
    offsets = dependence.offsets
    covariance = dependence.within + offsets.T * releases.classes.mix @ offsets
    sampling = np.mean(np.diag(covariance)) ** 2 / releases.rows
    released = len(latent) / releases.rows * sampling / (sampling + releases.scatter.noise**2 / 2)
    drawn = _covariance(latent - latent.mean(axis=0))
    target: Floats = covariance + math.sqrt(1 - released) * (drawn - covariance)
    return target


def _shortfall(releases: Releases, z: Floats, classes: Ints, target: Floats) -> Floats:
    """How each row should move, to give the target covariance and the released class means."""
    seen = as_released(z, releases)
    seen -= seen.mean(axis=0)
    ridge = _RIDGE * np.eye(len(target))
    # Monge's map between two Gaussians moves the rows least.
    root = bounded(_covariance(seen) + ridge, 0, power=0.5)
    inverse = np.linalg.inv(root)
    steps: Floats = seen @ inverse @ bounded(root @ (target + ridge) @ root, 0, power=0.5) @ inverse - seen

    basis, means = releases.frame.basis, releases.classes.gaussians().means
    points = (np.clip(z, -FARTHEST, FARTHEST) + steps) @ basis
    members = np.eye(len(means))[classes]
    found = members.T @ points / np.maximum(members.sum(axis=0), 1)[:, None]
    gaps = (means - found)[classes]
    loadings = np.linalg.solve(basis.T @ target @ basis + _RIDGE * np.eye(basis.shape[1]), basis.T @ target)
    steps += (gaps - gaps.mean(axis=0)) @ loadings
    return steps


def _covariance(centred: Floats) -> Floats:
    return centred.T @ centred / len(centred)
