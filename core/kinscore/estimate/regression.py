"""How a site's labels depart from the pooled model, along the frame's unnamed directions."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from kinscore.arrays import Arrays, Floats, expect
from kinscore.errors import ProtocolError
from kinscore.estimate.frame import Frame
from kinscore.rows import Dataset, Layout

_LEAST_SPREAD = 1e-8
_LARGEST_FIGURE = 1e12


def outputs(layout: Layout) -> int:
    return 1 if layout.label_bounds else len(layout.classes) - 1


@lru_cache(maxsize=4)
def corners(classes: int) -> Floats:
    """Helmert's contrasts: a row for each class, as far from the others as one-hot codes are."""
    steps = np.arange(1, classes)
    contrasts = np.eye(classes, classes - 1, -1) * steps - np.triu(np.ones((classes, classes - 1)))
    unit: Floats = contrasts / np.sqrt(steps * (steps + 1))
    return unit


@dataclass(frozen=True, eq=False)
class Regression:
    """Moments of a site's rows z and of its residuals r = t - z @ `weights`, for targets t."""

    rows: int
    variances: Floats
    weights: Floats
    """Both are the frame's: the pooled variance along each direction, and the pooled model."""
    mean: Floats
    covariance: Floats
    """The site's own where there is no noise, and otherwise the pooled one."""
    outcome: Floats
    """The mean target, which for classes gives away the class mix."""
    gradient: Floats
    """The covariance of z and r."""
    spread: float
    """The variance of r, summed over the outputs."""
    mean_noise: float = 0.0
    outcome_noise: float = 0.0
    gradient_noise: float = 0.0
    """Standard deviations, on one entry."""
    blur: float = 0.0
    """About the noise on a correlation of one direction with the residual. It hardly depends on the data."""

    @property
    def gradient_covariance(self) -> Floats:
        """Of the noise on each output's gradient."""
        return self.gradient_noise**2 * np.eye(len(self.mean))

    def to_arrays(self) -> Arrays:
        arrays = {name: np.array(value, dtype=np.float64, ndmin=1) for name, value in vars(self).items()}
        return {**arrays, "rows": np.array([self.rows], dtype=np.int64)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, layout: Layout) -> Self:
        what, count, q = "A forecast release", min(len(layout.features), 48), outputs(layout)
        numbers = dict.fromkeys(("spread", "mean_noise", "outcome_noise", "gradient_noise", "blur"), (1,))
        vectors = {
            "variances": (count,),
            "weights": (count, q),
            "mean": (count,),
            "covariance": (count, count),
            "outcome": (q,),
            "gradient": (count, q),
        }
        floats = {name: (np.float64, shape) for name, shape in (numbers | vectors).items()}
        expect(arrays, {"rows": (np.int64, (1,)), **floats}, what)
        rows, covariance = int(arrays["rows"][0]), arrays["covariance"]
        if not (
            1 <= rows <= 2**36
            and all(np.all(np.abs(arrays[name]) <= _LARGEST_FIGURE) for name in floats)
            and all(arrays[name][0] >= 0 for name in numbers)
            and arrays["spread"][0] >= _LEAST_SPREAD
            and np.all(arrays["variances"] > 0)
            and np.allclose(covariance, covariance.T)
            and np.linalg.eigvalsh(covariance)[0] > -1e-6
        ):
            raise ProtocolError(f"{what} holds a figure that is out of range.")
        fields: dict[str, Any] = {name: float(arrays[name][0]) for name in numbers}
        fields |= {name: arrays[name] for name in vectors}
        return cls(rows, **fields)


def exact_regression(dataset: Dataset, frame: Frame) -> Regression:
    """Without noise or clipping: for an open study, and for a site's own eyes."""
    model = frame.pooled["pooled_model"]
    weights, count = model["weights"], len(model["weights"])
    points = ((frame.winsorise(b.x) @ frame.axes, frame.targets(b)) for b in dataset.batches())
    blocks = (np.hstack([np.ones((len(z), 1)), z, t - z @ weights]) for z, t in points)
    moments = np.sum([block.T @ block for block in blocks], axis=0) / dataset.rows
    mean = moments[0, 1:]
    central = moments[1:, 1:] - np.outer(mean, mean)
    return Regression(
        dataset.rows,
        model["variances"],
        weights,
        mean[:count],
        central[:count, :count],
        mean[count:] + mean[:count] @ weights + (0 if frame.layout.label_bounds else frame.target_centre),
        central[:count, count:],
        max(float(np.trace(central[count:, count:])), _LEAST_SPREAD),
    )
