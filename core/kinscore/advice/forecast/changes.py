"""What the posterior expects to change for a member when a set of sites trains together."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from kinscore.advice.forecast.constants import Prior
from kinscore.advice.forecast.fits import Fits, Sets, Trial
from kinscore.advice.forecast.posterior import infer
from kinscore.arrays import Floats, Ints
from kinscore.estimate.regression import Regression

_USUAL_ROWS = 200
_RAREST, _MOST_CORRELATION = 0.02, 0.999


@dataclass(frozen=True, eq=False)
class Changes:
    """Against the member's own model, before any fitted correction. One entry for each set or member."""

    of_slopes: Floats
    """The log ratio of the errors, if both models had the right intercept."""
    of_intercept: Floats
    """What their intercepts add to that."""
    deviation: Floats
    """The posterior standard deviation of the sum."""
    of_ranking: Floats
    """The log ratio of the errors, if both models were recalibrated."""
    auc: Floats
    """The change in AUC, if the label has two classes with normal scores."""
    auc_deviation: Floats
    added: Floats
    """1 - sqrt(the member's rows / the set's rows)."""
    scarcity: Floats
    """How few rows the member has: 1 at 200 rows, and 1/2 at 800."""
    signal: Floats
    """log(the variance of the member's label / its error floor)."""
    apart: Floats
    """The mean squared distance from the member's mean row to the partners', over the variance of rows."""
    anchoring: Floats
    """The member's error floor over the error of the pooled model, or 1 where nothing is noised."""


class Federation:
    """The sites of a study, numbered in an order that neither their names nor their arrival decides."""

    def __init__(self, releases: Mapping[str, Regression], prior: Prior) -> None:
        self.names = sorted(releases, key=lambda name: (releases[name].rows, releases[name].spread, name))
        self.posterior = posterior = infer([releases[name] for name in self.names], prior)
        self.blurs = np.array([releases[name].blur for name in self.names])
        self.each = np.eye(len(self.names), dtype=np.bool_)
        """Each site as a set of its own."""
        observed, self._fits = posterior.observed, Fits(posterior)
        self._alone = self._fits.trial(self._fits.shared(self.each), np.arange(len(self.names)))
        self._signal = np.log(np.maximum(observed.label_variances() / posterior.floors, 1))
        anchoring = np.minimum(posterior.floors / np.median(observed.spreads), 1)
        self._anchoring = np.where(observed.exact.all(), 1.0, anchoring)
        # A class's corner is +-sqrt(1/2), so this is p (1 - p).
        self._balance = np.maximum(1 / 4 - observed.seen[:, 0, :1] ** 2 / 2, _RAREST)

    def shared(self, sets: Sets, members: Ints) -> Changes:
        return self._changes(self._fits.trial(self._fits.shared(sets), members), sets, members)

    def personalised(self, sets: Sets, members: Ints) -> Changes:
        return self._changes(self._fits.trial(self._fits.personalised(sets, members), members), sets, members)

    def _changes(self, trial: Trial, sets: Sets, members: Ints) -> Changes:
        alone = Trial(*(array[members] for array in vars(self._alone).values()))
        of_slopes = np.log(trial.of_slopes / alone.of_slopes)
        loss = np.log((trial.of_slopes + trial.of_intercept) / (alone.of_slopes + alone.of_intercept))
        after, before = (
            np.clip(t.correlation, -_MOST_CORRELATION, _MOST_CORRELATION) for t in (trial, alone)
        )
        auc = _auc(after, self._balance[members]) - _auc(before, self._balance[members])
        observed = self.posterior.observed
        own, rows = observed.rows[members], sets * observed.rows
        figures = np.broadcast_arrays(
            of_slopes.mean(axis=1),
            (loss - of_slopes).mean(axis=1),
            loss.std(axis=1),
            np.log((1 - after * np.abs(after)) / (1 - before * np.abs(before))).mean(axis=1),
            auc.mean(axis=1),
            auc.std(axis=1),
            1 - np.sqrt(own / rows.sum(axis=1)),
            np.sqrt(_USUAL_ROWS / own),
            self._signal[members],
            np.sum(rows * observed.apart[members], axis=1) / np.maximum(rows.sum(axis=1) - own, 1),
            self._anchoring[members],
        )
        return Changes(*figures)


def _auc(correlation: Floats, balance: Floats) -> Floats:
    """The binormal AUC of a score with this point-biserial correlation."""
    auc: Floats = ndtr(correlation / np.sqrt(2 * balance * (1 - correlation**2)))
    return auc
