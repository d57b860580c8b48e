"""From the posterior's changes to forecasts of real training, with their intervals."""

from dataclasses import astuple

import numpy as np

from kinscore.arrays import Floats
from kinscore.decision.forecast.changes import Changes
from kinscore.decision.forecast.constants import Constants, Margin


def linear_loss(changes: Changes, constants: Constants) -> Floats:
    excess = np.expm1(np.maximum(changes.of_slopes, 0)) * changes.anchoring**constants.linear.anchoring
    gain = constants.linear.gain * np.minimum(changes.of_slopes, 0)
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
    terms = [deviation, np.maximum(value, 0), np.maximum(-value, 0), changes.added * changes.scarcity]
    return np.stack(terms, axis=-1)


def estimate(value: Floats, deviation: Floats, changes: Changes, margins: tuple[Margin, Margin]) -> Floats:
    """Three columns: the value, and the two ends of its 90% interval."""
    below, above = (margin_terms(value, deviation, changes) @ astuple(margin) for margin in margins)
    return np.stack([value, value - below, value + above], axis=-1)


def estimates(shared: Changes, personalised: Changes, constants: Constants) -> dict[str, Floats]:
    parts = {
        "linear": (linear_loss(shared, constants), shared.deviation, shared),
        "personalised": (linear_loss(personalised, constants), personalised.deviation, personalised),
        "flexible": (flexible_loss(shared, constants), shared.deviation, shared),
        "auc": (auc_gain(shared, constants), shared.auc_deviation, shared),
    }
    return {name: estimate(*part, constants.margins[name]) for name, part in parts.items()}
