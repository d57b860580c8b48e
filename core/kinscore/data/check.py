"""All that a site should know about its source before any budget is spent."""

from dataclasses import dataclass, field

import numpy as np

from kinscore.data.dataset import examine
from kinscore.data.encode.findings import Findings
from kinscore.data.form.guessing import guess_under
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.schema.spelling import counted, listed, quoted
from kinscore.data.source import Source
from kinscore.data.survey.settling import Under
from kinscore.errors import InputError
from kinscore.rows import TIME_MARGIN, Dataset

_SMALL_CLASS = 20


@dataclass(frozen=True)
class Checkup:
    """Exact counts and quoted cells, for the site alone."""

    problems: list[str]
    """The source cannot be scored until these are mended."""
    warnings: list[str]
    rows: int = 0
    altered_share: float = 0.0
    fixes: list[str] = field(default_factory=list)
    """It can be scored, but these columns would count for little or for the wrong thing. Worst first."""


def check(name: str, source: Source, schema: Schema, mapping: SiteMapping) -> Checkup:
    """What the mapping leaves unsaid of the source's form is guessed, and the check says so."""
    try:
        form, questions = guess_under(name, source, schema, mapping)
        mapping = form.mapping
        dataset, findings = examine(name, source, schema, mapping)
        findings.problems += unsettled_repeats(name, source, schema, mapping)
    except InputError as error:
        return Checkup([str(error)], [])
    found = checkup(dataset, findings)
    found.warnings.extend(f"{findings.origin}: {question}" for question in questions if question.safe)
    found.problems.extend(f"{findings.origin}: {question}" for question in questions if not question.safe)
    if form.needed:
        found.warnings.append(
            f"{findings.origin}: the mapping does not state {', '.join(form.needed)}, so that was guessed. "
            "An agent guesses nothing: `kinscore schema map` or `kinscore site complete` writes it down."
        )
    if not found.problems:
        found.warnings.extend(further_outcomes(name, source, schema, mapping))
    return found


def unsettled_repeats(name: str, source: Source, schema: Schema, mapping: SiteMapping) -> list[str]:
    """An export can change after its mapping was drafted, and a mapping can be written by hand."""
    return [
        f"{name}: the mapping does not say how a person's rows count. `kinscore schema map` or "
        f"`kinscore site complete` would add this guess. {question}"
        for question in Under(name, source, schema, mapping).repeats().questions
    ]


def further_outcomes(name: str, source: Source, schema: Schema, mapping: SiteMapping) -> list[str]:
    """Why the site would refuse a study of another of the schema's outcomes. Each takes one more reading."""
    return [
        f"A study of {quoted(outcome.name)} would be refused. {problem}"
        for outcome in schema.outcomes
        for problem in examine(name, source, schema.narrowed(outcome.name), mapping)[1].all_problems()
    ]


def checkup(dataset: Dataset, findings: Findings) -> Checkup:
    layout, warnings = dataset.layout, findings.warnings + findings.remarks
    if layout.labelled and not layout.label_cells:
        counts = np.zeros(len(layout.classes), dtype=np.int64)
        for batch in dataset.batches():
            counts += np.bincount(batch.y[batch.y >= 0], minlength=len(counts))
        if absent := [label for label, count in zip(layout.classes, counts, strict=True) if not count]:
            warnings.append(f"{findings.origin}: no row has the class {listed(absent, 100)}.")
        warnings += [
            f"{findings.origin}: class {quoted(label)} has only {counted(count, 'row')}. Noise may hide it."
            for label, count in zip(layout.classes, counts.tolist(), strict=True)
            if 0 < count < _SMALL_CLASS
        ]
    if layout.horizon is not None and dataset.rows:
        warnings += _follow_up(dataset, layout.horizon, findings.origin)
    return Checkup(findings.all_problems(), warnings, dataset.rows, dataset.altered_share, findings.fixes)


def _follow_up(dataset: Dataset, horizon: float, origin: str) -> list[str]:
    longest, unknown = 0.0, 0
    for batch in dataset.batches():
        assert batch.time is not None
        longest = max(longest, batch.time.max())
        unknown += int(np.sum((batch.y == 0) & (batch.time < horizon * (1 - TIME_MARGIN))))
    if longest < horizon * (1 - TIME_MARGIN):
        return [
            f"{origin}: no row is followed to the horizon of {horizon:g}; the longest time is {longest:g}. "
            "Check the time's unit, or agree on a shorter horizon."
        ]
    share = f"{counted(unknown, 'row')} ({unknown / dataset.rows:.1%})"
    return [f"{origin}: follow-up of {share} ends before the horizon, without the event."] * bool(unknown)
