"""Each query's public parameters, chosen from the frame and from the site's earlier measurements.

The steps are CoinPress's (Biswas et al. 2020): clip to a ball, measure, recentre and rescale, measure again.
"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.estimate import classes, shapes, stand_ins
from kinscore.estimate.columns import fit_columns
from kinscore.estimate.frame import LEAST_LABEL_SCALE, Frame
from kinscore.estimate.moments import class_counts, standardised_mean
from kinscore.estimate.site import Estimate, fit_marginals, marginal_covariance
from kinscore.privacy import clipping, queries, sums
from kinscore.privacy.budget import Budget
from kinscore.privacy.measurement import Measurement, usable_count
from kinscore.privacy.queries import Query
from kinscore.privacy.scaling import FARTHEST, label_values, projected
from kinscore.rows import Dataset, Rows

_SCATTER_REACH, _CLASS_REACH = 0.7, 0.9
"""The squared radius of a ball before its margin, as a share of a typical row's squared length."""
_PILOT_ROWS = 1000


@dataclass(frozen=True)
class Measuring:
    """One step of one site. `made` grows as it goes."""

    dataset: Dataset
    budget: Budget
    made: dict[Query, Measurement]

    @property
    def rows(self) -> float:
        return usable_count(self.made.values())

    def round(self, round: int, frame: Frame | None) -> None:
        """A site that joins late makes every round on the finished frame."""
        layout = self.dataset.layout
        if round == 0:
            self._ask(queries.BOUNDS, lambda: sums.box(layout))
            self._ask(queries.LABEL_MEAN, lambda: sums.interval(lambda b: label_values(b, layout) - 0.5, 0.5))
            self._ask(queries.LABEL_CELLS, lambda: sums.label_cells(layout))
            return
        assert frame is not None
        if round == 1:
            self._ask(queries.MEANS, lambda: self._means(frame))
            self._ask(queries.SQUARES, lambda: self._squares(frame))
            self._ask(queries.LABEL_SIZE, lambda: _label_size(frame))
        else:
            self._ask(queries.SCATTER, lambda: self._scatter(frame))
            self._ask(queries.HISTOGRAMS, lambda: sums.histograms(layout, shapes.inner_edges(frame)))

    def class_statistics(self, frame: Frame, site: Estimate) -> classes.ClassStatistics:
        prior = classes.ClassPrior.of(frame, site)
        radius = self.radius(queries.CLASSES, _CLASS_REACH * len(prior.axes))
        basis = frame.basis @ np.linalg.inv(prior.axes)
        seen = self.measure(queries.CLASSES, sums.class_scatters(frame.scaling, basis, prior.means, radius))
        pilot = np.zeros((0, len(prior.axes)))
        if seen.noise:
            z, y = self.stand_ins(frame, site, _PILOT_ROWS, 0)
            pilot = np.clip(z, -FARTHEST, FARTHEST) @ basis - prior.means[y]
        return classes.fit_classes(prior, seen, class_counts(frame.layout, self.made), pilot)

    def stand_ins(self, frame: Frame, site: Estimate, rows: int, seed: int) -> tuple[Floats, Ints]:
        """The same measurements give the same rows. Sites that shared draws would seem alike."""
        digest = hashlib.sha256(self.made[queries.SCATTER].sums.tobytes()).digest()
        shares = shapes.site_shares(frame, site.marginals, self.made.get(queries.HISTOGRAMS), self.rows)
        return stand_ins.draw(
            frame, site, shares, rows, np.random.default_rng([seed, int.from_bytes(digest)])
        )

    def _ask(self, query: Query, of: Callable[[], sums.ClippedSum]) -> None:
        if query in self.budget:
            self.measure(query, of())

    def measure(self, query: Query, of: sums.ClippedSum) -> Measurement:
        self.made[query] = self.budget.measure(query, self.dataset, of)
        return self.made[query]

    def margin(self, query: Query) -> float:
        return clipping.margin(self.rows, self.budget.rho(query))

    def radius(self, query: Query, variance: float) -> float:
        return clipping.radius(variance, self.rows, self.budget.rho(query))

    def _means(self, frame: Frame) -> sums.ClippedSum:
        return sums.means(frame.scaling, self.radius(queries.MEANS, frame.total_variance) + 0.5)

    def _squares(self, frame: Frame) -> sums.ClippedSum:
        # The squares of k standard normals have a squared norm of 3 k; real tails are longer.
        radius = math.sqrt(3 * frame.columns.is_number.sum()) + 12 * self.margin(queries.SQUARES)
        return sums.squares(frame.scaling, radius)

    def _scatter(self, frame: Frame) -> sums.ClippedSum:
        own = fit_marginals(frame, fit_columns(frame.columns, self.made), self.rows)
        origin = projected(standardised_mean(frame, own.mean), frame.layout)
        variance = float(np.trace(marginal_covariance(frame, own.mean, own.variance)[0]))
        variance = max(variance + float(own.doubt.mean()) * len(origin), 1e-6)
        return sums.scatter(
            frame.scaling, origin, variance, self.radius(queries.SCATTER, _SCATTER_REACH * variance)
        )


def _label_size(frame: Frame) -> sums.ClippedSum:
    def gaps(batch: Rows) -> Floats:
        return label_values(batch, frame.layout) - frame.target_centre

    return sums.log_sizes(gaps, LEAST_LABEL_SCALE, 1)
