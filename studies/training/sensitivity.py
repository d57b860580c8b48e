"""How the sample's size, regularisation and the weights move the score, on two pairs of each data set."""

from collections.abc import Sequence

import numpy as np

from kinscore.result import PairResult
from studies.training import scores
from studies.training.records import Record

_BASE = scores.OPEN.model_copy(update={"rows": 500})
CHANGES = {
    "sample rows": {str(rows): {"rows": rows} for rows in (100, 250, 500, 1000)},
    "regularisation": {
        f"{regularisation:g}": {"regularisation": regularisation} for regularisation in (1e-3, 1e-2, 1e-1)
    },
    "features : labels": {
        f"{features}:{labels}": {"feature_weight": features, "label_weight": labels}
        for features, labels in ((1, 4), (1, 1), (4, 1))
    },
}


def chosen(records: Sequence[Record]) -> list[Record]:
    """Each data set's even split, and its pair with the median score among the rest."""
    found = []
    for data_set in dict.fromkeys(record.case.data_set for record in records):
        own = [record for record in records if record.case.data_set == data_set]
        others = [record for record in own if record.case.kind != "split"]
        order = np.argsort([record.pair.score for record in others])
        found += [
            next(record for record in own if record.case.kind == "split"),
            others[order[len(order) // 2]],
        ]
    return found


def varied(records: Sequence[Record]) -> dict[str, dict[str, list[PairResult]]]:
    def pairs(change: dict[str, float]) -> list[PairResult]:
        settings = _BASE.model_copy(update=change)
        return [scores.scored(record.case.name, record.sites, settings)[0] for record in records]

    return {
        name: {level: pairs(change) for level, change in levels.items()} for name, levels in CHANGES.items()
    }
