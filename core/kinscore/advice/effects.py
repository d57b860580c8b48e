"""A random-effects model of the sites' coefficients, which serves for slopes and for intercepts.

    a site's coefficients = its stretch x its cluster's common ones + its own departure

The stretch and the departure's variance each take one of a few values. A federation has a typical variance,
about which its sites' own are spread. So noise is not read as difference, and one odd site does not make
all the others seem unlike. Each site is weighed against what all the other sites say, as in expectation
propagation, and a few rounds of that settle.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from kinscore.arrays import Floats, Ints
from kinscore.symmetric import bounded, inverses

MULTIPLES = 3.0 ** np.arange(-7, 7)
"""The variances of a departure, over the usual one."""
_BETWEEN_FEDERATIONS, _BETWEEN_SITES = 1.2, 0.8
"""The standard deviations of their logarithm."""
_SIZES = 2.0 ** np.arange(-7, 7)
"""The variances of the common coefficients, over the usual one."""
_ROUNDS = 5


def _bell(logs: Floats, deviation: float) -> Floats:
    """Student's t with four degrees of freedom, on a grid: the data can overrule it."""
    weights: Floats = softmax(-2.5 * np.log1p((logs / deviation) ** 2 / 4), axis=-1)
    return weights


_OF_FEDERATION = _bell(np.log(MULTIPLES), _BETWEEN_FEDERATIONS)
_OF_SITE = _bell(np.log(MULTIPLES / MULTIPLES[:, None]), _BETWEEN_SITES)


@dataclass(frozen=True, eq=False)
class Stretches:
    values: Floats
    chances: Floats


UNSTRETCHED = Stretches(np.ones(1), np.ones(1))


class Effects:
    """A site's log likelihood of coefficients b is b' `told` - b' `information` b / 2.

    `departures` and `size` are the usual variances: of each site's departure, and of a common coefficient.
    """

    def __init__(
        self,
        information: Floats,
        told: Floats,
        clusters: Ints,
        departures: Floats,
        size: float,
        stretches: Stretches = UNSTRETCHED,
    ) -> None:
        self.clusters, self.variances, self._stretches = clusters, np.outer(departures, MULTIPLES), stretches
        self._sizes = size * _SIZES
        # In a site's own eigenvectors its likelihood is diagonal, whatever the variance of its departure.
        values, self._axes = np.linalg.eigh(information)
        self._values, self._told = np.maximum(values, 0), self._axes.mT @ told
        self._kept = 1 / (1 + self.variances[..., None] * self._values[:, None])
        sound = stretches.chances * (stretches.values > 0)
        self.chances: Floats = np.tile(np.outer(_OF_FEDERATION, sound / sound.sum()), (len(told), 1, 1))
        """For each site, of each variance and stretch."""
        self._pool()
        for _ in range(_ROUNDS):
            self._weigh()
            self._pool()

    def _pool(self) -> None:
        """The common coefficients, given the sites' variances and stretches."""
        stretches, member = self._stretches.values, np.eye(self.clusters.max() + 1)[:, self.clusters]
        first, second = (np.einsum("sv,svk->sk", self.chances @ stretches**n, self._kept) for n in (1, 2))
        self._precisions = self._axes * (second * self._values)[:, None] @ self._axes.mT
        self._sums = self._axes @ (first[..., None] * self._told)
        self.information = np.tensordot(member, self._precisions, 1)
        self.told = np.tensordot(member, self._sums, 1)
        """What each cluster's sites say of its common coefficients."""

        values, axes = np.linalg.eigh(self.information)
        shrunk = 1 / (np.maximum(values, 0).ravel() + 1 / self._sizes[:, None])
        squares = np.sum((axes.mT @ self.told) ** 2, axis=2).ravel()
        logs = (shrunk @ squares + self.told.shape[2] * np.log(shrunk / self._sizes[:, None]).sum(axis=1)) / 2
        self.size = float(np.exp(softmax(logs + np.log(_bell(np.log(_SIZES), 1.0))) @ np.log(self._sizes)))
        self._precision = self.information + np.eye(values.shape[1]) / self.size
        self.doubts = inverses(self._precision)
        self.common: Floats = self.doubts @ self.told
        """The posterior covariance and mean of each cluster's coefficients."""

    def _likelihoods(self, clusters: Ints) -> Floats:
        """The log likelihood of each site, variance and stretch, given the other sites of these clusters."""
        inside = (clusters == self.clusters)[:, None, None]
        doubts = inverses(self._precision[clusters] - inside * self._precisions)
        means = self._axes.mT @ doubts @ (self.told[clusters] - inside * self._sums)
        doubt = np.einsum("sik,sik->sk", self._axes, doubts @ self._axes)
        stretch, values = self._stretches.values, self._values
        product, square, own = (
            np.sum(a * b, axis=2) for a, b in ((means, self._told), (means, means), (self._told, self._told))
        )
        # Along a direction, a site's coefficients have the variance `variances` + stretch^2 * `doubt`.
        variances, squares = np.broadcast_arrays(self.variances[..., None], stretch**2)
        terms = np.stack([np.ones_like(variances), variances, squares], axis=1).reshape(len(values), 3, -1)
        spread = np.stack([np.ones_like(values), values, values * doubt], axis=2) @ terms
        logs = _log_products(spread).reshape(variances.shape)
        weights = np.stack([2 * product, own, doubt * own - values * square], axis=1)
        sums = (weights @ np.reciprocal(spread, out=spread)).reshape(len(values), 3, *variances.shape[1:])
        fit = stretch * sums[:, 0] + variances * sums[:, 1] + squares * sums[:, 2]
        found: Floats = (fit - means.shape[2] * logs) / 2
        return found

    def _weigh(self) -> None:
        logs = self._likelihoods(self.clusters) + np.log(self._stretches.chances)
        likelihoods = np.exp(logs - logs.max(axis=(1, 2), keepdims=True))
        # A site that is alone in its cluster says nothing of how sites differ within one.
        alone = np.bincount(self.clusters)[self.clusters] == 1
        said = np.log(likelihoods.sum(axis=2) @ _OF_SITE.T) * ~alone[:, None]
        typical = np.log(_OF_FEDERATION) + said.sum(axis=0)
        self.newcomer: Floats = softmax(typical) @ _OF_SITE
        """The chance of each variance, for a site that has not been seen."""
        self._expected = softmax(typical - said, axis=1) @ _OF_SITE
        chances = likelihoods * self._expected[..., None]
        chances[alone] = self._expected[alone, :, None] * (self._stretches.values == 1)
        # Half a step, or two sites that disagree would each give way to the other in turn.
        self.chances = (self.chances + chances / chances.sum(axis=(1, 2), keepdims=True)) / 2

    def odds_unrelated(self) -> Floats:
        """For each cluster and site, the log likelihood ratio of a stretch of 0 or less to one above."""
        unrelated, chances = self._stretches.values <= 0, self._stretches.chances
        weights = [chances * part / (chances @ part) for part in (unrelated, ~unrelated)]
        found = []
        for cluster in range(len(self.common)):
            logs = self._likelihoods(np.full(len(self.clusters), cluster)) + np.log(self._expected)[..., None]
            against, in_favour = (logsumexp(logs, axis=(1, 2), b=each) for each in weights)
            found.append(against - in_favour)
        return np.array(found)

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Of each site's coefficients, with the axes (site, direction, draw, output)."""
        sites, width, outputs = self._told.shape
        roots = bounded(self.doubts, 0, power=0.5)
        common = self.common[:, :, None] + times(roots, normals(rng, len(roots), width, count, outputs))
        # Even steps through each site's chances, in an order of its own.
        steps = rng.permuted(np.tile((np.arange(count) + 0.5) / count, (sites, 1)), axis=1)
        picked = np.sum(self.chances.reshape(sites, -1, 1).cumsum(axis=1)[:, :-1] < steps[:, None], axis=1)
        variance, stretch = np.divmod(picked, len(self._stretches.values))
        variances = np.take_along_axis(self.variances, variance, axis=1)[:, None, :, None]
        centres = (
            times(self._axes.mT, common[self.clusters]) * self._stretches.values[stretch][:, None, :, None]
        )
        kept = 1 / (1 + variances * self._values[..., None, None])
        means = kept * (centres + variances * self._told[:, :, None])
        return times(
            self._axes, means + np.sqrt(kept * variances) * normals(rng, sites, width, count, outputs)
        )


