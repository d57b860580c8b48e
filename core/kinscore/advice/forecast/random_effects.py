"""The Gaussian model of the sites' coefficients, and the fit of its variances.

A site's coefficients are its cluster's, plus a shift of the intercept, a stretch of all slopes and a change
in any direction. Each site has its own variance for each of the three, estimated by MacKay's updates. So
noise is not read as difference, and an unlucky small sample is drawn towards the other sites.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from kinscore.advice.forecast.constants import Prior
from kinscore.advice.forecast.observations import Observations
from kinscore.arrays import Floats, Ints
from kinscore.symmetric import bounded, diagonals, inverses

_UPDATES = 10
_FAR_APART = 30.0
"""The updates start at this multiple of the prior's variances: near 0 they would stay where they are."""
_MOST_SWAY = 6.0
"""In the federation's variances, no site counts as more than this multiple of the prior's."""
_FARTHEST = 0.3
"""A site whose rows lie further from the others' than this is not expected to differ more."""
_FLAT = 10.0
"""A variance that is wide for a target."""
_USUAL_SIGNAL, _SIGNAL_WEIGHT = 0.2, 2.0
"""What the common slopes usually explain, over the residual variance, and this guess's degrees of freedom."""
_CLUSTER_WIDTH, _NEW_CLUSTER = 3.0, 3.0
"""A cluster's sites may differ by this multiple of the prior's variances. A new one needs these log odds."""


class Departures:
    """The three ways in which a site departs from its cluster. Variances have the axes (site, way)."""

    def __init__(self, clusters: Ints, slopes: Floats) -> None:
        self.clusters = clusters
        usual = _sums(clusters, slopes) / np.bincount(clusters)[:, None, None]
        self._stretched: Floats = usual[clusters] / np.sqrt(slopes.shape[-1])
        """A unit stretch has the covariance of this times its transpose."""

    def covariances(self, variances: Floats) -> Floats:
        sites, width, _ = self._stretched.shape
        between = np.zeros((sites, width + 1, width + 1))
        between[:, 0, 0] = variances[:, 0]
        between[:, 1:, 1:] = variances[:, 1, None, None] * self._stretched @ self._stretched.mT
        diagonals(between)[:, 1:] += variances[:, 2:]
        return between

    def draws(self, variances: Floats, normals: Floats) -> Floats:
        """The symmetric root of `covariances`, times `normals`.

        The root of c^2 + U U' is c + U (root(c^2 + U'U) + c)^-1 U', where U'U is small.
        """
        shift, stretch, change = np.sqrt(variances.T)[..., None, None]
        loadings, diagonal = stretch * self._stretched, change * np.eye(self._stretched.shape[-1])
        middle = bounded(diagonal**2 + loadings.mT @ loadings, 0, power=0.5) + diagonal
        slopes = change * normals[:, 1:] + loadings @ np.linalg.solve(middle, loadings.mT @ normals[:, 1:])
        return np.concatenate([shift * normals[:, :1], slopes], axis=1)

    def traces(self, left: Floats, right: Floats) -> Floats:
        """For each site and way, the trace of left right' times the covariance of a unit departure."""
        diagonal = np.einsum("kij,kij->ki", left, right)
        along_left, along_right = (self._stretched.mT @ each[:, 1:] for each in (left, right))
        stretch = np.einsum("kij,kij->k", along_left, along_right)
        return np.stack([diagonal[:, 0], stretch, diagonal[:, 1:].sum(axis=1)], axis=1)


class Model:
    """For given `variances` of each site's departure from its cluster, and `sizes` of the clusters."""

    def __init__(
        self, observed: Observations, departures: Departures, variances: Floats, sizes: Floats, errors: Floats
    ) -> None:
        self.observed, self.departures, self.variances, self.sizes = observed, departures, variances, sizes
        self.clusters, self.between = departures.clusters, departures.covariances(variances)
        self.precisions = inverses(observed.views @ self.between @ observed.views.mT + errors)
        self.gains = observed.views.mT @ self.precisions
        self.information = self.gains @ observed.views
        self.cluster_information = self.by_cluster(self.information)

    def by_cluster(self, values: Floats) -> Floats:
        return _sums(self.clusters, values)

    def doubt(self, sizes: Floats) -> Floats:
        """The posterior covariance of each cluster's coefficients."""
        return inverses(np.diag(1 / sizes) + self.cluster_information)

    def explain(self, seen: Floats, doubt: Floats) -> tuple[Floats, Floats]:
        """Each cluster's coefficients, and what is left of `seen` over its variance."""
        common = doubt @ self.by_cluster(self.gains @ seen)
        return common, self.precisions @ (seen - self.observed.views @ common[self.clusters])

    def coefficients(self, common: Floats, left: Floats) -> Floats:
        coefficients: Floats = common[self.clusters] + self.between @ (self.observed.views.mT @ left)
        return coefficients


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    slopes: Floats
    floors: Floats
    """The error that no linear model removes."""


