"""How features and labels share a cost that lies in [0, 1]."""

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import InputError
from kinscore.rows import Layout
from kinscore.settings import Settings
from kinscore.transport.problem import Costs


def cost_shares(layout: Layout, settings: Settings) -> tuple[float, float]:
    """The factors of 1 - cos, which reaches 2, and of H2, which reaches 1."""
    if not layout.labelled:
        if settings.feature_weight == 0:
            raise InputError("Without a label only the features count, so their weight cannot be 0.")
        return 0.5, 0.0
    # Dividing by the larger weight first keeps huge weights from overflowing.
    larger = max(settings.feature_weight, settings.label_weight)
    features, labels = settings.feature_weight / larger, settings.label_weight / larger
    return features / (2 * features + labels), labels / (2 * features + labels)


def solves(layout: Layout, settings: Settings) -> int:
    """One for the score, and one for the label conflict where that could differ from it."""
    return 2 if cost_shares(layout, settings)[1] > 0 and len(layout.classes) > 1 else 1


def weighted_costs(distances: Floats, layout: Layout, settings: Settings) -> Costs:
    """The score's solve and, where it would differ, one with classes of different names held at H2 = 1."""
    feature_share, label_share = cost_shares(layout, settings)
    tables = [distances]
    if solves(layout, settings) > 1:
        tables.append(np.where(np.eye(len(distances), dtype=bool), distances, 1.0))
    return Costs(feature_share, label_share * np.stack(tables))
