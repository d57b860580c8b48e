"""From the posterior's changes to forecasts of real training, with their intervals."""

from dataclasses import astuple

import numpy as np

from kinscore.advice.forecast.changes import Changes
from kinscore.advice.forecast.constants import Constants
from kinscore.arrays import Floats

_CLEAR_RISE = 0.05


def linear_loss(changes: Changes, constants: Constants) -> Floats:
    # Where the pooled model leaves much to explain, the sites' unknown covariances overstate the harm.
    excess = np.expm1(np.maximum(changes.of_slopes, 0)) * np.sqrt(changes.anchoring)
    gain = constants.gain * np.minimum(changes.of_slopes, 0)
    loss: Floats = changes.of_intercept + np.log1p(excess) + gain
    return loss


def flexible_loss(changes: Changes, constants: Constants) -> Floats:
    linear, weights = linear_loss(changes, constants), constants.flexible
    harm = weights.harm * np.maximum(linear, 0) / (1 + weights.telling_apart * changes.apart)
    credit = changes.added * changes.scarcity * (weights.rows + weights.rows_by_signal * changes.signal)
    loss: Floats = harm + weights.gain * np.minimum(linear, 0) - credit
    return loss


def auc_gain(changes: Changes, constants: Constants) -> Floats:
    return constants.auc * changes.auc


def margin_terms(value: Floats, deviation: Floats, changes: Changes) -> Floats:
    """A column for each field of `Margin`."""
    rise, fall = np.maximum(value, 0), np.maximum(-value, 0)
    rows = changes.added * changes.scarcity / (1 + rise / _CLEAR_RISE)
    return np.stack([deviation, rise, fall, rows, changes.added * (1 - changes.anchoring) ** 2], axis=-1)


def estimates(
    shared: Changes, personalised: Changes, constants: Constants, *, noised: bool
) -> dict[str, Floats]:
    """For each kind of figure, three columns: the forecast, and the two ends of its 90% interval.

    `noised` says whether the member's own statistics were.
    """
    widening = constants.widening if noised else 1.0

    def estimate(kind: str, value: Floats, deviation: Floats, changes: Changes) -> Floats:
        terms = widening * margin_terms(value, deviation, changes)
        below, above = (terms @ astuple(margin) for margin in constants.margins[kind])
        return np.stack([value, value - below, value + above], axis=-1)

    parts = {
        "linear": (linear_loss(shared, constants), shared.deviation, shared),
        "personalised": (linear_loss(personalised, constants), personalised.deviation, personalised),
        "flexible": (flexible_loss(shared, constants), shared.deviation, shared),
        "auc": (auc_gain(shared, constants), shared.auc_deviation, shared),
    }
    return {kind: estimate(kind, *part) for kind, part in parts.items()}