def fit(observed: Observations, prior: Prior) -> Fitted:
    outputs, is_slope = observed.outputs, np.r_[0.0, np.ones(observed.width)]
    slopes, floors = observed.weights, observed.spreads
    size = float(np.median(floors)) / outputs / observed.variance
    usual = _usual(observed, prior, slopes, floors)
    clusters, variances = _clusters(observed, usual, size), _FAR_APART * usual
    for update in range(_UPDATES):
        departures, sizes = Departures(clusters, slopes), np.where(is_slope, size, _FLAT)
        model = Model(observed, departures, variances, sizes, observed.errors(slopes, floors))
        doubt = model.doubt(sizes)
        common, left = model.explain(observed.seen, doubt)
        slopes = model.coefficients(common, left)[:, 1:]

        # A flat prior here, or all sites would seem to depart from common slopes that were shrunk.
        flat = model.doubt(np.where(is_slope, 1e3 * size, _FLAT))
        scores = observed.views.mT @ model.explain(observed.seen, flat)[1]
        unshared = np.eye(len(sizes)) - model.information @ flat[clusters]
        energy = variances**2 * departures.traces(scores, scores)
        freedom = outputs * variances * np.maximum(departures.traces(unshared, model.information), 0)
        floors = observed.floors(slopes, freedom.sum(axis=1) / outputs)
        if update == _UPDATES // 3:
            prior = _with_likely_curvature(prior, Fitted(model, slopes, floors))
        usual = _usual(observed, prior, slopes, floors)
        sway = np.minimum(energy / usual, _MOST_SWAY * freedom).sum(axis=0)
        shared = usual * (sway + prior.federation_weight) / (freedom.sum(axis=0) + prior.federation_weight)
        variances = (energy + prior.site_weight * shared) / (freedom + prior.site_weight)
        variances[:, 1] = np.minimum(variances[:, 1], 1)

        learnt = outputs * float(np.sum(1 - np.diagonal(doubt, axis1=1, axis2=2)[:, 1:] / size))
        guess = _USUAL_SIGNAL * np.median(floors) / outputs / observed.variance
        size = float(
            (np.sum(common[:, 1:] ** 2) + _SIGNAL_WEIGHT * guess) / (max(learnt, 0) + _SIGNAL_WEIGHT)
        )
    return Fitted(model, slopes, floors)


def _with_likely_curvature(prior: Prior, fitted: Fitted) -> Prior:
    """Weigh it against a linear relation, under which a shift of the features alone changes no slope."""
    observed, clusters, sizes = fitted.model.observed, fitted.model.clusters, fitted.model.sizes
    departures, errors = Departures(clusters, fitted.slopes), observed.errors(fitted.slopes, fitted.floors)

    def evidence(guess: Prior) -> float:
        variances = _usual(observed, guess, fitted.slopes, fitted.floors)
        model = Model(observed, departures, variances, sizes, errors)
        doubt = model.doubt(sizes)
        volume = sum(np.linalg.slogdet(matrices)[1].sum() for matrices in (model.precisions, doubt))
        misfit = np.sum(observed.seen * model.explain(observed.seen, doubt)[1])
        return float(observed.outputs * volume - misfit) / 2

    odds = evidence(prior) - evidence(replace(prior, curvature=0.0))
    return replace(prior, curvature=prior.curvature * min(2 * float(expit(odds)), 1))


def _usual(observed: Observations, prior: Prior, slopes: Floats, floors: Floats) -> Floats:
    """The prior's variances of each site's shift, stretch and change."""
    unit, signal = np.median([floors, observed.explained(slopes)], axis=1) / observed.outputs
    bend = prior.curvature * np.minimum(observed.isolation, _FARTHEST) ** 2
    change = (prior.change * unit + bend * signal) / observed.variance
    return np.stack(np.broadcast_arrays(prior.shift * unit, prior.stretch, change), axis=1)


def _clusters(observed: Observations, usual: Floats, size: float) -> Ints:
    """Keep apart the sites whose slopes differ grossly, or they would make all the others seem unlike too.

    From the largest site down, each joins the cluster that predicts its release best, or starts a new one.
    """
    clusters, variances = np.zeros(observed.sites, dtype=np.int64), _CLUSTER_WIDTH * usual
    variances[:, 0] = _FLAT
    sizes = np.r_[_FLAT, np.full(observed.width, size)]
    errors = observed.errors(observed.weights, observed.spreads)
    model = Model(observed, Departures(clusters, observed.weights), variances, sizes, errors)
    told = model.gains @ observed.seen

    def evidence(precisions: Floats, sums: Floats) -> Floats:
        fitted = np.sum(sums * np.linalg.solve(precisions, sums), axis=(1, 2))
        logs: Floats = (fitted - observed.outputs * np.linalg.slogdet(precisions)[1]) / 2
        return logs

    # The last cluster is always an empty one.
    precisions, sums = np.diag(1 / sizes)[None], np.zeros_like(told[:1])
    before = evidence(precisions, sums)
    for site in np.argsort(-observed.rows, kind="stable"):
        after = evidence(precisions + model.information[site], sums + told[site])
        odds = after - before
        odds[-1] -= _NEW_CLUSTER
        clusters[site] = best = odds.argmax()
        if best == len(odds) - 1:
            precisions, sums, before = (np.concatenate([x, x[-1:]]) for x in (precisions, sums, before))
        precisions[best] += model.information[site]
        sums[best] += told[site]
        before[best] = after[best]
    return clusters


def _sums(clusters: Ints, values: Floats) -> Floats:
    sums: Floats = np.eye(clusters.max() + 1)[:, clusters] @ values.reshape(len(values), -1)
    return sums.reshape(-1, *values.shape[1:])
