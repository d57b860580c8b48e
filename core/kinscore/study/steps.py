"""What a site computes in a study. `compare`, `kinscore.simulate` and the site agent all call these.

    release_curve   for a time-to-event label, a site first noises its censoring curve, which it keeps
    release_round   in each round of the frame, every site releases noised sums
    pool_round      one site, the hub, pools them into the next frame
    finish          on the finished frame, a site makes its summary, its column release and its sample

Only the `release_` steps and `finish` read data, and each call spends anew. After a curve, they take the rows
that `censoring.at_horizon` gives. The `read_` functions check what arrives from another party.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kinscore.arrays import Arrays, Ints
from kinscore.errors import ProtocolError
from kinscore.estimate import classes, pooling, stand_ins
from kinscore.estimate.columns import fit_columns
from kinscore.estimate.frame import FRAME_ROUNDS, Frame
from kinscore.estimate.moments import fit_moments
from kinscore.estimate.regression import exact_regression
from kinscore.estimate.site import fit_site
from kinscore.privacy import censoring, queries
from kinscore.privacy.budget import Budget
from kinscore.privacy.matching import measure_matching
from kinscore.privacy.measurement import noised_count
from kinscore.privacy.scaling import directions_of
from kinscore.rows import Dataset, Layout
from kinscore.score.columns import ColumnRelease
from kinscore.score.follow_up import FollowUp
from kinscore.score.model_error import ModelError
from kinscore.score.sample import Sample, embed, gather
from kinscore.score.summary import Summary, summary_of
from kinscore.settings import Settings
from kinscore.study.measuring import Measuring
from kinscore.study.regressing import measure_regression
from kinscore.study.release import Release, is_current

__all__ = ["FRAME_ROUNDS", "ColumnRelease", "Frame", "Release", "Sample", "Summary", "is_current"]


@dataclass(frozen=True, eq=False)
class Contribution:
    """All that a site needs in order to be scored against any peer."""

    summary: Summary
    columns: ColumnRelease
    sample: Sample


def release_curve(dataset: Dataset, settings: Settings) -> censoring.Curve:
    return censoring.measure_curve(dataset, Budget(dataset.layout, settings))


def release_round(
    dataset: Dataset, frame: Frame | None, earlier: Release | None, settings: Settings
) -> Release:
    """The site's next release, given its last one and the frame that followed from that round."""
    round = earlier.round + 1 if earlier else 0
    _check_order(frame, round)
    step = _measuring(dataset, earlier, settings)
    step.round(round, frame)
    return Release(round, step.made)


def pool_round(
    layout: Layout, frame: Frame | None, round: int, releases: Sequence[Release], settings: Settings
) -> Frame:
    """The frame after `round`. It spends nothing."""
    _check_order(frame, round)
    if not releases or any(release.round != round for release in releases):
        raise ProtocolError(f"Round {round} needs one or more releases, all of that round.")
    sites = [release.measurements for release in releases]
    return pooling.pool(layout, frame, round, sites, queries.is_forecast(layout, settings))


def finish(
    dataset: Dataset, frame: Frame, earlier: Release | None, settings: Settings, positions: Callable[[], Ints]
) -> Contribution:
    """`earlier` is the site's last release for this frame. The rounds that it missed are measured here.

    `positions` picks the rows of a real sample. A study on stand-ins never calls it.
    """
    if frame.rounds != FRAME_ROUNDS:
        raise ProtocolError("A site can be summarised only in a finished frame.")
    layout, step = dataset.layout, _measuring(dataset, earlier, settings)
    for missed in range(earlier.round + 1 if earlier else 0, FRAME_ROUNDS):
        step.round(missed, frame)
    site = fit_site(frame, fit_moments(frame, step.made)) if queries.SCATTER in step.made else None
    found, forecast, error = classes.without_label(*noised_count(step.made.values())), None, None
    if site and layout.labelled:
        found = step.class_statistics(frame, site)
        site = classes.with_classes(frame, site, found)
        if queries.is_forecast(layout, settings):
            exact = math.isinf(settings.rho)
            forecast = (
                exact_regression(dataset, frame) if exact else measure_regression(step, frame, site, found)
            )

    if site and settings.sample == "stand-in":
        rows, scaling = max(round(step.rows), 2), frame.sample_scaling
        z, labels = step.stand_ins(frame, site, min(rows, settings.rows), settings.seed or 0)
        sample = Sample(directions_of(scaling.standardise(stand_ins.as_encoded(frame, z))), labels)
        error = ModelError.of(frame, site, measure_matching(dataset, scaling, sample.unit, rows, step.budget))
    else:
        rows, sample = dataset.rows, embed(gather(dataset, positions()), frame)
    summary = summary_of(rows, found, frame, sample, settings)
    summary = replace(summary, model=error, forecast=forecast and replace(forecast, rows=rows))
    if isinstance(dataset, censoring.AtHorizon):
        everyone = max(dataset.curve.rows, rows) if settings.sample == "stand-in" else dataset.source.rows
        summary = replace(summary, follow_up=FollowUp(everyone, dataset.curve.reach))
    columns = site.moments.columns if site else fit_columns(frame.columns, step.made)
    absent = np.array([feature.column in dataset.absent for feature in layout.features])
    return Contribution(summary, ColumnRelease(rows, columns, absent), sample)


def read_round(arrays: Arrays, layout: Layout, round: int, settings: Settings) -> Release:
    return Release.from_arrays(arrays, layout, round, settings)


def read_frame(arrays: Arrays, layout: Layout, settings: Settings) -> Frame:
    frame, made = Frame.from_arrays(arrays, layout), queries.shares(layout, settings)
    parts = {
        queries.SCATTER: frame.population,
        queries.HISTOGRAMS: frame.histograms,
        queries.GRADIENT: frame.model,
    }
    finished = frame.rounds == FRAME_ROUNDS
    if is_current(arrays) and any(
        bool(part) != (finished and query in made) for query, part in parts.items()
    ):
        raise ProtocolError("A frame does not hold the statistics that the study uses.")
    return frame


def read_summary(arrays: Arrays, layout: Layout, settings: Settings) -> Summary:
    summary = Summary.from_arrays(arrays, layout)
    if summary.sample_rows != min(summary.rows, settings.rows):
        raise ProtocolError("The summary's sample is not of the size that the study asks for.")
    if (summary.model is None) == (settings.sample == "stand-in"):
        raise ProtocolError("The summary is of another kind of sample than the study asks for.")
    if (summary.forecast is None) == queries.is_forecast(layout, settings):
        raise ProtocolError("The summary and the study disagree on whether there is a forecast.")
    return summary


def _measuring(dataset: Dataset, earlier: Release | None, settings: Settings) -> Measuring:
    made = dict(earlier.measurements) if earlier else {}
    return Measuring(dataset, Budget(dataset.layout, settings, made), made)


def _check_order(frame: Frame | None, round: int) -> None:
    if not 0 <= round < FRAME_ROUNDS:
        raise ProtocolError(f"A frame has rounds 0 to {FRAME_ROUNDS - 1}, not {round}.")
    if (frame.rounds if frame else 0) != round:
        raise ProtocolError(f"Round {round} needs the frame that the round before it gave.")
