"""The search for each member's partners, and for coalitions. Neither tries all subsets."""

import numpy as np

from kinscore.advice.forecast.calibration import flexible_loss, linear_loss
from kinscore.advice.forecast.changes import Federation
from kinscore.advice.forecast.constants import Constants
from kinscore.advice.forecast.fits import Sets
from kinscore.arrays import Floats, Ints

NEGLIGIBLE_LOSS = 0.005
"""A large site can hardly gain, so its loss lies on either side of 0 by chance. This much counts as none."""
DROWNED = 0.3
"""Above this `Regression.blur`, a release is nearly all noise."""
BLURRED = 0.15
"""Above this blur for each output, a release can miss labels that are the wrong way round."""
_SIGNAL_SHOWN = 2.0
"""In standard deviations. Labels dealt out at random reach it once in 44 times."""
_SIGNAL_KEPT = 0.8
"""The share of a member's link between features and label that a sound partner is expected to show."""
DOUBT, STRONG_DOUBT = 1.5, 4.0
"""Log likelihood ratios of random or reversed labels, against a sound partner's. The first keeps a site from
being recommended, and the second a pair from `pool`."""
_PASSES = 3


def doubted(federation: Federation, members: Ints, odds: float) -> Sets:
    """For each member, the partners whose labels lack the link to the features that its own have.

    The forecast alone would often accept them. Where the link is weak, random labels only shrink the slopes.
    """
    seen, due = _signals(federation, members)
    due = _SIGNAL_KEPT * due
    if_random, if_reversed = due * (due / 2 - seen), -2 * due * seen
    found: Sets = (np.maximum(if_random, if_reversed) > odds) & (seen < 2 * _SIGNAL_SHOWN)
    return found & ~federation.each[members]


def _signals(federation: Federation, members: Ints) -> Floats:
    return np.stack([federation.posterior.signals[member] for member in members], axis=1)


class Search:
    def __init__(self, federation: Federation, constants: Constants) -> None:
        self._federation, self._constants = federation, constants

    def unconfirmed(self, member: int) -> Sets:
        """The sites that cannot be the member's only partner, whatever their forecast."""
        members = np.array([member])
        found: Sets = self._barred(members)[0] | self._unproven(members)[0]
        return found

    def _barred(self, members: Ints) -> Sets:
        federation = self._federation
        return (doubted(federation, members, DOUBT) | (federation.blurs > DROWNED)) & ~federation.each[
            members
        ]

    def _unproven(self, members: Ints) -> Sets:
        """One bad site among several does little harm. A lone partner must show that its labels are sound."""
        seen, _ = _signals(self._federation, members)
        found: Sets = (seen < _SIGNAL_SHOWN) & ~self._federation.each[members]
        return found

    def best_set(self, member: int) -> Sets:
        """The member and its partners.

        Each pass orders the sites by what it would gain to add or drop each, and tries those moves together.
        """
        members, each = np.array([member]), self._federation.each
        moves, best, least = each[~self._barred(members)[0] & ~each[member]], each[member], 0.0
        if not len(moves):
            return np.asarray(best)
        for _ in range(_PASSES):
            singly = best ^ moves
            aim, value = self._aims(singly, members)
            together = best ^ np.logical_or.accumulate(moves[np.argsort(aim, kind="stable")])
            sets, value = np.vstack([singly, together]), np.r_[value, self._aims(together, members)[1]]
            if value.min() >= least - 1e-9:
                break
            best, least = sets[value.argmin()], value.min()
        return np.asarray(best)

    def coalitions(self) -> list[Sets]:
        """From all the sites left, drop those that lose most until none does, then let back all that fit."""
        left, found = self._federation.blurs <= DROWNED, []
        while left.sum() > 1:
            group = left.copy()
            while len(losers := self._losers(group)):
                group[losers[: 1 + len(losers) // 4]] = False
            if group.sum() > 1:
                for site in self._federation.each[left & ~group]:
                    if not len(self._losers(group | site)):
                        group |= site
                found.append(group)
            left &= ~group
        return found

    def _losers(self, group: Sets) -> Ints:
        """The members that would not gain from the group, worst first."""
        members = np.flatnonzero(group)
        if len(members) == 1:
            return members[:0]
        aim, value = self._aims(group[None], members)
        doubters = self._barred(members)[:, members].mean(axis=0)
        order = np.lexsort((-aim, -doubters))
        return (
            members[order[value[order] >= 0]] if not doubters.any() else members[order[doubters[order] > 0]]
        )

    def _aims(self, sets: Sets, members: Ints) -> tuple[Floats, Floats]:
        """The mean loss of a linear and a flexible model; then the same, but infinite for an unfit set."""
        changes = self._federation.shared(sets, members)
        linear = linear_loss(changes, self._constants)
        aim = (linear + flexible_loss(changes, self._constants)) / 2
        lone = (sets.sum(axis=1) == 2) & (sets & self._unproven(members)).any(axis=1)
        return aim, np.where(lone | (linear > NEGLIGIBLE_LOSS), np.inf, aim)
