"""What a site computes in a study. `compare`, `kinscore.simulate` and the site agent all call these.

    release_curve   for a time-to-event label, a site first noises its censoring curve, which it keeps
    release_round   in each round of the frame, every site releases noised sums
    pool_round      one site, the aggregator, pools them into the next frame
    finish          on the finished frame, a site makes its summary, its column release and its sample

Only the `release_` steps and `finish` read data, and each call spends anew. After a curve, they take the rows
that `censoring.at_horizon` gives. The `read_` functions check what arrives from another party.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kinscore.arrays import Arrays, Ints, Shapes, expect
from kinscore.decision.follow_up import FollowUp
from kinscore.errors import ProtocolError
from kinscore.estimate.columns import LARGEST_FIGURE
from kinscore.estimate.frame import FRAME_ROUNDS, Frame
from kinscore.privacy import accounting, censoring
from kinscore.privacy.gradient import release_gradient
from kinscore.privacy.pooled_model import POOLED_MODEL
from kinscore.privacy.release import ColumnRelease, Moments, column_release, pool, release_moments
from kinscore.privacy.statistics import HISTOGRAMS, SCATTER, UNLABELLED_SCATTER, Statistic
from kinscore.privacy.targets import LABEL_CENTRE, LABEL_SCALE
from kinscore.rows import Dataset, Layout
from kinscore.score.sample import Sample, embed, gather
from kinscore.score.summary import Summary, summarise
from kinscore.settings import Settings
from kinscore.study import stand_ins

__all__ = ["FRAME_ROUNDS", "ColumnRelease", "Frame", "Release", "Sample", "Summary"]

Release = Moments
STATISTICS: tuple[Statistic, ...] = (
    SCATTER,
    HISTOGRAMS,
    UNLABELLED_SCATTER,
    LABEL_CENTRE,
    LABEL_SCALE,
    POOLED_MODEL,
)


@dataclass(frozen=True, eq=False)
class Contribution:
    """All that a site needs in order to be scored against any peer."""

    summary: Summary
    columns: ColumnRelease
    sample: Sample
    own: Arrays = field(default_factory=dict, kw_only=True)
    """For the site's own report. It does not leave the site."""


def release_curve(dataset: Dataset, settings: Settings) -> censoring.Curve:
    return censoring.release_curve(dataset, accounting.rho_for("censoring", dataset.layout, settings))


def release_round(dataset: Dataset, frame: Frame | None, round: int, settings: Settings) -> Moments:
    layout = dataset.layout
    moments = release_moments(dataset, frame, round, accounting.base_rho(layout, settings))
    statistics = {
        each.name: each.release(dataset, frame, accounting.rho_for(each.name, layout, settings))
        for each in _statistics(layout, settings, range(round, round + 1))
    }
    return replace(moments, statistics=statistics)


def pool_round(
    layout: Layout, frame: Frame | None, round: int, moments: Sequence[Moments], settings: Settings
) -> Frame:
    frame = pool(layout, frame, round, moments)
    for each in _statistics(layout, settings, range(round, round + 1)):
        frame = replace(frame, pooled={**frame.pooled, each.name: each.pool(frame, moments)})
    return frame


def finish(
    dataset: Dataset, frame: Frame, own: Sequence[Moments], settings: Settings, positions: Callable[[], Ints]
) -> Contribution:
    """`own` holds every release that the site made for this frame: a late joiner has few or none.

    `positions` picks the rows of a real sample. A study on stand-ins never calls it.
    """
    kept: Arrays = {}
    if settings.sample == "stand-in":
        summary, columns, sample, kept = stand_ins.finish(dataset, frame, own, settings)
    else:
        sample = embed(gather(dataset, positions()), frame)
        summary = summarise(dataset, frame, sample, settings)
        columns = column_release(dataset, frame, accounting.base_rho(dataset.layout, settings), own)
    if dataset.layout.horizon:
        assert isinstance(dataset, censoring.AtHorizon)
        summary = replace(summary, follow_up=FollowUp(dataset.curve.rows, dataset.curve.reach))
    if accounting.is_forecast(dataset.layout, settings):
        rho = accounting.rho_for("gradient", dataset.layout, settings)
        release = release_gradient(dataset, frame, columns.moments, summary.classes, rho)
        summary = replace(summary, forecast=release)
    return Contribution(summary, columns, sample, own=kept)


def is_current(arrays: Arrays) -> bool:
    """Whether a study can go on from this stored frame or summary. One of an older release only opens."""
    return np.array_equal(arrays.get("format", []), [1])


def read_round(arrays: Arrays, layout: Layout, round: int, settings: Settings) -> Moments:
    moments = Moments.from_arrays(arrays, layout, round)
    due = _statistics(layout, settings, range(round, round + 1))
    _check(moments.statistics, {each.name: each.shapes(layout) for each in due}, f"Round {round}'s release")
    return moments


def read_frame(arrays: Arrays, layout: Layout, settings: Settings) -> Frame:
    frame = Frame.from_arrays(arrays, layout)
    due = _statistics(layout, settings, range(frame.rounds))
    _check(frame.pooled, {each.name: each.pooled_shapes(layout) for each in due}, "A frame")
    return frame


def read_summary(arrays: Arrays, layout: Layout, settings: Settings) -> Summary:
    summary = Summary.from_arrays(arrays, layout)
    if summary.sample_rows != min(summary.rows, settings.rows):
        raise ProtocolError("The summary's sample is not of the size that the study asks for.")
    if (summary.model is None) == (settings.sample == "stand-in"):
        raise ProtocolError("The summary is of another kind of sample than the study asks for.")
    if (summary.forecast is None) == accounting.is_forecast(layout, settings):
        raise ProtocolError("The summary and the study disagree on whether there is a forecast.")
    return summary


def _statistics(layout: Layout, settings: Settings, rounds: range) -> list[Statistic]:
    return [each for each in STATISTICS if each.round in rounds and each.applies(layout, settings)]


def _check(groups: Mapping[str, Arrays], shapes: Mapping[str, Shapes], what: str) -> None:
    if set(groups) - set(shapes):
        raise ProtocolError(f"{what} holds a statistic that the study does not use.")
    for name, due in shapes.items():
        arrays = expect(groups.get(name, {}), due, f'{what}, statistic "{name}",')
        if any(np.any(np.abs(array) > LARGEST_FIGURE) for array in arrays.values()):
            raise ProtocolError(f"{what} holds a figure that is out of range.")
