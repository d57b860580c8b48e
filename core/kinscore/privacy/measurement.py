"""A query's noised answer: the only thing that the rest of kinscore learns of a site's rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import numpy as np

from kinscore.arrays import Arrays, Floats
from kinscore.privacy.queries import Query

MOST_ROWS = 2**30


@dataclass(frozen=True, eq=False)
class Measurement:
    sums: Floats
    noise: float
    """The standard deviation on each of `sums`."""
    rows: float
    """The noised count that came with them."""
    rows_noise: float
    view: Mapping[str, Floats] = field(default_factory=dict)
    """The public parameters without which `sums` cannot be read."""

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        """Of several sites that had one view."""
        return cls(
            np.sum([part.sums for part in parts], axis=0),
            math.hypot(*(part.noise for part in parts)),
            sum(part.rows for part in parts),
            math.hypot(*(part.rows_noise for part in parts)),
            parts[0].view,
        )

    def to_arrays(self) -> Arrays:
        return {"sums": self.sums, "scalars": np.array([self.noise, self.rows, self.rows_noise]), **self.view}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        noise, rows, rows_noise = arrays["scalars"].tolist()
        view = {name: array for name, array in arrays.items() if name not in ("sums", "scalars")}
        return cls(arrays["sums"], noise, rows, rows_noise, view)


Measurements: TypeAlias = Mapping[Query, Measurement]


def noised_count(measurements: Iterable[Measurement]) -> tuple[float, float]:
    """The counts of all, weighed by their precision, and the noise that is left."""
    rows, noise = np.array([(each.rows, each.rows_noise) for each in measurements]).T
    if not noise.all():
        return float(rows[noise.argmin()]), 0.0
    return float(np.average(rows, weights=noise**-2)), float(np.sum(noise**-2) ** -0.5)


def usable_count(measurements: Iterable[Measurement]) -> float:
    """The noised count, made safe to divide by."""
    rows, noise = noised_count(measurements)
    return min(max(rows, noise, 1.0), MOST_ROWS)
