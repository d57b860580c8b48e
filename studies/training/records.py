"""Everything that the study knows about one pair."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinscore.result import PairResult
from studies.training import scores
from studies.training.cases import Case
from studies.training.sites import Site
from studies.training.truth import Change, Truth, changes_under_joint, truth


@dataclass(frozen=True, eq=False)
class Record:
    """Each part is computed, or read from the cache, when it is first asked for."""

    case: Case

    @property
    def sites(self) -> list[Site]:
        return [self.case.a, self.case.b]

    @cached_property
    def pooled(self) -> list[Change]:
        return changes_under_joint(self.sites)

    @cached_property
    def loss(self) -> float:
        return float(np.mean([change.loss for change in self.pooled]))

    @cached_property
    def hurt(self) -> bool:
        return any(change.clearly_hurt for change in self.pooled)

    @cached_property
    def helped(self) -> bool:
        return not self.hurt and any(change.clearly_helped for change in self.pooled)

    @cached_property
    def truth(self) -> Truth:
        """With the federated methods, which cost far more than Joint."""
        return truth(self.case)

    @cached_property
    def pair(self) -> PairResult:
        return scores.scored(self.case.name, self.sites, scores.OPEN)[0]

    @cached_property
    def distances(self) -> dict[str, float]:
        pair = self.pair
        return {
            "excess + label conflict": pair.excess + pair.label_conflict,
            "excess": pair.excess,
            "published score": pair.score,
        } | scores.other_distances(self.case.name, self.sites)
