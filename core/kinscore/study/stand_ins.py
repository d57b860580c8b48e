"""A site's last step in a study on stand-ins: its remaining releases, and the rows drawn from them all."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kinscore.arrays import Arrays
from kinscore.estimate.frame import Frame
from kinscore.privacy import accounting, directions, matching, noise
from kinscore.privacy.class_sums import release_classes
from kinscore.privacy.release import ColumnRelease, Moments, column_release, release_moments
from kinscore.privacy.stand_ins.drawing import draw
from kinscore.privacy.stand_ins.marginals import fit_marginals
from kinscore.privacy.stand_ins.releases import Estimate, Releases
from kinscore.privacy.statistics import HISTOGRAMS, SCATTER, UNLABELLED_SCATTER
from kinscore.rows import Dataset, Layout
from kinscore.score.model_error import ModelError
from kinscore.score.sample import Sample, directions_of
from kinscore.score.summary import Summary, check_finished, summary_of
from kinscore.settings import Settings

_ROUND = HISTOGRAMS.round


def finish(
    dataset: Dataset, frame: Frame, own: Sequence[Moments], settings: Settings
) -> tuple[Summary, ColumnRelease, Sample, Arrays]:
    """The arrays are for the site's own report."""
    check_finished(frame)
    layout, rows = frame.layout, dataset.rows
    releases = gather_releases(dataset, frame, own, settings)
    marginals = fit_marginals(releases)
    drawn = draw(releases, marginals, min(rows, settings.rows), releases.generator(settings.seed))
    sample = Sample(directions_of(drawn.z), drawn.classes)
    rho = accounting.rho_for(matching.NAME, layout, settings) + _left_over(layout, own, settings)
    matched = matching.release_matching(dataset, frame, sample.unit, rho)
    error = ModelError.of(frame, releases.columns.mean_noise, scatter_noise(layout, rows, settings), matched)
    summary = replace(summary_of(rows, releases.classes, frame, sample, settings), model=error)
    return summary, ColumnRelease(rows, releases.columns), sample, marginals.to_arrays(frame)


def gather_releases(dataset: Dataset, frame: Frame, own: Sequence[Moments], settings: Settings) -> Releases:
    """Release the class statistics, and whatever the model needs of the rounds that the site missed."""
    layout, rows, rho = frame.layout, dataset.rows, accounting.base_rho(frame.layout, settings)
    made = {part.round: part for part in own}
    pooled_rows = max(float(frame.pooled[HISTOGRAMS.name]["rows"][0]), rows)
    weight = rows / pooled_rows if _ROUND in made else 0.0
    if _ROUND not in made:
        made[_ROUND] = _late_round(dataset, frame, settings)
    statistics = made[_ROUND].statistics

    def per_row(arrays: Arrays, rows: float) -> Estimate:
        return Estimate(arrays["sums"] / rows, float(arrays["noise"][0]) / rows)

    if layout.labelled:
        pooled = frame.pooled[SCATTER.name]
        scatter = Estimate(made[_ROUND].scatter / rows, made[_ROUND].scatter_noise / rows)
        pooled_scatter = Estimate(pooled["mean"], float(pooled["noise"][0]))
    else:
        name = UNLABELLED_SCATTER.name
        scatter, pooled_scatter = per_row(statistics[name], rows), per_row(frame.pooled[name], pooled_rows)
    clip_radius = directions.wide_radius(frame, rows, _scatter_rho(layout, settings))
    return Releases(
        frame=frame,
        rows=rows,
        weight=weight,
        columns=column_release(dataset, frame, rho, list(made.values())).moments,
        classes=release_classes(dataset, frame, rho),
        histograms=per_row(statistics[HISTOGRAMS.name], rows),
        pooled_histograms=per_row(frame.pooled[HISTOGRAMS.name], pooled_rows),
        scatter=scatter,
        pooled_scatter=pooled_scatter,
        clip_radius=clip_radius,
        class_sum_noise=1 / (math.sqrt(2 * directions.CLASS_LIFT) * clip_radius),
    )


def scatter_noise(layout: Layout, rows: int, settings: Settings) -> float:
    """On an entry of round 2's scatter over the rows, in squares of its clip radius."""
    return noise.deviation(directions.wide_sensitivity(layout), _scatter_rho(layout, settings)) / rows


def _scatter_rho(layout: Layout, settings: Settings) -> float:
    if not layout.labelled:
        return accounting.rho_for(UNLABELLED_SCATTER.name, layout, settings)
    return accounting.base_rho(layout, settings) * accounting.shares(layout).rounds[_ROUND]


def _late_round(dataset: Dataset, frame: Frame, settings: Settings) -> Moments:
    """Round 2's releases, which stay at the site. The frame's centre and scale have not changed since."""
    layout = frame.layout
    earlier = replace(frame, rounds=_ROUND, basis=frame.basis[:, :0])
    statistics = {
        each.name: each.release(dataset, earlier, accounting.rho_for(each.name, layout, settings))
        for each in (HISTOGRAMS, UNLABELLED_SCATTER)
        if each.applies(layout, settings)
    }
    moments = release_moments(dataset, earlier, _ROUND, accounting.base_rho(layout, settings))
    return replace(moments, statistics=statistics)


def _left_over(layout: Layout, own: Sequence[Moments], settings: Settings) -> float:
    """The rho of missed rounds that neither `_late_round` nor `column_release` spends."""
    made, share = {part.round for part in own}, accounting.shares(layout)
    part = share.label_cells * (0 not in made) + share.rounds[3] * (3 not in made and made >= {0, 1})
    return part and part * accounting.base_rho(layout, settings)
