"""A table's rows under a schema: found by name, coded, clipped and counted."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints
from kinscore.data.encode.batches import joined
from kinscore.data.encode.coding import UNKNOWN, Coder, Rule
from kinscore.data.encode.cohort import within
from kinscore.data.encode.findings import Findings
from kinscore.data.encode.fixes import ColumnTally, Sample, report_columns
from kinscore.data.encode.people import Moments, People
from kinscore.data.encode.spool import Spool
from kinscore.data.mapping import IMAGE, SiteMapping
from kinscore.data.schema.cohort import accepted
from kinscore.data.schema.columns import CategoryColumn, ContinuousLabel, DateColumn, EventLabel, NumberColumn
from kinscore.data.schema.model import LABEL_CELLS, Schema
from kinscore.data.schema.spelling import counted, listed, quoted, suggestion
from kinscore.data.sources.table import Batch, Table
from kinscore.rows import TIME_MARGIN


@dataclass(frozen=True)
class Coded:
    """The usable rows of one batch."""

    values: Floats
    """One column for each of the schema's. `expand` makes features of them."""
    y: Ints
    outcome: Floats
    """A column for the label's number or code, as read, and one for its time if it has one."""
    position: Ints
    """Their places in the source."""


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
        known = [IMAGE, *schema.names, *schema.order, *filter(None, [schema.dated_by])]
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
        rules = schema.rules()
        self._cohort = [
            (name, self._bind(name, rules[name], "cohort's column"), accepted(name, criterion, rules[name]))
            for name, criterion in schema.cohort.items()
        ]
        self._identifier = self._place(schema.identifier, "identifier column") if schema.identifier else None
        if schema.identifier is None and (mapping.keep or mapping.dated_by):
            findings.problems.append(
                f'{table.origin}: the mapping has "keep" or "dated_by", but the schema names no "identifier" '
                "that tells whose a row is. Add one to the schema."
            )
        self._keep = mapping.keep or schema.keep
        self._people = People(self._keep == "latest")
        self._moments: tuple[int, Moments] | None = None
        if (by := mapping.dated_by or schema.dated_by) and (at := self._place(by, "date column")) is not None:
            self._moments = at, Moments(by, table.marks[at], mapping, findings)
        self._low, self._high = np.array([*map(_bounds, schema.columns.values())]).reshape(-1, 2).T
        self._left_out: Counter[str] = Counter()
        self._altered, self._blank = np.zeros((2, len(self._columns)), dtype=np.int64)
        self._sample = Sample(1 + len(self._columns))
        self.rows = self.rows_read = 0
        self.outside = 0
        """Rows with an outcome that the cohort leaves out."""

    def _place(self, name: str, role: str) -> int | None:
        site, table = self._mapping.of(name), self._table
        if site.absent and role == "column":
            return None
        if role == "label column" and table.label:
            return len(table.names) - 1
        names = [site.name] if site.name else [name, *self._schema.aliases.get(name, ())]
        place = next((at for at in map(table.find, names) if at is not None), None)
        if place is None and not (role == "column" and name in self._schema.may_be_absent and not site.name):
            way_out = " `kinscore schema map` drafts a mapping for other names and absent columns."
            self._findings.problems.append(table.lacks(names[0], role) + way_out * (role == "column"))
        return place

    def _bind(self, name: str, rule: Rule, role: str) -> tuple[int | None, Coder]:
        place = self._place(name, role)
        mark = None if place is None else self._table.marks[place]
        return place, Coder(name, rule, mark, self._mapping, self._findings)

    def __iter__(self) -> Iterator[Coded]:
        matrices: Iterator[Floats] = map(self._read, joined(self._table.batches))
        if self._identifier is not None and (self._keep == "latest" or self._moments):
            matrices = self._chosen(matrices)
        first = 2 + bool(self._time)
        for matrix in matrices:
            outcome, values = matrix[:, 1:first], matrix[:, first:]
            self._sample.add(np.column_stack([outcome[:, 0], values]))
            self._blank += np.isnan(values).sum(axis=0)
            # An unknown category lies below its bounds too.
            self._altered += ((values < self._low) | (values > self._high)).sum(axis=0)
            self.rows += len(matrix)
            bounded = np.clip(values, np.where(np.isinf(self._high), UNKNOWN, self._low), self._high)
            yield Coded(bounded, self._classes(outcome), outcome, matrix[:, 0].astype(np.int64))

    def _chosen(self, matrices: Iterator[Floats]) -> Iterator[Floats]:
        """The source's last row may still replace a person's first, so all rows wait until it is read."""
        waiting = Spool(self._mapping.cache)
        for matrix in matrices:
            waiting.append(matrix)
        chosen = self._people.chosen()
        for matrix in waiting:
            yield matrix[np.isin(matrix[:, 0].astype(np.int64), chosen)]

    def _read(self, batch: Batch) -> Floats:
        """Each usable row as its position, its outcome and its values, not yet clipped."""
        count = len(batch.lines)

        def code(place: int | None, coder: Coder) -> Floats:
            return np.full(count, np.nan) if place is None else coder.code(batch.columns[place], batch.lines)

        labels = code(*self._label) if self._label and self._label[0] is not None else np.zeros(count)
        usable = ~np.isnan(labels)
        self._left_out["without a label"] += count - int(usable.sum())
        times = [self._times(*self._time, batch, usable)] if self._time else []
        features = {each[1].name: code(*each) for each in self._columns}
        had_outcome = int(usable.sum())
        for name, column, stretches in self._cohort:
            usable &= within(features[name] if name in features else code(*column), stretches)
        self.outside += had_outcome - int(usable.sum())
        if self._identifier is not None:
            when = np.zeros(count)
            if self._moments:
                when = self._moments[1].read(batch.columns[self._moments[0]], batch.lines)
            self._people.offer(batch.columns[self._identifier], when, self.rows_read, usable)
        position = self.rows_read + np.arange(count)
        self.rows_read += count
        matrix: Floats = np.stack([position, labels, *times, *features.values()])
        return (matrix if usable.all() else matrix.compress(usable, axis=1)).T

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
        return int(self._altered.max(initial=0)) / max(self.rows, 1)

    def report(self) -> None:
        """Add to the findings what was left out, clipped, unknown or doubtful."""
        origin, findings, people = self._table.origin, self._findings, self._people
        self._left_out["outside the cohort"] = self.outside
        self._left_out["without an identifier"] = people.unnamed
        self._left_out[f"of people already seen: each person's {self._keep} is kept"] = people.repeats
        findings.warnings += [
            f"{origin}: left out {counted(count, 'row')} {why}."
            for why, count in self._left_out.items()
            if count
        ]
        if people.joined:
            findings.warnings.append(
                f"{origin}, column {quoted(str(self._schema.identifier))}: {listed(people.joined)} count as "
                "one person. If they are two, put a letter before every identifier."
            )
        tallies = [
            ColumnTally(coder, place is not None, sample, altered, blank, self.rows)
            for (place, coder), sample, altered, blank in zip(
                self._columns,
                np.ascontiguousarray(self._sample.rows.T[1:]),
                self._altered.tolist(),
                self._blank.tolist(),
                strict=True,
            )
        ]
        if self._label:
            tallies.append(ColumnTally(self._label[1], True, self._sample.rows[:, 0], 0, 0, self.rows))
        report_columns(tallies, self._mapping, findings)


def _bounds(rule: Rule) -> tuple[float, float]:
    if isinstance(rule, NumberColumn):
        return rule.low, rule.high
    return rule.days if isinstance(rule, DateColumn) else (0, np.inf)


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
