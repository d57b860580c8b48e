"""The loss from pooling that two summaries predict: the measure behind a verdict without a forecast.

A site's class counts, means and covariances fix the least-squares model of its label on the label space,
and that model's error under either site's rows. So, without any training:

    harm    = log(error of the model of the pooled rows / error of the site's own model)
    benefit = sqrt(signal * features / rows) * (1 - sqrt(rows / pooled rows))
    loss    = harm - the harm between two estimates of one population - BENEFIT_WEIGHT * benefit

Each is a mean over the two sites. `signal` is log(variance of the label / error of the own model): more rows
help only where there is something to learn. The loss stands for the log of the ratio of held-out squared
errors, so -0.02 means 2% less error from one shared model. `docs/evidence/training.md` compares it with
real training.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinscore.arrays import Floats
from kinscore.decision import bootstrap
from kinscore.decision.summary import Summary
from kinscore.metric.gaussians import Gaussians
from kinscore.rows import Layout

BENEFIT_WEIGHT = 0.7
"""The one fitted constant. `python -m studies.training` fits it again."""
_LEAST_ERROR = 0.005
"""Added to every error, so that a site with a single class gives a finite ratio."""
_Z = 1.645
"""Half of a 90% interval, in standard deviations."""


@dataclass(frozen=True)
class PoolingLoss:
    harm: float
    """Beyond what sampling and noise give between alike sites, so it can be a little below 0."""
    benefit: float
    deviation: float
    """Of the harm, from sampling and noise. It does not cover the gap to a real model's loss."""

    def value(self, benefit_weight: float = BENEFIT_WEIGHT) -> float:
        return self.harm - benefit_weight * self.benefit

    def interval(self, benefit_weight: float = BENEFIT_WEIGHT) -> tuple[float, float]:
        value = self.value(benefit_weight)
        return value - _Z * self.deviation, value + _Z * self.deviation


@dataclass(frozen=True)
class _Regression:
    """The moments of u = (z, 1) and the coded label t. The leading axes are (site, replicate)."""

    uu: Floats
    ut: Floats
    tt: Floats

    @classmethod
    def of(cls, counts: Floats, count_noise: Floats, classes: Gaussians, codes: Floats) -> "_Regression":
        # Noise must not empty a class: a site would seem to predict its label without any error.
        mix = np.hypot(np.maximum(counts, 1e-9), count_noise)
        mix = mix / mix.sum(axis=-1, keepdims=True)
        u = np.concatenate([classes.means, np.ones((*counts.shape, 1))], axis=-1)
        weighted = (u * mix[..., None]).mT
        uu = weighted @ u
        uu[..., :-1, :-1] += np.sum(mix[..., None, None] * classes.covariances, axis=-3)
        return cls(uu, weighted @ codes, mix @ np.sum(codes**2, axis=1))

    def error(self, model: Floats) -> Floats:
        error: Floats = self.tt + np.sum(model * (self.uu @ model - 2 * self.ut), axis=(-2, -1))
        return np.maximum(error, 0) + _LEAST_ERROR

    @cached_property
    def own_error(self) -> Floats:
        return self.error(np.asarray(np.linalg.solve(self.uu, self.ut), dtype=np.float64))

    def signal(self) -> Floats:
        base_rate = np.zeros_like(self.ut)
        base_rate[..., -1, :] = self.ut[..., -1, :]
        signal: Floats = np.maximum(np.log(self.error(base_rate) / self.own_error), 0.0)
        return signal

    def harm(self, shares: Floats) -> Floats:
        pooled = np.linalg.solve(*(shares[0] * each[0] + shares[1] * each[1] for each in (self.uu, self.ut)))
        harm: Floats = np.log(self.error(np.asarray(pooled, dtype=np.float64)) / self.own_error).mean(axis=0)
        return harm


def pooling_loss(a: Summary, b: Summary, layout: Layout) -> PoolingLoss | None:
    """None where there is no label to predict."""
    if not layout.labelled or len(layout.classes) < 2:
        return None
    a, b = bootstrap.in_order(a, b)
    codes, rows = _codes(layout), np.array([a.rows, b.rows])
    shares = rows / rows.sum()
    simulated = bootstrap.if_alike(a, b)

    def joined(of_a: Floats, of_b: Floats, replicates: Floats) -> Floats:
        """What the sites released stands before the replicates."""
        return np.concatenate([np.array([of_a, of_b])[:, None], replicates[0]], axis=1)

    classes = Gaussians(
        joined(a.gaussians.means, b.gaussians.means, simulated.gaussians.means),
        joined(a.gaussians.covariances, b.gaussians.covariances, simulated.gaussians.covariances),
    )
    counts = joined(a.classes.counts, b.classes.counts, simulated.counts)
    count_noise = np.reshape([a.classes.count_noise, b.classes.count_noise], (2, 1, 1))
    regressions = _Regression.of(counts, count_noise, classes, codes)
    harms = regressions.harm(shares)
    floor, floor_variance = max(float(harms[1:].mean()), 1e-12), float(harms[1:].var())
    harm = float(harms[0]) - floor

    signal = shares @ regressions.signal()[:, 0]
    # Rows that a model could fit exactly gain no more from further columns.
    scarcity = np.minimum(len(layout.features) / rows, 1)
    benefit = float(np.mean(np.sqrt(signal * scarcity) * (1 - np.sqrt(shares))))
    # The harm is near a squared distance |d + e|^2, whose variance grows with |d|^2 as it does here.
    return PoolingLoss(harm, benefit, math.sqrt(floor_variance * (1 + 2 * max(harm, 0) / floor)))


def _codes(layout: Layout) -> Floats:
    """What the model predicts for each class: one-hot, or the rank of a continuous label's bin."""
    classes = len(layout.classes)
    if not layout.label_cells:
        return np.eye(classes)
    ranks = np.arange(classes, dtype=np.float64)[:, None]
    # With the variance of an even two-class label, so that `_LEAST_ERROR` means the same.
    codes: Floats = ranks / (math.sqrt(2) * ranks.std())
    return codes