def _log_products(factors: Floats) -> Floats:
    """Along the second axis. Four factors share a logarithm, which is the main cost, and cannot overflow."""
    whole = factors.shape[1] // 4 * 4
    fours = factors[:, :whole].reshape(len(factors), 4, whole // 4, factors.shape[2]).prod(axis=1)
    logs: Floats = np.log(fours).sum(axis=1) + np.log(factors[:, whole:].prod(axis=1))
    return logs


def normals(rng: np.random.Generator, sites: int, width: int, count: int, outputs: int) -> Floats:
    """In opposite pairs, which halves the work for the same precision."""
    half = rng.standard_normal((sites, width, count // 2, outputs))
    return np.concatenate([half, -half], axis=2)


def times(matrices: Floats, draws: Floats) -> Floats:
    """A matrix for each entry of the first axis, applied to the second axis."""
    product: Floats = matrices @ draws.reshape(*draws.shape[:2], -1)
    return product.reshape(*product.shape[:2], *draws.shape[2:])


def clustered(information: Floats, told: Floats, order: Ints, departure: float, size: float) -> Ints:
    """In this order, each site joins the cluster that predicts it best, or starts a new one."""
    width, outputs = told.shape[1:]
    kept = inverses(np.eye(width) + departure * information)
    information, told = kept @ information, kept @ told

    def evidence(precisions: Floats, sums: Floats) -> Floats:
        fitted = np.sum(sums * np.linalg.solve(precisions, sums), axis=(1, 2))
        logs: Floats = (fitted - outputs * np.linalg.slogdet(precisions)[1]) / 2
        return logs

    # The last cluster is always an empty one, and starting it needs odds of 20 to 1.
    precisions, sums = np.eye(width)[None] / size, np.zeros_like(told[:1])
    before, clusters = evidence(precisions, sums), np.zeros(len(told), dtype=np.int64)
    for site in order:
        after = evidence(precisions + information[site], sums + told[site])
        odds = after - before
        odds[-1] -= np.log(20)
        clusters[site] = best = odds.argmax()
        if best == len(odds) - 1:
            precisions, sums, before = (np.concatenate([x, x[-1:]]) for x in (precisions, sums, before))
        precisions[best] += information[site]
        sums[best] += told[site]
        before[best] = after[best]
    return clusters
