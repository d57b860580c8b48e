"""What would change for a member if a set of sites trained together.

For each draw of the posterior, the ridge model of a set and its error at a member follow in closed form.
A set is a row of booleans, one for each site. Sets and members are paired, and either may be a single one.
"""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from kinscore.advice.constants import Calibration
from kinscore.advice.effects import times
from kinscore.advice.evidence import TINY
from kinscore.advice.posterior import Posterior
from kinscore.arrays import Floats, Ints
from kinscore.result import Sharing
from kinscore.symmetric import diagonals, inverses

Sets: TypeAlias = NDArray[np.bool_]

_USUAL_ROWS = 200
_Z, _T = 1.645, 2.92
"""Where a normal distribution reaches 95%, and Student's t with two degrees of freedom."""
_RAREST, _MOST_CORRELATION = 0.02, 0.999


@dataclass(frozen=True, eq=False)
class Outlook:
    """A forecast for each set or member, with its 90% interval."""

    mean: Floats
    median: Floats
    below: Floats
    above: Floats
    """From the median to the interval's ends."""

    @classmethod
    def of(cls, draws: Floats, below: Floats, above: Floats) -> "Outlook":
        """`below` and `above` are the standard deviations of what the draws leave out, on either side."""
        ordered, count = np.sort(draws, axis=1), draws.shape[1]
        low, high = ordered[:, count // 20], ordered[:, -1 - count // 20]
        median = ordered[:, count // 2 - 1 : count // 2 + 1].mean(axis=1)
        return cls(draws.mean(axis=1), median, median - low + TINY, high - median + TINY).widened(
            below, above
        )

    def widened(self, below: Floats, above: Floats) -> "Outlook":
        return replace(self, below=np.hypot(self.below, _Z * below), above=np.hypot(self.above, _Z * above))

    def chance_below(self, limit: Floats | float = 0.0) -> Floats:
        """Each side is Student's t with two degrees of freedom: real learners now and then go far astray."""
        gap = limit - self.median
        t = _T * gap / np.where(gap > 0, self.above, self.below)
        chance: Floats = (1 + t / np.sqrt(2 + t**2)) / 2
        return chance

    @property
    def interval(self) -> Floats:
        ends = (
            np.minimum(self.median - self.below, self.mean),
            np.maximum(self.median + self.above, self.mean),
        )
        return np.stack(ends, axis=-1)


@dataclass(frozen=True, eq=False)
class _Trial:
    """A model at a member. The axes are (set or member, draw)."""

    of_slopes: Floats
    """The squared error that it would have with the right intercept."""
    error: Floats
    correlation: Floats
    """Of its prediction and the label. No recalibration changes that."""


class Forecaster:
    def __init__(self, posterior: Posterior, calibration: Calibration) -> None:
        self.posterior, self.calibration = posterior, calibration
        self.seen = seen = posterior.seen
        self.each: Sets = np.eye(seen.sites, dtype=np.bool_)
        """Each site as a set of its own."""
        self._draws = draws = posterior.draws
        squares = seen.means[:, :, None] * seen.means[:, None]
        self._grams = {
            "model": seen.covariances + squares,
            "slopes": seen.covariances * seen.scales[:, None, None],
        }
        self._crosses = {
            "model": draws.crosses + seen.means[..., None, None] * draws.outcomes,
            "slopes": draws.crosses,
        }
        self._true_crosses = times(seen.populations, draws.slopes)
        self._variances = _inner(self._true_crosses, draws.slopes) + seen.floors[:, None]
        self._sizes = np.mean(draws.slopes**2, axis=(1, 2, 3)) + TINY
        self.alone = self._trial(self.each, np.arange(seen.sites), "model")

    def changes(self, sets: Sets, members: Ints, sharing: Sharing = "model") -> "Changes":
        return Changes(self, sets, members, self._trial(sets, members, sharing))

    def _trial(self, sets: Sets, members: Ints, sharing: Sharing) -> _Trial:
        from scipy.sparse import csr_array

        seen, draws = self.seen, self._draws
        rows = sets @ seen.rows
        # The sets of one call mostly differ in a site or two, so only those differences are summed for each.
        usual = sets.mean(axis=0) > 2 / 3
        shares = csr_array((1.0 * sets - usual) * seen.rows / rows[:, None])

        def mean(values: Floats) -> Floats:
            flat = values.reshape(seen.sites, -1)
            found: Floats = shares @ flat + np.outer(1 / rows, seen.rows[usual] @ flat[usual])
            return found.reshape(len(sets), *values.shape[1:])

        gram, cross = mean(self._grams[sharing]), mean(self._crosses[sharing])
        if sharing == "model":
            centre, outcome = mean(seen.means), mean(draws.outcomes)
            gram -= centre[:, :, None] * centre[:, None]
            cross -= centre[..., None, None] * outcome
        penalty = mean(seen.floors) / seen.outputs / mean(self._sizes)
        # Where a site's rows are known, so is the penalty that it would pick alone, for better or worse.
        penalty = np.where((sets.sum(axis=1) == 1) & (sets @ seen.exact), mean(seen.penalties), penalty)
        diagonals(gram)[:] += (penalty / rows + TINY)[:, None]
        slopes = times(inverses(gram), cross)
        if sharing == "model":
            level = outcome + times((seen.means[members] - centre)[:, None], slopes)
            offset = level - draws.levels[members]
            if not seen.continuous:
                # A logistic model is flatter where it predicts a class mix that is more one-sided.
                most = seen.outputs / (seen.outputs + 1)
                there, within = (
                    most - _inner(level, level),
                    most - mean(_inner(draws.outcomes, draws.outcomes)),
                )
                slopes = slopes * np.clip(there / np.maximum(within, 0.01), 1 / 3, 3)[:, None, :, None]
        else:
            slopes, offset = (
                slopes * seen.scales[members, None, None, None],
                (draws.outcomes - draws.levels)[members],
            )

        square = _inner(times(seen.populations[members], slopes), slopes)
        product, variance = _inner(self._true_crosses[members], slopes), self._variances[members]
        of_slopes = np.maximum(variance - 2 * product + square, seen.floors[members, None])
        correlation = product / np.sqrt(np.maximum(square, 1e-200) * variance)
        correlation = np.clip(correlation, -_MOST_CORRELATION, _MOST_CORRELATION)
        return _Trial(of_slopes, of_slopes + _inner(offset, offset), correlation)


@dataclass(frozen=True, eq=False)
class Ideal:
    """What ridge at its best would give. `linear` and `flexible` take it to real learners."""

    draws: Floats
    of_slopes: Floats
    """Their mean, if both models had the right intercept."""
    worth: Floats
    """Of the rows added: near 1 for a member of 200 rows with many partners, and half that at 800."""
    room: Floats
    """The share of the member's error that the rows added could take away."""
    apart: Floats
    """The mean of `Evidence.apart` over the partners' rows."""

    def linear(self, constants: Calibration) -> Outlook:
        draws = self.draws - constants.spared * np.clip(self.of_slopes, 0, 2 * self.room)[:, None]
        relative = constants.relative_misfit * draws.mean(axis=1)
        misfits = (constants.misfit_below, constants.misfit_above)
        return Outlook.of(draws, *(np.hypot(misfit * self.room, relative) for misfit in misfits))

    def flexible(self, linear: Outlook, constants: Calibration) -> Outlook:
        """Gradient boosting makes more of added rows, and can serve sites whose rows it tells apart."""
        kept = constants.flexible_harm / (1 + constants.telling_apart * self.apart)
        mean = kept * np.maximum(linear.mean, 0) - constants.flexible_credit * self.worth
        misfit = constants.flexible_misfit * self.worth
        return replace(linear, mean=mean, median=mean).widened(misfit, misfit)


class Changes:
    """Against the member's own model. A loss is the log ratio of two squared errors."""

    def __init__(self, forecaster: Forecaster, sets: Sets, members: Ints, trial: _Trial) -> None:
        self._seen, self._calibration = seen, calibration = forecaster.seen, forecaster.calibration
        self._members, self._trial = members, trial
        self._alone = alone = _Trial(*(each[members] for each in vars(forecaster.alone).values()))
        own, rows = seen.rows[members], sets * seen.rows
        added = 1 - np.sqrt(own / rows.sum(axis=1))
        self.ideal = Ideal(
            np.log(trial.error / alone.error),
            np.log(trial.of_slopes / alone.of_slopes).mean(axis=1),
            added * np.sqrt(_USUAL_ROWS / own),
            added * np.log(alone.error / seen.floors[members, None]).mean(axis=1),
            np.sum(rows * seen.apart[members], axis=1) / np.maximum(rows.sum(axis=1) - own, 1),
        )
        self.loss = self.ideal.linear(calibration)

    @property
    def flexible_loss(self) -> Outlook:
        return self.ideal.flexible(self.loss, self._calibration)

    @property
    def ranking_loss(self) -> Floats:
        """The loss if both models were recalibrated."""
        after, before = (
            1 - each.correlation * np.abs(each.correlation) for each in (self._trial, self._alone)
        )
        loss: Floats = np.log(after / before).mean(axis=1)
        return loss

    @property
    def auc_gain(self) -> Outlook:
        """For two classes with normal scores."""
        # A class's corner is +-sqrt(1/2), so this is p (1 - p).
        balance = np.maximum(1 / 4 - self._seen.outcomes[self._members, :1] ** 2 / 2, _RAREST)
        after, before = (
            ndtr(each.correlation / np.sqrt(2 * balance * (1 - each.correlation**2)))
            for each in (self._trial, self._alone)
        )
        misfit = self._calibration.misfit_above * self.ideal.room / 2
        return Outlook.of(after - before, misfit, misfit)


def _inner(first: Floats, second: Floats) -> Floats:
    inner: Floats = np.einsum("...idc,...idc->...d", first, second)
    return inner
