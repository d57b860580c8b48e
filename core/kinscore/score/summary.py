"""All that the coordinator gets from a site, once for a study. Nothing in it names a column."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kinscore.arrays import Arrays, Floats, expect, nest, unnest
from kinscore.errors import ProtocolError
from kinscore.estimate.classes import ClassPrior, ClassStatistics, with_gaps, without_label
from kinscore.estimate.frame import FORMAT, Frame, basis_width
from kinscore.estimate.regression import Regression
from kinscore.limits import MAX_SAMPLE_ROWS
from kinscore.privacy.measurement import MOST_ROWS
from kinscore.rows import Layout
from kinscore.score.floor import Floor, measure_floor
from kinscore.score.follow_up import FollowUp
from kinscore.score.gaussians import Gaussians, class_distances
from kinscore.score.model_error import FIGURES, ModelError
from kinscore.score.sample import Sample
from kinscore.score.weights import weighted_costs
from kinscore.settings import Settings

_LARGEST_FIGURE = 1e12


@dataclass(frozen=True, eq=False)
class Summary:
    rows: int
    """On stand-ins it is noised."""
    sample_rows: int
    classes: ClassStatistics
    """Noised, and paid for by rho."""
    blur: float
    """`Frame.blur`, which follows from the sites' releases."""
    floor: Floor
    """Of the sample. For real rows it is exact, and outside rho."""
    turn: float = 0.0
    """How far noise may have turned the label space: the size of its eigenvalues in the pooled covariance."""
    follow_up: FollowUp | None = None
    """For a time-to-event label. `rows` are then those that stand for the site at the horizon."""
    model: ModelError | None = None
    """Where the sample holds stand-ins."""
    forecast: Regression | None = None

    @cached_property
    def gaussians(self) -> Gaussians:
        return Gaussians(*self.classes.moments())

    @cached_property
    def mix(self) -> Floats:
        return self.classes.mix

    def class_mix(self, layout: Layout) -> dict[str, float]:
        return dict(zip(layout.classes, self.mix.tolist(), strict=True))

    def to_arrays(self) -> Arrays:
        classes, floor = self.classes, self.floor
        return {
            "format": np.array([FORMAT], dtype=np.int64),
            "rows": np.array([self.rows, self.sample_rows], dtype=np.int64),
            "counts": classes.counts,
            "means": classes.means,
            "covariances": classes.covariances,
            "axes": classes.axes,
            "noise": np.array([classes.count_noise, classes.scatter_noise, self.turn]),
            "doubts": classes.doubts,
            "blur": np.array([self.blur]),
            "floor": np.array([floor.cost, floor.exponent, floor.conflict]),
            **({"follow_up": self.follow_up.to_array()} if self.follow_up else {}),
            **({"model": self.model.to_array()} if self.model else {}),
            **(nest({"forecast": self.forecast.to_arrays()}) if self.forecast else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, layout: Layout) -> Self:
        arrays, groups = unnest(arrays)
        if set(groups) - {"forecast"}:
            raise ProtocolError("A summary holds a release that this kinscore does not know.")
        count, k = len(layout.classes), basis_width(layout)
        older = np.array_equal(arrays.get("format", []), [1])
        floats = {
            **({} if older else {"doubts": (count, 2)}),
            "counts": (count,),
            "means": (count, k),
            "covariances": (count, k, k),
            "axes": (k, k),
            "noise": (3,),
            "blur": (1,),
            "floor": (3,),
            **({"follow_up": (2,)} if layout.horizon else {}),
            **({"model": (FIGURES,)} if "model" in arrays else {}),
        }
        shapes = {name: (np.float64, shape) for name, shape in floats.items()}
        expect(arrays, {"format": (np.int64, (1,)), "rows": (np.int64, (2,)), **shapes}, "A summary")
        if not older and arrays["format"][0] != FORMAT:
            raise ProtocolError(f"A summary has format {arrays['format'][0]}; this kinscore reads {FORMAT}.")
        rows, sample_rows = arrays["rows"].tolist()
        axes, fractions = arrays["axes"], np.concatenate([arrays["blur"], arrays["floor"]])
        if not (
            1 <= sample_rows <= min(rows, MAX_SAMPLE_ROWS)
            and rows <= MOST_ROWS
            and all(np.all(np.abs(arrays[name]) <= _LARGEST_FIGURE) for name in floats)
            and np.all(arrays["noise"] >= 0)
            and np.all((fractions >= 0) & (fractions <= 1))
            and np.allclose(axes, axes.T)
            and np.all(np.linalg.eigvalsh(axes) > 0.1)
        ):
            raise ProtocolError("A summary holds a figure that is out of range.")
        classes, turn = _classes_of_format_1(arrays) if older else _classes(arrays)
        summary = cls(
            rows, sample_rows, classes, float(arrays["blur"][0]), Floor(*arrays["floor"].tolist()), turn
        )
        if layout.horizon:
            summary = replace(summary, follow_up=FollowUp.from_array(arrays["follow_up"], rows))
        if "model" in arrays:
            summary = replace(summary, model=ModelError.from_array(arrays["model"]))
        if groups:
            release = Regression.from_arrays(groups["forecast"], layout)
            if release.rows != rows:
                raise ProtocolError("A summary and its forecast release count different rows.")
            summary = replace(summary, forecast=release)
        try:
            class_distances(summary.gaussians, summary.gaussians)
        except np.linalg.LinAlgError:
            raise ProtocolError("A summary holds a covariance that cannot be used.") from None
        return summary


def _classes(arrays: Arrays) -> tuple[ClassStatistics, float]:
    count_noise, scatter_noise, turn = arrays["noise"].tolist()
    found = ClassStatistics(
        arrays["counts"], arrays["means"], arrays["covariances"], arrays["axes"], arrays["doubts"]
    )
    return replace(found, count_noise=count_noise, scatter_noise=scatter_noise), turn


def _classes_of_format_1(arrays: Arrays) -> tuple[ClassStatistics, float]:
    """It held class statistics that were not yet shrunk, and the noise on counts, sums and squares."""
    counts, means, identity = arrays["counts"], arrays["means"], np.eye(len(arrays["axes"]))
    if not len(identity):
        return without_label(float(counts[0]), 0.0), 0.0
    gaps = (np.zeros_like(means), arrays["covariances"] - identity)
    return with_gaps(ClassPrior(means, identity, arrays["axes"]), counts, gaps, tuple(arrays["noise"])), 0.0


def summary_of(
    rows: int, classes: ClassStatistics, frame: Frame, sample: Sample, settings: Settings
) -> Summary:
    gaussians = Gaussians(*classes.moments())
    costs = weighted_costs(class_distances(gaussians, gaussians), frame.layout, settings)
    pooled = frame.population
    turn = float(pooled.noise[0]) * math.sqrt(len(pooled.covariance)) if pooled else 0.0
    return Summary(
        rows, len(sample.classes), classes, frame.blur, measure_floor(sample, costs, settings), turn
    )
