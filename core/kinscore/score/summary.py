"""All that the coordinator gets from a site, once for a study. Nothing in it names a column."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kinscore.arrays import Arrays, Floats, expect, nest, unnest
from kinscore.decision.follow_up import FollowUp
from kinscore.errors import ProtocolError
from kinscore.estimate.classes import ClassStatistics
from kinscore.estimate.frame import FRAME_ROUNDS, Frame, basis_width
from kinscore.estimate.regression import Regression
from kinscore.limits import MAX_SAMPLE_ROWS
from kinscore.privacy.accounting import base_rho
from kinscore.privacy.class_sums import release_classes
from kinscore.privacy.column_sums import MOST_ROWS
from kinscore.rows import Dataset, Layout
from kinscore.score.floor import Floor, measure_floor
from kinscore.score.gaussians import Gaussians, class_distances
from kinscore.score.model_error import FIGURES, ModelError
from kinscore.score.sample import Sample
from kinscore.score.weights import weighted_costs
from kinscore.settings import Settings

_FORMAT = 1
_LARGEST_FIGURE = 1e12


@dataclass(frozen=True, eq=False)
class Summary:
    rows: int
    sample_rows: int
    classes: ClassStatistics
    """Noised, and paid for by rho."""
    blur: float
    """`Frame.blur`, which follows from the sites' releases."""
    floor: Floor
    """Of the sample. For real rows it is exact, and outside rho."""
    follow_up: FollowUp | None = None
    """For a time-to-event label. `rows` are then those that stand for the site at the horizon."""
    model: ModelError | None = None
    """Where the sample holds stand-ins."""
    forecast: Regression | None = None

    @cached_property
    def gaussians(self) -> Gaussians:
        return self.classes.gaussians()

    @cached_property
    def mix(self) -> Floats:
        return self.classes.mix

    @cached_property
    def class_gap(self) -> float:
        """The mean distance between two of the site's classes."""
        classes = len(self.mix)
        return float(class_distances(self.gaussians, self.gaussians).sum()) / max(classes * (classes - 1), 1)

    def class_mix(self, layout: Layout) -> dict[str, float]:
        return dict(zip(layout.classes, self.mix.tolist(), strict=True))

    def to_arrays(self) -> Arrays:
        classes, floor = self.classes, self.floor
        return {
            "format": np.array([_FORMAT], dtype=np.int64),
            "rows": np.array([self.rows, self.sample_rows], dtype=np.int64),
            "counts": classes.counts,
            "means": classes.means,
            "covariances": classes.covariances,
            "axes": classes.axes,
            "noise": np.array([classes.count_noise, classes.sum_noise, classes.scatter_noise]),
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
        count, k = len(layout.classes), basis_width(layout, FRAME_ROUNDS)
        floats = {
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
        if arrays["format"][0] != _FORMAT:
            raise ProtocolError(f"A summary has format {arrays['format'][0]}; this kinscore reads {_FORMAT}.")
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
        classes = ClassStatistics(
            arrays["counts"], arrays["means"], arrays["covariances"], axes, *arrays["noise"].tolist()
        )
        summary = cls(rows, sample_rows, classes, float(arrays["blur"][0]), Floor(*arrays["floor"].tolist()))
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


def summarise(dataset: Dataset, frame: Frame, sample: Sample, settings: Settings) -> Summary:
    """Release the class statistics and measure the floor. Each call spends the classes' share anew."""
    check_finished(frame)
    classes = release_classes(dataset, frame, base_rho(dataset.layout, settings))
    return summary_of(dataset.rows, classes, frame, sample, settings)


def check_finished(frame: Frame) -> None:
    if frame.rounds != FRAME_ROUNDS:
        raise ProtocolError("A site can be summarised only in a finished frame.")


def summary_of(
    rows: int, classes: ClassStatistics, frame: Frame, sample: Sample, settings: Settings
) -> Summary:
    gaussians = classes.gaussians()
    costs = weighted_costs(class_distances(gaussians, gaussians), frame.layout, settings)
    floor = measure_floor(sample, costs, settings)
    return Summary(rows, len(sample.classes), classes, frame.blur, floor)
