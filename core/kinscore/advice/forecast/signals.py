"""Whether a partner's labels follow a member's model: a matched filter on the partner's release."""

from typing import NamedTuple

import numpy as np

from kinscore.advice.forecast.random_effects import Model
from kinscore.arrays import Floats
from kinscore.symmetric import inverses


class Signal(NamedTuple):
    """For one member, an entry for each partner."""

    seen: Floats
    """How strongly the partner's labels follow the member's model, in standard deviations of what labels
    dealt out at random would show."""
    due: Floats
    """What that would be if the partner were like the member."""


class Signals(dict[int, Signal]):
    """By member, each found when first asked for. The member's model is fitted without the partner."""

    def __init__(self, model: Model) -> None:
        self._model, observed, clusters = model, model.observed, model.clusters
        self._told = told = model.gains @ observed.seen
        precisions, sums = np.diag(1 / model.sizes) + model.cluster_information, model.by_cluster(told)
        self._with_all = np.linalg.solve(precisions, sums)
        self._without_each = np.linalg.solve(precisions[clusters] - model.information, sums[clusters] - told)
        at_random = observed.errors(np.zeros_like(observed.weights), observed.label_variances())[:, 1:, 1:]
        gains = observed.covariances @ inverses(at_random)
        self._matched, self._information = gains @ observed.seen[:, 1:], gains @ observed.covariances

    def __missing__(self, member: int) -> Signal:
        model, cluster = self._model, self._model.clusters[member]
        together = (model.clusters == cluster)[:, None, None]
        commons = np.where(together, self._without_each, self._with_all[cluster])
        left = self._told[member] - model.information[member] @ commons
        slopes = (commons + model.between[member] @ left)[:, 1:]
        due = np.sqrt(np.maximum(np.sum(slopes * (self._information @ slopes), axis=(1, 2)), 1e-300))
        self[member] = Signal(np.sum(slopes * self._matched, axis=(1, 2)) / due, due)
        return self[member]
