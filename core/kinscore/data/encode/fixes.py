"""The free check: columns that can be read, but would count for little or for the wrong thing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats
from kinscore.data.counting import occurrences
from kinscore.data.encode.coding import Coder
from kinscore.data.encode.findings import Findings, Sort
from kinscore.data.far_values import far_values, stand_apart
from kinscore.data.mapping import ColumnMapping, SiteMapping
from kinscore.data.schema.columns import CategoryColumn, ClassLabel, ContinuousLabel, NumberColumn
from kinscore.data.schema.spelling import counted, listed, quoted

_MUCH = 0.05
"""From this share of a column on, what is clipped or unknown is worth mending."""
_MUCH_OTHER = 0.5
"""The same for "other", where the schema provides for it."""
_SLIVER, _SLIVER_NEAR_ZERO = 1 / 25, 1 / 10
"""Shares of the range. No column's scale is under a twentieth of it, so a narrower column counts for less.
Values that are also small beside the bounds look like another unit, and are suspect sooner."""
_FEWEST_VALUES = 10
_SAMPLE_CELLS = 2_000_000
_APART = (
    'a value lies far from all the rest. If it is a code, as for "not measured" or "over 89", '
    'list it under "missing" or "values" in the mapping or the schema.'
)


@dataclass(frozen=True)
class ColumnTally:
    """One column, once the source is read."""

    coder: Coder
    is_present: bool
    sample: Floats
    """From before it was clipped."""
    altered: int
    blank: int
    rows: int


@dataclass(frozen=True)
class _Note:
    harm: float
    """About how much of the column is lost, from 0 to 1."""
    text: str
    sort: Sort = "fix"
    cells: str = ""
    """A further sentence. Only this may quote cells."""


class Sample:
    """Evenly spaced rows of bounded number."""

    def __init__(self, width: int) -> None:
        self.rows: Floats = np.empty((0, width))
        self._most, self._stride, self._seen = max(500, min(_SAMPLE_CELLS // width, 50_000)), 1, 0

    def add(self, rows: Floats) -> None:
        while (self._seen + len(rows)) // self._stride > self._most:
            self._stride, self.rows = 2 * self._stride, self.rows[::2]
        self.rows = np.concatenate([self.rows, rows[-self._seen % self._stride :: self._stride]])
        self._seen += len(rows)


def report_columns(columns: Sequence[ColumnTally], mapping: SiteMapping, findings: Findings) -> None:
    notes = [(column.coder.name, note) for column in columns for note in _notes(column, mapping)]
    for name, note in sorted(notes, key=lambda each: -each[1].harm):
        findings.warn(f"{findings.origin}, column {quoted(name)}: {note.text}", note.cells, note.sort)


def _notes(column: ColumnTally, mapping: SiteMapping) -> list[_Note]:
    coder, rule, rows = column.coder, column.coder.rule, max(column.rows, 1)
    if not column.is_present:
        is_said = mapping.of(coder.name).absent
        doubt = " If the site has it under another name, say so in the mapping." * (not is_said)
        return [_Note(1, f"absent at this site, so every cell is missing.{doubt}", "warning")]
    notes = []
    if isinstance(rule, NumberColumn):
        notes = _number_fixes(column.sample, rule.low, rule.high, mapping.of(coder.name), _MUCH)
    elif isinstance(rule, ContinuousLabel) and rule.kind != "mask":
        # A label's bounds may be meant to hold only its middle.
        notes = _number_fixes(column.sample, *rule.bounds, mapping.of(coder.name), _MUCH_OTHER)
    if coder.limits:
        text = f'{counted(coder.limits, "limit")} such as "<2", read as the limit itself.'
        notes.append(_Note(coder.limits / rows, text, "warning"))
    if coder.respelt:
        taken = ", ".join(f"{quoted(cell)} as {quoted(name)}" for cell, name in [*coder.respelt.items()][:3])
        text = 'if the zeros of a code make it another code, list it in the schema or under "values".'
        notes.append(_Note(0, text, "warning", f"For now, read {taken}."))
    if isinstance(rule, ClassLabel | ContinuousLabel):
        return notes
    share = column.altered / rows
    amount = f"{counted(column.altered, 'value')} ({share:.1%})"
    if column.altered and isinstance(rule, CategoryColumn):
        text = f'{amount} taken as "other".'
        cells = f"They are such as {listed(dict(coder.unknown.most_common(3)), 3)}."
        if share >= (_MUCH_OTHER if rule.other else _MUCH):
            way_out = f'Translate other codes for {listed(rule.categories)} under "values" in the mapping.'
            notes.append(_Note(share, f"{text} {way_out}", cells=cells))
        else:
            notes.append(_Note(share, text, "remark" if rule.other and share < _MUCH else "warning", cells))
    elif column.altered:
        notes.append(_Note(share, f"{amount} clipped to the schema's bounds.", "warning"))
    if column.blank and not rule.optional:
        fate = "in no category" if isinstance(rule, CategoryColumn) else "filled with the pooled mean"
        notes.append(
            _Note(column.blank / rows, f"{counted(column.blank, 'missing value')}, {fate}.", "warning")
        )
    return notes


def _number_fixes(
    values: Floats, low: float, high: float, site: ColumnMapping, most_outside: float
) -> list[_Note]:
    distinct, counts = occurrences(values)
    if counts.sum() < _FEWEST_VALUES:
        return []
    fixes = []
    if far := far_values(distinct, counts, site):
        rest = ~np.isin(distinct, [each.value for each in far])
        share = 1 - counts[rest].sum() / counts.sum()
        distinct, counts = distinct[rest], counts[rest]
        kept = np.clip([*distinct[:1], *distinct[-1:], *(each.value for each in far)], low, high)
        squeeze = 1 - np.ptp(kept[:2]) / (np.ptp(kept) or 1)
        fixes.append(_Note(max(share, squeeze), _APART, cells=f"Here {stand_apart(far)}."))
    if not len(distinct):
        return fixes
    rows = int(counts.sum())
    least, most = distinct[(counts.cumsum() / rows).searchsorted([0.01, 0.99])].tolist()
    usual = int(counts.max()) / rows
    if usual > 0.5:
        # Such as days without rain. Only the other values tell how large the column's numbers are.
        least, most = distinct[0], distinct[-1]
    extent = (
        f"Its values run from {least:.4g} to {most:.4g}, and the schema's bounds from {low:g} to {high:g}."
    )
    unit = 'If the site uses another unit or other codes, set "scale" or "values" in the mapping.'
    outside = int(counts[(distinct < low) | (distinct > high)].sum()) / rows
    near_zero = max(-least, most) < 1.5 * _SLIVER_NEAR_ZERO * max(-low, high) and usual <= 0.5
    width = (most - least) / (high - low)
    if outside >= most_outside:
        text = f"{outside:.0%} of it is clipped. {unit} Otherwise agree on wider bounds."
        fixes.append(_Note(outside, text, cells=extent))
    elif usual < 0.9 and width < (_SLIVER_NEAR_ZERO if near_zero else _SLIVER):
        text = f"it fills only {width:.1%} of its range, so it hardly counts in the score. {unit}"
        harm = 1 - width / _SLIVER_NEAR_ZERO / 2
        fixes.append(_Note(harm, f"{text} Otherwise agree on tighter bounds.", cells=extent))
    return fixes
