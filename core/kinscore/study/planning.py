"""What a study can hope to tell, from public figures alone and before any budget is spent."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import InputError
from kinscore.estimate.classes import ClassStatistics
from kinscore.estimate.columns import ColumnMoments, columns_of
from kinscore.estimate.frame import FRAME_ROUNDS, Frame, basis_width
from kinscore.limits import MAX_SITES
from kinscore.privacy import class_sums, column_sums
from kinscore.privacy.accounting import base_rho, shares
from kinscore.privacy.matching import Matching
from kinscore.result import Record
from kinscore.rows import Layout
from kinscore.score.floor import Floor
from kinscore.score.gaussians import Gaussians
from kinscore.score.model_error import ModelError
from kinscore.score.pair import BLURRED
from kinscore.score.summary import Summary
from kinscore.score.uncertainty import baseline
from kinscore.score.warnings import FEWEST_IN_CLASS
from kinscore.score.weights import cost_shares
from kinscore.settings import Settings
from kinscore.study.stand_ins import scatter_noise

_ASSUMED_SPREAD = 1 / 8
"""A number's standard deviation, as a share of its public range."""
_ASSUMED_SEPARATION = 0.8
"""How far a class lies from the others along its own direction, in standard deviations."""


class PlannedSite(Record):
    name: str
    rows: int
    count_noise: float | None = None
    """The standard deviation of the noise on each class's count."""
    weak_classes: tuple[str, ...] = ()
    """Those with too few rows, at this rho, to be told from the rest of the site."""


class PlannedPair(Record):
    """The widths of the excess's 90% interval, if the two sites turn out to be alike."""

    a: str
    b: str
    width: float
    noise_width: float
    sampling_width: float


class Plan(Record):
    format: int = 1
    sites: tuple[PlannedSite, ...]
    pairs: tuple[PlannedPair, ...]
    warnings: tuple[str, ...] = ()


def plan(
    layout: Layout,
    rows: Mapping[str, int],
    class_mix: Mapping[str, Mapping[str, float]] | None,
    settings: Settings,
) -> Plan:
    """Run the real interval on the summaries that alike, Gaussian sites of these sizes would give.

    `class_mix` holds shares or counts for any site. Classes that it leaves out divide equally what its
    shares leave of 1, and a site that it leaves out has equal classes.
    """
    if not 2 <= len(rows) <= MAX_SITES:
        raise InputError(f"A study takes 2 to {MAX_SITES} sites, not {len(rows)}.")
    for name, count in rows.items():
        if not 2 <= count <= column_sums.MOST_ROWS:
            raise InputError(f"{name}: a site needs from 2 to {column_sums.MOST_ROWS:,} rows, not {count}.")
    for name in class_mix or {}:
        if name not in rows:
            raise InputError(f'There is a class mix for "{name}", but the sites are: {", ".join(rows)}.')
    frame = _frame(layout, list(rows.values()), base_rho(layout, settings))
    summaries = {
        name: _summary(frame, count, _mix(name, (class_mix or {}).get(name, {}), layout), settings)
        for name, count in rows.items()
    }
    sites = tuple(_site(name, summary, layout) for name, summary in summaries.items())
    pairs = tuple(_pair(a, b, summaries, layout, settings) for a, b in combinations(rows, 2))

    warnings = []
    if frame.blur > BLURRED:
        warnings.append("Privacy noise will dominate the variance of most columns. A larger rho would help.")
    for site in sites:
        if site.weak_classes:
            expected = summaries[site.name].class_mix(layout)
            listed = ", ".join(f'{expected[c] * site.rows:.0f} of "{c}"' for c in site.weak_classes)
            against = f", and noise of about {site.count_noise:.0f} on each count" if site.count_noise else ""
            warnings.append(f"{site.name}: too few rows to describe a class ({listed}{against}).")
        if (model := summaries[site.name].model) and model.is_coarse:
            warnings.append(
                f"{site.name}: its stand-in rows will be coarse, and its scores may be off by 0.03 or more. "
                "A larger rho, or fewer columns, would help."
            )
    return Plan(sites=sites, pairs=pairs, warnings=tuple(warnings))


def _mix(name: str, given: Mapping[str, float], layout: Layout) -> Floats:
    for label, share in given.items():
        if label not in layout.classes:
            raise InputError(
                f'{name}: there is no class "{label}". Choose from: {", ".join(layout.classes)}.'
            )
        if not 0 <= share < math.inf:
            raise InputError(f'{name}: the share of "{label}" must be 0 or more, not {share}.')
    total, others = sum(given.values()), len(layout.classes) - len(given)
    if others and total > 1 + 1e-9:
        raise InputError(
            f"{name}: the class mix adds up to more than 1. Give shares, or every class's count."
        )
    mix = np.array([given.get(label, max(1 - total, 0) / max(others, 1)) for label in layout.classes], float)
    if not mix.any():
        raise InputError(f"{name}: the class mix is 0 for every class.")
    normalised: Floats = mix / mix.sum()
    return normalised


