"""Real transport problems for the solver's benchmark, made by the steps of `kinscore compare`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path

import numpy as np
import polars as pl

from kinscore.data.dataset import open_dataset
from kinscore.data.draft.drafting import draft, profile
from kinscore.score.pair import pair_costs
from kinscore.score.sample import embed, gather, seeded_positions
from kinscore.settings import Settings
from kinscore.study.local import build_frame, join
from kinscore.transport.problem import Costs

DATA = Path(os.environ.get("KINSCORE_DATA", Path(__file__).parents[2] / "shared" / "data"))
DATA_SETS = ("gusto", "lending", "images")


@dataclass(frozen=True)
class Case:
    name: str
    cosines: np.ndarray
    classes_a: np.ndarray
    classes_b: np.ndarray
    costs: Costs
    """Both of a pair's solves."""

    @property
    def score_only(self) -> Costs:
        return Costs(self.costs.feature_share, self.costs.labels[:1])

    def matrix(self) -> np.ndarray:
        labels = self.costs.labels[0][np.ix_(self.classes_a, self.classes_b)]
        return self.costs.feature_share * (1 - self.cosines.astype(np.float64)) + labels


def cases(data_set: str, sizes: Sequence[int]) -> Iterator[Case]:
    """A case for each size that both of the data set's sites can fill."""
    sources, label = _sources(data_set)
    schema, _ = draft([profile(name, source, label=label) for name, source in sources.items()])
    datasets = [open_dataset(name, source, schema) for name, source in sources.items()]
    frame, own = build_frame(datasets)
    settings = Settings(mode="open", rho=inf, sample="real", rows=100)
    summaries = [
        join(dataset, frame, made, settings).summary for dataset, made in zip(datasets, own, strict=True)
    ]
    costs = pair_costs(*summaries, frame.layout, settings)
    for rows in sizes:
        if all(dataset.rows >= rows for dataset in datasets):
            a, b = (embed(gather(dataset, seeded_positions(dataset, rows, 0)), frame) for dataset in datasets)
            cosines = a.unit.astype(np.float32) @ b.unit.astype(np.float32).T
            yield Case(data_set, cosines, a.classes, b.classes, costs)


def _sources(data_set: str) -> tuple[dict, str | None]:
    def joined(folder: str, names: Sequence[str]) -> pl.DataFrame:
        tables = [pl.read_csv(DATA / folder / f"{name}.csv", infer_schema_length=None) for name in names]
        return pl.concat(tables, how="vertical_relaxed")

    if data_set == "gusto":
        return {name: joined("gusto", [name]) for name in ("region_12", "region_14")}, "day30"
    if data_set == "gusto-halves":
        names = [f"region_{number:02}" for number in range(1, 17)]
        return {"first": joined("gusto", names[:8]), "second": joined("gusto", names[8:])}, "day30"
    if data_set == "lending":
        return {"CA": joined("lending", ["CA"]), "NY and TX": joined("lending", ["NY", "TX"])}, "Class"
    return {name: DATA / "images" / f"{name}.npz" for name in ("mnist", "fashion")}, None
