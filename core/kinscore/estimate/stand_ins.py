"""Rows that fit a site's estimate: a Gaussian copula for each class, on the site's marginals."""

import math

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.estimate.frame import Frame
from kinscore.estimate.shapes import bin_values
from kinscore.estimate.site import Estimate
from kinscore.privacy.scaling import FARTHEST, public_basis
from kinscore.symmetric import bounded

_CORRECTIONS = 3
_RIDGE = 0.05


def draw(
    frame: Frame, site: Estimate, shapes: Floats, rows: int, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """Standardised rows in random order, and their classes. `shapes` is from `site_shares`."""
    # Like a real sample, this one has exactly the site's class mix only if it is the whole site.
    whole = max(round(site.moments.rows), rows)
    places = (rng.choice(whole, rows, replace=False) + rng.random()) / whole
    classes = np.searchsorted(np.cumsum(site.moments.mix)[:-1], places).astype(np.int64)
    by_rank, basis = _RankMap(frame, site.marginals.mean, shapes, rows, rng), public_basis(frame.layout)
    if basis is not None:
        return by_rank(_wide_latent(site, classes, basis, rng)), classes
    normals = rng.standard_normal((rows, len(frame.centre)))
    latent = site.offsets[classes] + normals @ bounded(site.within, 1e-3, power=0.5)
    # Mapping by rank weakens correlations, most of all those of categories. Each pass adds what was lost.
    target = _target(site, latent)
    for _ in range(_CORRECTIONS):
        latent += _shortfall(site, by_rank(latent), classes, target)
    return by_rank(latent), classes


def as_encoded(frame: Frame, z: Floats) -> Floats:
    """Stand-ins in the form of a site's own rows."""
    columns = frame.columns
    x = columns.low + columns.span * (frame.centre + z * frame.scale)
    x[:, columns.flagged] = np.where(x[:, columns.flags] > 1 / 2, np.nan, x[:, columns.flagged])
    return x


class _RankMap:
    """Gives each column of latent rows its marginal: the largest value goes to the largest latent one."""

    def __init__(
        self, frame: Frame, mean: Floats, shapes: Floats, rows: int, rng: np.random.Generator
    ) -> None:
        self._frame, columns = frame, frame.columns
        # Counts are rounded at random, so that a rare value is not always lost.
        rounding = rng.random(len(mean))
        self._missing = np.minimum(np.floor(mean * rows + rounding), rows).astype(np.int64)[columns.flags]
        present = np.full(len(mean), rows)
        present[columns.flagged] -= self._missing
        self._ascending = np.zeros((len(mean), rows))
        numbers = np.flatnonzero(columns.is_number)
        for i, values, shares in zip(numbers, bin_values(frame), shapes, strict=True):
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
        keys, values = latent.T.copy(), np.zeros_like(self._ascending)
        for number, flag, count in zip(columns.flagged, columns.flags, self._missing, strict=True):
            keys[number, np.argsort(keys[flag])[len(latent) - count :]] = np.inf
        for feature in np.flatnonzero(~columns.is_category):
            values[feature, np.argsort(keys[feature])] = self._ascending[feature]
        for features, counts in self._categories:
            # The rarest category chooses its rows first.
            free = np.arange(len(latent))
            for feature, count in zip(features, counts, strict=True):
                free = free[np.argpartition(-keys[feature, free], count - 1)] if count else free
                values[feature, free[:count]], free = 1, free[count:]
        return (values.T - frame.centre) / frame.scale


def _counts(shares: Floats, rows: int, rounding: float) -> Ints:
    ends = np.minimum(np.floor(np.cumsum(shares[:-1]) * rows + rounding), rows).astype(np.int64)
    return np.diff(ends, prepend=0, append=rows)


def _wide_latent(site: Estimate, classes: Ints, basis: Floats, rng: np.random.Generator) -> Floats:
    """Factors along the public directions, and what is left as independent columns.

    A projection keeps only its share of a factor's variance. Stretching restores that. The factors then
    point elsewhere than the real ones, but all sites' do so alike, and angles between rows are kept.
    """
    values, vectors = np.linalg.eigh(site.within)
    values = np.maximum(values, 1e-3)
    factors = rng.standard_normal((len(classes), len(values))) * np.sqrt(values - values[0]) @ vectors.T
    latent = (factors + site.offsets[classes]) @ basis.T * math.sqrt(len(basis) / len(values))
    latent += math.sqrt(values[0]) * rng.standard_normal(latent.shape)
    stretched: Floats = latent
    return stretched


def _target(site: Estimate, latent: Floats) -> Floats:
    """The covariance to reach. It keeps the part of the draw's sampling error that no measurement shows."""
    sampling = np.mean(np.diag(site.covariance)) ** 2 / site.moments.rows + 1e-12
    shown = min(len(latent) / site.moments.rows, 1) * sampling / (sampling + site.moments.covariance_noise)
    return site.covariance + math.sqrt(1 - shown) * (_covariance(latent) - site.covariance)


def _shortfall(site: Estimate, z: Floats, classes: Ints, target: Floats) -> Floats:
    """How each row should move, to give the target covariance and the estimate's class means."""
    seen = np.clip(z, -FARTHEST, FARTHEST)
    seen -= seen.mean(axis=0)
    ridge = _RIDGE * np.eye(len(target))
    # Monge's map between two Gaussians moves the rows least.
    root = bounded(_covariance(seen) + ridge, 0, power=0.5)
    inverse = np.linalg.inv(root)
    moved = seen @ inverse @ bounded(root @ (target + ridge) @ root, 0, power=0.5) @ inverse

    members = np.eye(len(site.offsets))[classes]
    gaps = (site.offsets - members.T @ moved / np.maximum(members.sum(axis=0), 1)[:, None])[classes]
    return np.asarray(moved - seen + (gaps - gaps.mean(axis=0)) / 2)


def _covariance(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    return np.asarray(centred.T @ centred / len(centred))
