"""The consortium's plan: who trains together, and what they share. Some gain by it, and none loses."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kinscore.advice.forecast import Changes, Forecaster, Sets
from kinscore.advice.partners import gains
from kinscore.arrays import Ints
from kinscore.result import Sharing

NEGLIGIBLE_LOSS = 0.005
"""A large site can hardly gain, so its loss lies on either side of 0 by chance. This much counts as none."""
_AS_GOOD = 0.003
"""One model for all is simpler, so it is chosen unless sharing only slopes gives a member this much more."""
_MOST_LET_BACK = 16


@dataclass(frozen=True, eq=False)
class Team:
    members: Ints
    sharing: Sharing
    changes: Changes

    @property
    def cost(self) -> float:
        """Below 0 for every member that gains."""
        return float(np.sum(self.changes.loss.mean - _AS_GOOD * (1 + (self.sharing == "model"))))


def teams(forecaster: Forecaster, left: Sets, barred: dict[Sharing, Sets]) -> Iterator[Team]:
    """From the sites `left`. For each way of sharing, `barred` marks the pairs that it cannot hold."""
    left = left.copy()
    while left.sum() > 1:
        found = [_team(forecaster, left, sharing, pairs) for sharing, pairs in barred.items()]
        best = min(
            found, key=lambda team: team.cost if gains(team.changes.loss).any() else 1 / len(team.members)
        )
        if gains(best.changes.loss).any():
            yield best
        left[best.members] = False


def _team(forecaster: Forecaster, left: Sets, sharing: Sharing, barred: Sets) -> Team:
    """Drop those that fit worst until all fit, and then let back each that fits after all."""

    def tried(group: Sets) -> tuple[Team, Ints]:
        members = np.flatnonzero(group)
        team = Team(members, sharing, forecaster.changes(group[None], members, sharing))
        conflicts, loss = barred[np.ix_(members, members)].sum(axis=1), team.changes.loss.mean
        unfit = conflicts == conflicts.max() if conflicts.any() else loss > NEGLIGIBLE_LOSS
        order = np.argsort(-loss, kind="stable")
        return team, members[order[unfit[order]]]

    group, dropped = left.copy(), list[int]()
    team, unfit = tried(group)
    while len(unfit) and group.sum() > 1:
        dropped += unfit[: 1 + len(unfit) // 4].tolist()
        group[dropped] = False
        team, unfit = tried(group)
    for site in dropped[::-1][:_MOST_LET_BACK]:
        if not (barred[site] & group).any():
            larger, unfit = tried(group | forecaster.each[site])
            if not len(unfit):
                team, group[site] = larger, True
    return team
