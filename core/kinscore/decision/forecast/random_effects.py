"""The Gaussian model of the sites' coefficients, and the fit of its variances.

A site's coefficients are its cluster's, plus a shift of the intercept, a stretch of all slopes and a change
in any direction. Each site has its own variance for each of the three, estimated by MacKay's updates. So
noise is not read as difference, and an unlucky small sample is drawn towards the other sites.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from kinscore.arrays import Floats, Ints
from kinscore.decision.forecast.constants import Prior
from kinscore.decision.forecast.observations import Observations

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


class Model:
    """For given variances: `between` of each site's departure from its cluster, `sizes` of the clusters."""

    def __init__(
        self, observed: Observations, clusters: Ints, between: Floats, sizes: Floats, errors: Floats
    ) -> None:
        self.observed, self.clusters, self.between, self.sizes = observed, clusters, between, sizes
        self.precisions = np.linalg.inv(observed.views @ between @ observed.views.mT + errors)
        self.gains = observed.views.mT @ self.precisions
        self.information = self.gains @ observed.views

    def by_cluster(self, values: Floats) -> Floats:
        return _sums(self.clusters, values)

    def doubt(self, sizes: Floats) -> Floats:
        """The posterior covariance of each cluster's coefficients."""
        return np.asarray(np.linalg.inv(np.diag(1 / sizes) + self.by_cluster(self.information)), np.float64)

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
        kinds, sizes = _kinds(clusters, slopes), np.where(is_slope, size, _FLAT)
        between = np.einsum("kv,kvij->kij", variances, kinds)
        model = Model(observed, clusters, between, sizes, observed.errors(slopes, floors))
        doubt = model.doubt(sizes)
        common, left = model.explain(observed.seen, doubt)
        slopes = model.coefficients(common, left)[:, 1:]

        # A flat prior here, or all sites would seem to depart from common slopes that were shrunk.
        flat = model.doubt(np.where(is_slope, 1e3 * size, _FLAT))
        scores = observed.views.mT @ model.explain(observed.seen, flat)[1]
        unshared = model.information - model.information @ flat[clusters] @ model.information
        energy = variances**2 * np.einsum("kij,kvij->kv", scores @ scores.mT, kinds)
        freedom = outputs * variances * np.maximum(np.einsum("kij,kvij->kv", unshared, kinds), 0)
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
    kinds, errors = _kinds(clusters, fitted.slopes), observed.errors(fitted.slopes, fitted.floors)

    def evidence(guess: Prior) -> float:
        between = np.einsum("kv,kvij->kij", _usual(observed, guess, fitted.slopes, fitted.floors), kinds)
        model = Model(observed, clusters, between, sizes, errors)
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


def _kinds(clusters: Ints, slopes: Floats) -> Floats:
    """For each site, the covariances of a unit shift, stretch and change."""
    sites, width, outputs = slopes.shape
    usual = (_sums(clusters, slopes) / np.bincount(clusters)[:, None, None])[clusters]
    kinds = np.zeros((sites, 3, width + 1, width + 1))
    kinds[:, 0, 0, 0], kinds[:, 1, 1:, 1:], kinds[:, 2, 1:, 1:] = 1, usual @ usual.mT / outputs, np.eye(width)
    return kinds


def _clusters(observed: Observations, usual: Floats, size: float) -> Ints:
    """Keep apart the sites whose slopes differ grossly, or they would make all the others seem unlike too.

    From the largest site down, each joins the cluster that predicts its release best, or starts a new one.
    """
    clusters, variances = np.zeros(observed.sites, dtype=np.int64), _CLUSTER_WIDTH * usual
    variances[:, 0] = _FLAT
    between = np.einsum("kv,kvij->kij", variances, _kinds(clusters, observed.weights))
    sizes = np.r_[_FLAT, np.full(observed.width, size)]
    model = Model(observed, clusters, between, sizes, observed.errors(observed.weights, observed.spreads))
    told = model.gains @ observed.seen

    def evidence(precisions: Floats, sums: Floats) -> Floats:
        fitted = np.sum(sums * np.linalg.solve(precisions, sums), axis=(1, 2))
        logs: Floats = (fitted - observed.outputs * np.linalg.slogdet(precisions)[1]) / 2
        return logs

    # The last cluster is always an empty one.
    precisions, sums = np.diag(1 / sizes)[None], np.zeros_like(told[:1])
    for site in np.argsort(-observed.rows, kind="stable"):
        odds = evidence(precisions + model.information[site], sums + told[site]) - evidence(precisions, sums)
        odds[-1] -= _NEW_CLUSTER
        clusters[site] = best = odds.argmax()
        if best == len(odds) - 1:
            precisions, sums = (np.concatenate([each, each[-1:]]) for each in (precisions, sums))
        precisions[best] += model.information[site]
        sums[best] += told[site]
    return clusters


def _sums(clusters: Ints, values: Floats) -> Floats:
    return np.tensordot(np.eye(clusters.max() + 1)[:, clusters], values, 1)
