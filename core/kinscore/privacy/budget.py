"""A site's budget for one study. Every measurement is made here, each query at most once.

The shares of a study's queries add up to 1, so a site that answers each once has spent exactly rho.
"""

import math
from collections.abc import Iterable

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import KinscoreError
from kinscore.privacy import noise
from kinscore.privacy.measurement import MOST_ROWS, Measurement
from kinscore.privacy.queries import Query, shares
from kinscore.privacy.sums import ClippedSum
from kinscore.rows import Dataset, Layout
from kinscore.settings import Settings


class Budget:
    def __init__(self, layout: Layout, settings: Settings, spent: Iterable[Query] = ()) -> None:
        """`spent` names the queries that the site answered in the study's earlier steps."""
        self._shares, self._rho, self._spent = shares(layout, settings), settings.rho, set(spent)

    def __contains__(self, query: Query) -> bool:
        """Whether the study has this query."""
        return query in self._shares

    def rho(self, query: Query) -> float:
        return self._rho * self._shares[query]

    def measure(self, query: Query, dataset: Dataset, of: ClippedSum) -> Measurement:
        """The sum over all rows, and their count.

        Replacing a person moves the sum by at most `of.diameter` and leaves the count. Adding or removing
        one moves it by at most `of.radius`. The count takes up the room between the two, so it costs nothing.
        """
        weight = math.sqrt(of.diameter**2 - of.radius**2)
        sums, rows = _total(dataset, of)
        noised, deviation = self.spend(query, np.append(sums, weight * rows), of.diameter)
        count = float(noised[-1]) / weight if deviation else float(rows)
        return Measurement(noised[:-1], deviation, count, deviation / weight, of.view)

    def spend(self, query: Query, answer: Floats, sensitivity: float) -> tuple[Floats, float]:
        """`answer` with noise, and the noise's standard deviation. A draw that fails is spent too."""
        if query not in self or query in self._spent:
            raise KinscoreError(f'The study has no budget left for the query "{query.name}".')
        self._spent.add(query)
        return noise.add_noise(answer, sensitivity, self.rho(query))


def _total(dataset: Dataset, of: ClippedSum) -> tuple[Floats, int]:
    """Kahan's sum of short sums, so that one public bound on the rounding error holds for any count."""
    total, lost, rows = np.zeros(of.size), np.zeros(of.size), 0
    for batch in dataset.batches():
        for start in range(0, len(batch.y), noise.LONGEST_SUM):
            term = of.total(batch[start : start + noise.LONGEST_SUM]) - lost
            before, total = total, total + term
            lost = (total - before) - term
        rows += len(batch.y)
    if rows > MOST_ROWS:
        raise KinscoreError(f"A site can have at most {MOST_ROWS:,} rows.")
    return total, rows
