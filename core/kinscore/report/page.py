"""A result as one offline HTML page, or as a fragment for a notebook. Neither holds a script or a link."""

from collections import Counter
from typing import Any

from kinscore.advice.groups import conclude, pairs_by_site, standing
from kinscore.report import charts, comparisons, gains, methods, validation, wording
from kinscore.report.answer import answer, focus, suitable_partners, telling_pairs
from kinscore.report.fixes import fixes
from kinscore.report.letter import letter
from kinscore.report.templates import environment
from kinscore.result import LIKELY, PairResult, Result

_MOST_PLOTTED_PAIRS = 28
_MOST_LISTED_PAIRS = 500
_MOST_REASONS = 6
_MOST_HISTOGRAMS = 6


def render(result: Result) -> str:
    return environment().get_template("page.html.jinja").render(_view(result))


def notebook(result: Result) -> str:
    """The answer and its charts. Every style is scoped, so the notebook around it keeps its own."""
    return environment().get_template("notebook.html.jinja").render(_view(result))


def _view(result: Result) -> dict[str, Any]:
    centre = focus(result)
    if result.groups is None and centre is None and result.member is None:
        result = conclude(result)
    ranked = sorted(result.pairs, key=standing)
    plotted = ranked if centre else _spread(ranked, _MOST_PLOTTED_PAIRS)
    has_map = centre is None and len(ranked) > 1
    rows, with_histograms = gains.leading(result), [site for site in result.sites if site.histograms]
    return {
        "value": charts.plotted,
        "auc": gains.auc,
        "histogram_rows": charts.histogram_rows,
        "gains": rows,
        "lists": gains.listed(result) if gains.planned(result) and not result.member else [],
        "gain_key": gains.KEY,
        "gain_axis": charts.gain_axis,
        "likely": LIKELY,
        "letter": letter(result),
        "compared": comparisons.by_member(result),
        "comparisons": comparisons,
        "validation": validation,
        "fixes": fixes(result) if rows else [],
        "absent": [*methods.absent(result)],
        "cohort": methods.cohort(result),
        "methods": methods.paragraph(result),
        "drawn": [
            (site.name, histogram)
            for site in with_histograms
            for histogram in (site.histograms or ())[: _MOST_HISTOGRAMS // len(with_histograms)]
        ],
        "result": result,
        "answer": answer(result),
        "verdicts": Counter(pair.verdict for pair in ranked if pair.verdict),
        "map": charts.heat_map(result) if has_map else None,
        "plotted": plotted,
        "listed": ranked if len(plotted) < len(ranked) <= _MOST_LISTED_PAIRS else [],
        "axis": charts.axis(ranked) if ranked else None,
        "has_floor": any(pair.excess is not None for pair in ranked),
        "has_conflict": any(pair.label_conflict is not None for pair in ranked),
        "has_loss": any(pair.pooling_loss is not None for pair in ranked),
        "has_bands": wording.has_bands(result),
        "explained": telling_pairs([pair for pair in ranked if _has_reasons(pair)], _MOST_REASONS),
        "group_of": {name: index for index, group in enumerate(result.groups or (), 1) for name in group},
        "partners": {
            name: suitable_partners(pairs) if pairs else None
            for name, pairs in pairs_by_site(result).items()
            if has_map and not rows
        },
    }


def _has_reasons(pair: PairResult) -> bool:
    return bool(pair.advice or pair.columns or pair.swapped_classes or pair.class_distances)


def _spread(ranked: list[PairResult], most: int) -> list[PairResult]:
    """Even steps from the best pair to the worst, so that the chart is a fair picture of them all."""
    if len(ranked) <= most:
        return ranked
    return [ranked[round(index * (len(ranked) - 1) / (most - 1))] for index in range(most)]