def _frame(layout: Layout, rows: list[int], rho: float) -> Frame:
    """Its columns have an assumed centre and spread, and the noise of these sites' releases."""
    columns = columns_of(layout)
    mean = np.where(columns.is_number, 0.3, 1 / columns.block_sums(np.ones(len(columns.low))))
    mean[columns.flags] = 0
    variance = np.where(columns.is_number, _ASSUMED_SPREAD**2, mean * (1 - mean))
    exact = ColumnMoments(mean, 0 * mean, variance, 0 * mean)
    frame = Frame(layout, 1, exact, np.zeros((len(mean), 0)), np.zeros(0, dtype=np.int64))
    if math.isinf(rho):
        return frame
    frame = replace(frame, moments=_in_box(frame, rows, rho))
    return replace(frame, moments=_refined(frame, rows, rho))


def _in_box(frame: Frame, rows: list[int], rho: float) -> ColumnMoments:
    """The noise that round 0 leaves on the moments of these sites together."""
    noise = math.sqrt(len(rows) * frame.columns.count / (2 * rho * shares(frame.layout).rounds[0])) / sum(
        rows
    )
    weights = column_sums.box_weights(frame.columns)
    return replace(frame.moments, mean_noise=noise / weights, variance_noise=np.full_like(weights, noise / 2))


def _refined(frame: Frame, rows: list[int], rho: float) -> ColumnMoments:
    """The same after round 1."""
    if math.isinf(rho):
        return frame.moments
    in_ball = [column_sums.ball_noise(frame, count, rho * shares(frame.layout).rounds[1]) for count in rows]
    first, second = np.linalg.norm(in_ball, axis=0) / sum(rows)
    fine = replace(frame.moments, mean_noise=first * frame.scale, variance_noise=second * frame.scale**2)
    return _in_box(frame, rows, rho).refined(fine)


def _summary(frame: Frame, rows: int, mix: Floats, settings: Settings) -> Summary:
    layout, rho = frame.layout, base_rho(frame.layout, settings)
    k, classes = basis_width(layout, FRAME_ROUNDS), len(mix)
    # Classes that did not differ would be shrunk to one, and seem to carry far less noise than real ones.
    places = np.eye(classes, k) if classes <= k else np.cos(np.outer(np.arange(classes), 1 + np.arange(k)))
    places = places - mix @ places
    places *= _ASSUMED_SEPARATION
    truth = Gaussians(places, np.eye(k) * np.exp(places)[:, None, :])
    noise = class_sums.expected_noise(layout, rows, rho)
    statistics = ClassStatistics(rows * mix, truth.means, truth.covariances, np.eye(k), *noise)
    if k:
        # Shrinking expects estimates with errors, so they get some: the same for every site and every plan.
        draws = np.random.RandomState(0).standard_normal((classes, statistics.draws_needed))
        statistics = replace(statistics.simulated(truth, rows * mix, draws), counts=rows * mix)
    sample_rows = min(rows, settings.rows)
    # Among n directions in d dimensions the nearest lies at an angle whose squared sine is n^(-2/d).
    # Correlated columns behave as about two thirds of their number.
    exponent = min(3 / columns_of(layout).count, 1.0)
    gap = 1 - math.sqrt(1 - 0.95 * (sample_rows / 2) ** -exponent)
    feature_share, label_share = cost_shares(layout, settings)
    conflict = label_share * math.sqrt((1 - float(mix @ mix)) * classes / sample_rows)
    summary = Summary(
        rows, sample_rows, statistics, frame.blur, Floor(feature_share * gap, exponent, conflict)
    )
    if settings.sample == "real":
        return summary
    # The matching moves the score and the floor alike, so it has no part in the interval.
    mean_noise, unknown = _refined(frame, [rows], rho).mean_noise, Matching(gap, gap, 1.0)
    model = ModelError.of(frame, mean_noise, scatter_noise(layout, rows, settings), unknown)
    return replace(summary, model=model)


def _site(name: str, summary: Summary, layout: Layout) -> PlannedSite:
    statistics = summary.classes
    least = max(FEWEST_IN_CLASS, 2 * statistics.count_noise, statistics.sum_noise)
    weak = tuple(
        label for label, count in zip(layout.classes, statistics.counts, strict=True) if count < least
    )
    return PlannedSite(
        name=name,
        rows=summary.rows,
        count_noise=statistics.count_noise or None,
        weak_classes=weak if layout.labelled else (),
    )


def _pair(
    a: str, b: str, summaries: Mapping[str, Summary], layout: Layout, settings: Settings
) -> PlannedPair:
    first, second = summaries[a], summaries[b]
    alike = baseline(first, second, *cost_shares(layout, settings))
    interval = alike.excess_interval(0.0, 0.0)
    # An interval widens with the excess that is seen, and chance gives alike sites some: the positive part
    # of a normal error has a mean of about a quarter of the 90% half-width.
    seen = -interval.low / 4
    typical = alike.excess_interval(seen, alike.label_share * alike.class_floor + seen / 2)
    return PlannedPair(
        a=a,
        b=b,
        width=typical.high - typical.low,
        noise_width=typical.noise_width,
        sampling_width=typical.sampling_width,
    )
