"""A table's rows under a schema: found by name, coded, clipped and counted."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints
from kinscore.data.encode.coding import UNKNOWN, Coder, Rule
from kinscore.data.encode.findings import Findings
from kinscore.data.mapping import IMAGE, SiteMapping
from kinscore.data.parse.cells import Distinct
from kinscore.data.schema.columns import CategoryColumn, ContinuousLabel, DateColumn, EventLabel
from kinscore.data.schema.model import LABEL_CELLS, Schema
from kinscore.data.schema.spelling import BLANKS, counted, listed, quoted, suggestion, value_key
from kinscore.data.sources.table import Batch, Table
from kinscore.rows import TIME_MARGIN

_EXPECTED_OTHER = 0.05
"""Where a schema provides for "other", this share of it is no cause for a warning."""


@dataclass(frozen=True)
class Coded:
    """The usable rows of one batch."""

    values: Floats
    """One column for each of the schema's. `expand` makes features of them."""
    y: Ints
    outcome: Floats
    """A column for the label's number or code, as read, and one for its time if it has one."""
    kept: Ints
    """Their places in the batch."""


def name_columns(table: Table, order: tuple[str, ...], findings: Findings) -> None:
    """Give the columns of a table without a header their names."""
    if table.headed or not order or table.label is not None:
        return
    if not table.names[-1] and len(order) == len(table.names) - 1:
        order = (*order, "")
    if len(order) != len(table.names):
        findings.problems.append(
            f'{table.origin} has no header and {counted(len(table.names), "column")}, but "order" names '
            f'{len(order)}. Give its own "order" in the mapping, or add a header.'
        )
        findings.raise_problems()
    table.names, table.headed = order, True


