"""Each member's three models, on its own rows."""

from kinscore.model import Comparison, Performance
from kinscore.report.validation import Figure, figures
from kinscore.result import Result

KEY = (
    "Each row is predicted by a model that was not fitted to it. On a few hundred rows these figures are "
    "rough, so small differences say little."
)


def rows(comparison: Comparison) -> dict[str, Performance]:
    found = {"alone": comparison.alone, "peers only": comparison.peers, "with peers": comparison.borrowed}
    return {name: each for name, each in found.items() if each}


def by_member(result: Result) -> dict[str, dict[str, Performance]]:
    return {site.name: rows(site.comparison) for site in result.sites if site.comparison}


def main_figures(members: dict[str, dict[str, Performance]]) -> list[Figure]:
    """For a table with a line for each member: how well each model ranks, and its error."""
    found = figures({f"{name} {kind}": row for name, each in members.items() for kind, row in each.items()})
    return [figure for figure in found if figure.field in ("auc", "brier", "rmse", "r2")]
