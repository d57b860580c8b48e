"""A transport problem's label cost and its answer, the same in every mode."""

from dataclasses import dataclass

from kinscore.arrays import Floats


@dataclass(frozen=True)
class Costs:
    """The costs of a pair's solves, given the cosines and the rows' classes.

    Solve s has `cost[i, j] = feature_share * (1 - cos[i, j]) + labels[s, class of i, class of j]`.
    The weights are already applied, so every cost lies in [0, 1]. Solve 0 gives the score.
    """

    feature_share: float
    labels: Floats


@dataclass(frozen=True)
class Transport:
    """A converged solve."""

    cost: float
    marginal_error: float
    """The L1 distance of the plan's row and column sums from uniform."""
    label_cost: float
    """The part of `cost` that comes from the labels."""