class TableEncoder:
    def __init__(self, table: Table, schema: Schema, mapping: SiteMapping, findings: Findings) -> None:
        self._table, self._schema, self._mapping, self._findings = table, schema, mapping, findings
        name_columns(table, mapping.order or schema.order, findings)
        is_named = not all(name.isdigit() for name in schema.columns)
        if is_named and not table.headed and table.label and len(table.names) == len(schema.columns) + 1:
            table.names = [*schema.columns, table.label]
        known = [IMAGE, *schema.names, *schema.order]
        for name in sorted(mapping.columns.keys() - set(known)):
            findings.warnings.append(
                f"{table.origin}: the mapping names {quoted(name)}, the schema does not. "
                + suggestion(name, known[1:])
            )
        self._columns = [self._bind(name, column, "column") for name, column in schema.columns.items()]
        label, self._time = schema.label, None
        if isinstance(label, EventLabel):
            self._time = self._bind(label.time.name, label.time.as_number, "time column")
            label = label.as_classes
            if (at := self._time[0]) is not None and at in (place for place, _ in self._columns):
                findings.problems.append(
                    f"{table.origin}: {quoted(table.names[at])} is the label's time, so it cannot be a "
                    "feature too. Correct the mapping."
                )
        self._label = self._bind(label.name, label, "label column") if label else None
        self._identifier = self._place(schema.identifier, "identifier column") if schema.identifier else None
        self._people: set[str] = set()
        self._left_out: Counter[str] = Counter()
        self._altered: Counter[str] = Counter()
        self._blank: Counter[str] = Counter()
        self.rows = 0

    def _place(self, name: str, role: str) -> int | None:
        site, table = self._mapping.of(name), self._table
        if site.absent and role == "column":
            return None
        if role == "label column" and table.label:
            return len(table.names) - 1
        own = site.name or name
        place = table.find(own)
        if place is None:
            way_out = " If the site names it otherwise or lacks it, say so in the mapping." * (
                role == "column"
            )
            self._findings.problems.append(table.lacks(own, role) + way_out)
        return place

    def _bind(self, name: str, rule: Rule, role: str) -> tuple[int | None, Coder]:
        place = self._place(name, role)
        mark = None if place is None else self._table.marks[place]
        return place, Coder(name, rule, mark, self._mapping, self._findings)

    def encode(self, batch: Batch) -> Coded:
        count = len(batch.lines)

        def code(place: int | None, coder: Coder) -> Floats:
            return np.full(count, np.nan) if place is None else coder.code(batch.columns[place], batch.lines)

        labels = code(*self._label) if self._label and self._label[0] is not None else np.zeros(count)
        usable = ~np.isnan(labels)
        self._left_out["without a label"] += count - int(usable.sum())
        outcome = labels[:, None]
        if self._time:
            outcome = np.column_stack([labels, self._times(*self._time, batch, usable)])
        if self._identifier is not None:
            self._keep_one_each(batch.columns[self._identifier], usable)
        kept = np.flatnonzero(usable)
        values = np.empty((len(kept), len(self._columns)), order="F")
        for index, (place, coder) in enumerate(self._columns):
            values[:, index] = self._bounded(coder, code(place, coder)[kept])
        self.rows += len(kept)
        return Coded(values, self._classes(outcome[kept]), outcome[kept], kept)

    def _times(self, place: int | None, coder: Coder, batch: Batch, usable: NDArray[np.bool_]) -> Floats:
        """How long each row was followed. A row that does not say is no longer `usable`."""
        if place is None:
            return np.zeros(len(usable))
        times = coder.code(batch.columns[place], batch.lines)
        cause = "is a negative time of follow-up. Correct the cell, or empty it to leave the row out."
        negative = np.flatnonzero(times < 0)
        self._findings.bad_cells(coder.name, batch.columns[place], batch.lines, negative, lambda _: cause)
        self._left_out["without a time"] += int((usable & np.isnan(times)).sum())
        usable &= ~np.isnan(times)
        return times

    def _keep_one_each(self, column: pl.Series, usable: NDArray[np.bool_]) -> None:
        """Keep each person's first usable row: which that is depends on no one else's rows."""
        distinct = Distinct.of(column)
        people = [value_key(text) for text in distinct.texts]
        for row in np.flatnonzero(usable).tolist():
            person = people[distinct.index[row]]
            if person in BLANKS or person in self._people:
                usable[row] = False
                self._left_out["without an identifier" if person in BLANKS else "of people already seen"] += 1
            else:
                self._people.add(person)

    def _bounded(self, coder: Coder, values: Floats) -> Floats:
        rule = self._schema.columns[coder.name]
        self._blank[coder.name] += int(np.isnan(values).sum())
        if isinstance(rule, CategoryColumn):
            self._altered[coder.name] += int((values == UNKNOWN).sum())
            return values
        low, high = rule.days if isinstance(rule, DateColumn) else (rule.low, rule.high)
        self._altered[coder.name] += int(((values < low) | (values > high)).sum())
        return np.clip(values, low, high)

    def _classes(self, outcome: Floats) -> Ints:
        label, labels = self._schema.label, outcome[:, 0]
        if isinstance(label, EventLabel):
            labels = np.where(outcome[:, 1] <= label.horizon * (1 + TIME_MARGIN), labels, 0)
        if isinstance(label, ContinuousLabel):
            if label.edges:
                return np.searchsorted(label.edges, labels, side="right").astype(np.int64)
            assert label.low is not None and label.high is not None
            steps = (
                (np.clip(labels, label.low, label.high) - label.low) / (label.high - label.low) * LABEL_CELLS
            )
            # The margin keeps a value that lies on a step's edge in one cell, whatever its units.
            labels = np.minimum(steps + 1e-9, LABEL_CELLS - 1)
        return np.maximum(labels, 0).astype(np.int64)

    @property
    def altered_share(self) -> float:
        return max(self._altered.values(), default=0) / max(self.rows, 1)

    def report(self) -> None:
        """Add to the findings what was left out, clipped or unknown."""
        origin = self._table.origin
        rows = [
            f"{origin}: left out {counted(count, 'row')} {why}."
            for why, count in self._left_out.items()
            if count
        ]
        cells = []
        for place, coder in self._columns:
            name, rule = coder.name, self._schema.columns[coder.name]
            where, altered = f"{origin}, column {quoted(name)}", self._altered[name]
            share = f"{counted(altered, 'value')} ({altered / max(self.rows, 1):.1%})"
            if altered and isinstance(rule, CategoryColumn):
                examples = listed((text for text, _ in coder.unknown.most_common(3)), 3)
                message = f'{where}: {share} taken as "other", such as {examples}.'
                if rule.other and altered < _EXPECTED_OTHER * self.rows:
                    self._findings.remarks.append(message)
                else:
                    cells.append((altered, message))
            elif altered:
                cells.append((altered, f"{where}: {share} clipped to the schema's bounds."))
            if (blank := self._blank[name]) and not rule.optional and place is not None:
                fate = "in no category" if isinstance(rule, CategoryColumn) else "filled with the pooled mean"
                cells.append((blank, f"{where}: {counted(blank, 'missing value')}, {fate}."))
        self._findings.warnings += rows + [message for _, message in sorted(cells, key=lambda cell: -cell[0])]


def expand(values: Floats, schema: Schema) -> Floats:
    """Coded columns as the schema's features: one-hot categories, and flags for what is missing."""
    x = np.zeros((len(values), schema.width), order="F")
    start = 0
    for codes, rule in zip(values.T, schema.columns.values(), strict=True):
        if isinstance(rule, CategoryColumn):
            rows = np.flatnonzero(codes >= 0)
            x[rows, start + codes[rows].astype(np.int64)] = 1
            start += len(rule.categories)
            if rule.other:
                x[:, start] = codes == UNKNOWN
                start += 1
        else:
            x[:, start] = codes
            start += 1
        if rule.optional:
            x[:, start] = np.isnan(codes)
            start += 1
    return x
