"""The models that a study hands over, in the schema's units, and how the member's does on its own rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinscore.advice.constants import CONSTANTS, Prior
from kinscore.advice.member import borrowing, learner
from kinscore.advice.posterior import Posterior
from kinscore.arrays import Floats
from kinscore.estimate.frame import Frame
from kinscore.estimate.regression import Regression, corners
from kinscore.model import Comparison, Model, Performance, metrics
from kinscore.privacy.scaling import FARTHEST
from kinscore.rows import Dataset, Rows

MOST_ROWS, _MOST_CELLS = 50_000, 20_000_000
"""Beyond these, a model is fitted to evenly spaced rows."""
_MOST_COLUMNS = 128
"""Wider rows are fitted along the frame's axes and their own leading directions."""
_FOLDS, _ENOUGH_TESTED = 5, 1000
"""Once this many rows are tested, the other folds are spared."""
_OF_ALONE = 0.1
"""The weight that the member's own model keeps, against peers who are wrong in a way that few rows hide."""


def shared_model(frame: Frame, posterior: Posterior) -> Model:
    """The model for a typical site of the largest cluster."""
    found = borrowing.model_of(posterior, posterior.main, frame.axes)
    inside = posterior.slopes.clusters == posterior.main
    peers = sorted(name for name, used in zip(posterior.names, inside, strict=True) if used)
    return _written(frame, found.intercept, found.slopes, noised=not posterior.seen.exact.any()).replace(
        peers=peers
    )


class Member:
    """One site's exact rows beside its peers' releases. What it gives lies outside rho."""

    def __init__(
        self, dataset: Dataset, frame: Frame, peers: Mapping[str, Regression], prior: Prior = CONSTANTS.prior
    ) -> None:
        self._name, self._frame, self._rows = dataset.name, frame, _held(dataset)
        self._posterior = Posterior(peers, frame.layout, prior)
        self._of_peers = shared_model(frame, self._posterior)
        self._continuous = frame.layout.label_bounds is not None
        z = frame.winsorise(self._rows.x)
        self._basis = _basis(z, frame.axes)
        self._axes, z = self._basis.T @ frame.axes, z @ self._basis
        self._centre = z.mean(axis=0)
        self._x = np.hstack([np.ones((len(z), 1)), z - self._centre])
        classes = len(frame.layout.classes)
        self._targets = frame.targets(self._rows) if self._continuous else corners(classes)[self._rows.y]
        self._priors = borrowing.priors_from(self._posterior, self._axes, z)

    def models(self) -> "Models":
        alone, borrowed = map(self._model, self._fits(self._x, self._targets))
        peers = sorted(self._posterior.names)
        return Models(alone, self._of_peers, borrowed.replace(peers=peers))

    def comparison(self) -> Comparison | None:
        """By cross-validation. None for too few rows."""
        x, targets, rows = self._x, self._targets, self._rows
        if len(x) < 2 * _FOLDS:
            return None
        # Each fold gets its share of each outcome, whatever the order of the rows.
        folds = np.lexsort((np.sum(x**2, axis=1).round(9), *targets.T)).argsort() % _FOLDS
        used = min(math.ceil(_FOLDS * _ENOUGH_TESTED / len(x)), _FOLDS)
        sums, tested = np.empty((2, *targets.shape)), folds < used
        for out in folds == np.arange(used)[:, None]:
            sums[:, out] = x[out] @ np.array(self._fits(x[~out], targets[~out]))
        alone, borrowed = (self._performance(self._predicted(each[tested]), tested) for each in sums)
        peers = self._of_peers.predict_encoded(self._frame.layout, rows.x[tested])
        return Comparison(alone=alone, peers=self._performance(peers, tested), borrowed=borrowed)

    def _fits(self, x: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Alone, and with the peers."""
        ridges = borrowing.alone(x, targets, continuous=self._continuous)
        if self._continuous:
            alone, borrowed = (
                learner.fit_values(x, targets, each) for each in (ridges, ridges + self._priors)
            )
        else:
            alone = learner.fit_classes(x, targets, ridges)
            borrowed = learner.fit_classes(x, targets, ridges + self._priors, start=alone)
        return alone, borrowed + _OF_ALONE * (alone - borrowed)

    def _model(self, fitted: Floats) -> Model:
        intercept, slopes = fitted[0] - self._centre @ fitted[1:], self._basis @ fitted[1:]
        return _written(self._frame, intercept, slopes, noised=False).replace(member=self._name)

    def _predicted(self, sums: Floats) -> Floats:
        if (bounds := self._frame.layout.label_bounds) is None:
            return learner.chances_of(sums)
        origin, unit = _label_units(self._frame)
        return np.clip((origin + sums @ unit)[:, 0], *bounds)

    def _performance(self, predicted: Floats, tested: NDArray[np.bool_]) -> Performance:
        if self._rows.value is not None:
            return metrics.of_values(predicted, self._rows.value[tested])
        return metrics.of_classes(predicted, self._rows.y[tested], self._frame.layout.classes, by_class=False)


@dataclass(frozen=True)
class Models:
    alone: Model
    peers: Model
    borrowed: Model


def _held(dataset: Dataset) -> Rows:
    most = min(MOST_ROWS, _MOST_CELLS // len(dataset.layout.features))
    step, start, parts = max(math.ceil(dataset.rows / most), 1), 0, []
    for batch in dataset.batches():
        kept = np.arange(-start % step, len(batch.y), step)
        parts.append((batch.x[kept], batch.y[kept], (batch.y if batch.value is None else batch.value)[kept]))
        start += len(batch.y)
    x, y, value = map(np.concatenate, zip(*parts, strict=True))
    return Rows(x, y, np.arange(len(y)), value if dataset.layout.label_bounds else None)


def _basis(z: Floats, axes: Floats) -> Floats:
    """Orthonormal directions that hold the axes."""
    if z.shape[1] <= _MOST_COLUMNS:
        return np.eye(z.shape[1])
    from sklearn.utils.extmath import randomized_svd

    rest = z - z.mean(axis=0)
    rest -= rest @ axes @ axes.T
    leading = randomized_svd(rest, _MOST_COLUMNS - axes.shape[1], n_iter=2, random_state=0)[2]
    return np.linalg.qr(np.hstack([axes, leading.T]))[0]


def _label_units(frame: Frame) -> tuple[Floats, Floats]:
    """What takes a row's sums to a value, to log odds, or to a sum for each class: an origin and a matrix."""
    if bounds := frame.layout.label_bounds:
        span = bounds[1] - bounds[0]
        return bounds[0] + span * frame.target_centre, np.array([[span * frame.target_scale]])
    points = corners(len(frame.layout.classes))
    return np.zeros(1), (points[1:] - points[:1] if len(points) == 2 else points).T


def _written(frame: Frame, intercept: Floats, slopes: Floats, *, noised: bool) -> Model:
    """From coefficients of winsorised rows."""
    columns, (origin, unit) = frame.columns, _label_units(frame)
    centre, scale = columns.low + columns.span * frame.centre, columns.span * frame.scale
    # A flag takes two values, so winsorising it only changes its scale.
    off, on = frame.winsorise(np.outer([0.0, 1.0], np.ones(len(centre))))
    per_unit = np.where(columns.is_number, 1 / scale, on - off)
    at_zero = np.where(columns.is_number, -centre / scale, off)
    return Model.from_encoded(
        frame.layout,
        origin + (intercept + at_zero @ slopes) @ unit,
        per_unit[:, None] * slopes @ unit,
        fill=centre,
        low=centre - FARTHEST * scale,
        high=centre + FARTHEST * scale,
        covered_by_rho=noised,
    )
