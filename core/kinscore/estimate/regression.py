"""How a site's labels depart from the pooled model, along the frame's unnamed directions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kinscore.arrays import Arrays, Floats, expect
from kinscore.errors import ProtocolError
from kinscore.estimate.frame import MOST_AXES, Frame
from kinscore.privacy.measurement import MOST_ROWS
from kinscore.privacy.scaling import corners as corners
from kinscore.privacy.scaling import outputs as outputs
from kinscore.rows import Dataset, Layout
from kinscore.symmetric import is_positive

LEAST_SPREAD = 1e-8
_LARGEST_FIGURE = 1e12


@dataclass(frozen=True, eq=False)
class Regression:
    """Moments of a site's rows z and of its residuals r = t - z @ `weights`, for targets t."""

    rows: int
    variances: Floats
    weights: Floats
    """Both are the frame's: the pooled variance along each direction, and the pooled model."""
    mean: Floats
    covariance: Floats
    """The site's own. Under noise it is shrunk towards the federation's."""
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
        what, count, q = "A forecast release", min(len(layout.features), MOST_AXES), outputs(layout)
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
            1 <= rows <= MOST_ROWS
            and np.abs(np.concatenate([arrays[name] for name in floats], axis=None)).max() <= _LARGEST_FIGURE
            and all(arrays[name][0] >= 0 for name in numbers)
            and arrays["spread"][0] >= LEAST_SPREAD
            and np.all(arrays["variances"] > 0)
            and np.allclose(covariance, covariance.T)
            and is_positive(covariance + 1e-6 * np.eye(count))
        ):
            raise ProtocolError(f"{what} holds a figure that is out of range.")
        fields: dict[str, Any] = {name: float(arrays[name][0]) for name in numbers}
        fields |= {name: arrays[name] for name in vectors}
        return cls(rows, **fields)


def exact_regression(dataset: Dataset, frame: Frame) -> Regression:
    """Without noise or clipping: for an open study, and for a site's own eyes."""
    assert frame.model
    weights, count = frame.model.weights, len(frame.model.weights)
    points = ((frame.winsorise(b.x) @ frame.axes, frame.targets(b)) for b in dataset.batches())
    blocks = (np.hstack([np.ones((len(z), 1)), z, t - z @ weights]) for z, t in points)
    empty = np.zeros((1 + count + weights.shape[1],) * 2)
    moments = sum((block.T @ block for block in blocks), empty) / max(dataset.rows, 1)
    mean = moments[0, 1:]
    central = moments[1:, 1:] - np.outer(mean, mean)
    return Regression(
        max(dataset.rows, 1),
        frame.model.variances,
        weights,
        mean[:count],
        central[:count, :count],
        mean[count:] + mean[:count] @ weights + (0 if frame.layout.label_bounds else frame.target_centre),
        central[:count, count:],
        max(float(np.trace(central[count:, count:])), LEAST_SPREAD),
    )
