"""A study's result, from the sites' summaries and the scored pairs. It spends nothing."""

import math
from collections.abc import Mapping, Sequence

from kinscore.decision.groups import conclude
from kinscore.decision.summary import Summary
from kinscore.decision.warnings import site_warnings, study_warnings
from kinscore.privacy import accounting
from kinscore.result import PairResult, Result, SiteResult
from kinscore.rows import Layout
from kinscore.settings import Settings


def assemble(
    layout: Layout, settings: Settings, summaries: Mapping[str, Summary], pairs: Sequence[PairResult]
) -> Result:
    """All that the summaries tell. `views.view_for` keeps what one audience may see."""
    result = Result(
        mode=settings.mode,
        sample=settings.sample,
        classes=layout.classes if layout.labelled else None,
        sites=tuple(_site(name, summary, layout, settings.rho) for name, summary in summaries.items()),
        pairs=tuple(pairs),
    )
    of_sites = [each for name, summary in summaries.items() for each in site_warnings(name, summary, layout)]
    return conclude(result.warned(after=[*of_sites, *study_warnings(layout, settings)]))


def _site(name: str, summary: Summary, layout: Layout, rho: float) -> SiteResult:
    site = SiteResult(
        name=name,
        rows=summary.rows,
        sample_rows=summary.sample_rows,
        class_mix=summary.class_mix(layout) if layout.labelled else None,
    )
    if math.isinf(rho):
        return site
    return site.replace(rho=rho, epsilon=accounting.epsilon(rho), delta=accounting.DELTA)
