"""A study's result, from the sites' summaries and the scored pairs. It spends nothing."""

import math
from collections.abc import Mapping, Sequence

from kinscore.advice.advisor import advised
from kinscore.advice.follow_up import within_follow_up
from kinscore.advice.groups import conclude
from kinscore.advice.verdict import by_excess
from kinscore.estimate.regression import Regression
from kinscore.privacy import accounting
from kinscore.result import PairResult, Result, SiteResult
from kinscore.rows import Layout
from kinscore.score.summary import Summary
from kinscore.score.warnings import site_warnings, study_warnings
from kinscore.settings import Settings


def assemble(
    layout: Layout, settings: Settings, summaries: Mapping[str, Summary], pairs: Sequence[PairResult]
) -> Result:
    """All that the summaries tell. `views.view_for` keeps what one audience may see."""
    follow_ups = {name: summary.follow_up for name, summary in summaries.items()}
    sites = [_site(name, summary, layout, settings.rho) for name, summary in summaries.items()]
    if not accounting.is_forecast(layout, settings):
        # A study stored by version 1 keeps the verdicts that it gave.
        pairs = [pair if pair.verdict else by_excess(pair, noised=settings.rho < math.inf) for pair in pairs]
    result = Result(
        mode=settings.mode,
        sample=settings.sample,
        classes=layout.classes if layout.labelled else None,
        sites=tuple(sites),
        pairs=tuple(within_follow_up(pair, follow_ups) for pair in pairs),
    )
    if len(releases := _forecast_releases(summaries)) > 1:
        result = advised(result, releases, layout)
    of_sites = [each for name, summary in summaries.items() for each in site_warnings(name, summary, layout)]
    return conclude(result.warned(after=[*of_sites, *study_warnings(layout, settings)]))


def _forecast_releases(summaries: Mapping[str, Summary]) -> dict[str, Regression]:
    """Those that a forecast may use: a site whose follow-up is too short does not know its classes."""
    return {
        name: summary.forecast
        for name, summary in summaries.items()
        if summary.forecast and not (summary.follow_up and summary.follow_up.is_short)
    }


def _site(name: str, summary: Summary, layout: Layout, rho: float) -> SiteResult:
    site = SiteResult(
        name=name,
        rows=summary.rows,
        sample_rows=summary.sample_rows,
        class_mix=summary.class_mix(layout) if layout.labelled else None,
    )
    if follow_up := summary.follow_up:
        site = site.replace(rows=follow_up.rows, class_mix=None if follow_up.is_short else site.class_mix)
    if math.isinf(rho):
        return site
    return site.replace(rho=rho, epsilon=accounting.epsilon(rho), delta=accounting.DELTA)
