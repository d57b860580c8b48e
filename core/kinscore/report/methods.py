"""What a paper's methods would say of a study, and what each site lacks."""

from collections.abc import Iterator

from kinscore.report import disclosure
from kinscore.result import Result
from kinscore.text import count, listing

_MOST_PREDICTORS, _MOST_SITES, _MOST_COLUMNS = 200, 6, 12


def cohort(result: Result) -> str | None:
    return f"Only rows where {result.methods.cohort}." if result.methods and result.methods.cohort else None


def paragraph(result: Result) -> str | None:
    """None for a result that an older release stored."""
    if (methods := result.methods) is None:
        return None
    rows = f"{count(len(result.sites), 'site')} with {sum(site.rows for site in result.sites):,} rows"
    outcome = f'The outcome was "{result.label}".' if result.label else "No outcome was used."
    if methods.embedding:
        predictors = f"The predictors were embeddings ({methods.embedding})."
    elif methods.images:
        predictors = f"The predictors were images of {' by '.join(map(str, methods.images))} pixels."
    else:
        predictors = f"The predictors were {listing(methods.predictors or (), _MOST_PREDICTORS)}."
    sentences = [
        f"{rows} were compared by kinscore {methods.version}, in {result.mode} mode.",
        methods.purpose and f"The stated purpose was: {methods.purpose.rstrip('.')}.",
        cohort(result),
        outcome,
        predictors,
        f"The schema's digest is {methods.schema_digest}.",
        _budget(result),
        any(site.place for site in result.sites)
        and "Gains were forecast for ridge-penalised linear models, from a Bayesian random-effects model of "
        "each site's coefficients. Error is the mean squared error, which for classes is the Brier score.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def absent(result: Result) -> Iterator[str]:
    """Sites that lack the same columns share a line."""
    lacking: dict[tuple[str, ...], list[str]] = {}
    for site in result.sites:
        if site.absent:
            lacking.setdefault(site.absent, []).append(site.name)
    for columns, names in lacking.items():
        yield f"{listing(names, _MOST_SITES)}: no values of {listing(columns, _MOST_COLUMNS)}."


def _budget(result: Result) -> str:
    site = max(result.sites, key=lambda site: site.rho or 0)
    if site.rho is None or site.delta is None:
        return "No noise was added."
    converted = f"epsilon {disclosure.epsilon(site)} at delta {site.delta:g}"
    return f"Each site's budget was rho {site.rho:g} of zCDP ({converted})."
