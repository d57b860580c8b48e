"""From two summaries and their transports to a pair's result, the same in every mode."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats
from kinscore.result import PairResult
from kinscore.rows import Layout
from kinscore.score.gaussians import class_distances
from kinscore.score.summary import Summary
from kinscore.score.uncertainty import baseline
from kinscore.score.weights import cost_shares, weighted_costs
from kinscore.settings import Settings
from kinscore.transport.problem import Costs, Transport

_HELPS_UP_TO, _HURTS_ABOVE = 0.2, 0.3
_MOST_BANDED_REGULARISATION, _MOST_BANDED_WEIGHT_RATIO = 0.01, 4
BLURRED = 0.6
"""Above this `Frame.blur`, noise dominates the variance of most columns."""


def pair_costs(a: Summary, b: Summary, layout: Layout, settings: Settings) -> Costs:
    return weighted_costs(class_distances(a.gaussians, b.gaussians), layout, settings)


def scored(
    name_a: str, name_b: str, transport: Transport, distances: Floats, layout: Layout, settings: Settings
) -> PairResult:
    """The published score with its parts, and nothing that needs a floor."""
    score = min(max(transport.cost, 0.0), 1.0)
    if not layout.labelled:
        return PairResult(a=name_a, b=name_b, score=score, marginal_error=transport.marginal_error)
    label_share = min(max(transport.label_cost / score, 0.0), 1.0) if score > 0 else 0.0
    return PairResult(
        a=name_a,
        b=name_b,
        score=score,
        band=_band(score) if has_bands(layout, settings) else None,
        marginal_error=transport.marginal_error,
        feature_share=1 - label_share,
        label_share=label_share,
        class_distances=tuple(tuple(row) for row in distances.tolist()),
    )


def assess(
    name_a: str,
    name_b: str,
    a: Summary,
    b: Summary,
    transports: Sequence[Transport],
    layout: Layout,
    settings: Settings,
) -> PairResult:
    """`transports` answers `pair_costs`.

    The columns are left out, as the coordinator may not see them. So is the verdict, which needs all sites.
    """
    distances = class_distances(a.gaussians, b.gaussians)
    feature_share, label_share = cost_shares(layout, settings)
    alike = baseline(a, b, feature_share, label_share)
    pair = scored(name_a, name_b, alike.corrected(transports[0]), distances, layout, settings)
    excess, interval = alike.excess(transports[0]), alike.excess_interval(transports[0])
    pair = pair.replace(floor=pair.score - excess, excess=excess, excess_interval=interval)
    if label_share == 0:
        return pair
    conflict = alike.conflict(transports[0], transports[-1])
    swapped = _swapped(a, b) if alike.is_clear(conflict, transports[0]) else []
    return pair.replace(
        label_conflict=max(conflict, 0.0),
        swapped_classes=tuple((layout.classes[i], layout.classes[j]) for i, j in swapped),
    )


def has_bands(layout: Layout, settings: Settings) -> bool:
    """Whether the settings lie within those that the paper tried. Others put the score on another scale."""
    sharp = settings.solver == "exact" or settings.regularisation <= _MOST_BANDED_REGULARISATION
    lighter, heavier = sorted((settings.feature_weight, settings.label_weight))
    return layout.labelled and sharp and heavier <= _MOST_BANDED_WEIGHT_RATIO * lighter


def _band(score: float) -> Literal["helps", "uncertain", "hurts"]:
    return "helps" if score <= _HELPS_UP_TO else "hurts" if score > _HURTS_ABOVE else "uncertain"


def _held(site: Summary) -> NDArray[np.bool_]:
    """The classes that a site has, beyond what noise explains. Its largest always counts."""
    held: NDArray[np.bool_] = site.classes.counts > 2 * site.classes.count_noise + 0.5
    held[np.argmax(site.mix)] = True
    return held


def _swapped(a: Summary, b: Summary) -> list[tuple[int, int]]:
    """The renaming of classes under which the sites agree best, if it explains most of their difference."""
    # Summed over a renaming, this is the affinity of the two joint distributions of rows and classes.
    affinity = np.sqrt(np.outer(a.mix, b.mix)) * (1 - class_distances(a.gaussians, b.gaussians))
    if np.all(affinity.diagonal() >= affinity.max(axis=1)):
        return []
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(affinity, maximize=True)
    gains = affinity[rows, columns] - (affinity.diagonal()[rows] + affinity.diagonal()[columns]) / 2
    if gains.sum() < max(0.03, (1 - np.trace(affinity)) / 3):
        return []
    held_a, held_b = _held(a), _held(b)
    renamed = zip(rows.tolist(), columns.tolist(), strict=True)
    return [(i, j) for i, j in renamed if i != j and (held_a[i] or held_b[j])]
