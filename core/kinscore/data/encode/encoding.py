"""A table's rows under a schema: found by name, coded, clipped and counted."""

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
from kinscore.data.encode.left_out import NO_FOLLOW_UP, LeftOut
from kinscore.data.encode.people import Moments, People, persons
from kinscore.data.encode.spool import Spool
from kinscore.data.encode.unit_columns import with_units
from kinscore.data.mapping import IMAGE, SiteMapping
from kinscore.data.schema.cohort import accepted
from kinscore.data.schema.columns import (
    CategoryColumn,
    ClassLabel,
    ContinuousLabel,
    DateColumn,
    EventLabel,
    NumberColumn,
    label_rules,
)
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
            findings.warn(
                f"{table.origin}: the mapping names {quoted(name)}, the schema does not. "
                + suggestion(name, known[1:])
            )
        self._columns = [self._bind(name, column, "column") for name, column in schema.columns.items()]
        label, self._time = schema.label, None
        if isinstance(label, EventLabel):
            self._time = self._bind(label.time.name, label.time.as_number, "time column")
            label = label.as_classes
        self._label = self._bind(label.name, label, "label column") if label else None
        self._refuse_outcomes_as_features()
        self._left_out = LeftOut(
            schema.label_name or "", label.classes if isinstance(label, ClassLabel) else ()
        )
        rules = schema.rules()
        self._cohort = [
            (name, self._bind(name, rules[name], "cohort's column"), accepted(name, criterion, rules[name]))
            for name, criterion in schema.cohort.items()
        ]
        named_by = mapping.counted_by(schema)
        if schema.identifier and named_by and not mapping.identifier:
            places = [self._place(schema.identifier, "identifier column")]
        else:
            places = [self._find([own], "identifier column") for own in named_by]
        self._identifiers = [at for at in places if at is not None]
        if not named_by and (mapping.keep or mapping.dated_by):
            findings.problems.append(
                f'{table.origin}: the mapping has "keep" or "dated_by", but names no "identifier" that tells '
                "whose a row is. Add one to the mapping or the schema."
            )
        self._keep = mapping.keep or schema.keep
        self._people = People(self._keep == "latest")
        self._moments: tuple[int, Moments | None] | None = None
        """The column that orders a person's rows. The label's time needs no reader of its own."""
        by = mapping.dated_by or schema.dated_by
        if named_by and by and (at := self._place(by, "date column")) is not None:
            is_time = self._time is not None and at == self._time[0]
            self._moments = (
                at,
                None
                if is_time
                else Moments(by, table.marks[at], mapping, findings, table.days_first.get(at)),
            )
        self._low, self._high = np.array([*map(_bounds, schema.columns.values())]).reshape(-1, 2).T
        self._altered, self._blank = np.zeros((2, len(self._columns)), dtype=np.int64)
        self._sample = Sample(1 + len(self._columns))
        self.rows = self.rows_read = self._outside = 0
        self.eligible = 0
        """Rows with an outcome, before the cohort is applied."""

    def _place(self, name: str, role: str) -> int | None:
        site, table = self._mapping.of(name), self._table
        if site.absent and role == "column":
            return None
        if role == "label column" and table.label:
            return len(table.names) - 1
        is_needed = not (role == "column" and name in self._schema.may_be_absent and not site.name)
        return self._find(self._mapping.names_of(name, self._schema), role, is_needed)

    def _find(self, names: list[str], role: str, is_needed: bool = True) -> int | None:
        place = next((at for at in map(self._table.find, names) if at is not None), None)
        if place is None and is_needed:
            way_out = " `kinscore schema map` drafts a mapping for other names and absent columns."
            self._findings.problems.append(self._table.lacks(names[0], role) + way_out * (role == "column"))
        return place

    def _refuse_outcomes_as_features(self) -> None:
        features = {place for place, _ in self._columns} - {None}
        for name in (name for label in self._schema.labels for name in label_rules(label)):
            places = (
                at for own in self._mapping.names_of(name, self._schema) for at in self._table.find_all(own)
            )
            if (
                not self._mapping.of(name).absent
                and (at := next(places, None)) is not None
                and at in features
            ):
                self._findings.problems.append(
                    f"{self._table.origin}: {quoted(self._table.names[at])} is an outcome or its time, so it "
                    "cannot be a feature too. Correct the mapping."
                )

    @property
    def absent(self) -> tuple[str, ...]:
        return tuple(coder.name for place, coder in self._columns if place is None)

    def _bind(self, name: str, rule: Rule, role: str) -> tuple[int | None, Coder]:
        place = self._place(name, role)
        mark = None if place is None else self._table.marks[place]
        day_first = None if place is None else self._table.days_first.get(place)
        return place, Coder(name, rule, mark, self._mapping, self._findings, day_first)

    def __iter__(self) -> Iterator[Coded]:
        matrices: Iterator[Floats] = map(self._read, joined(with_units(self._table, self._mapping)))
        if self._identifiers and (self._keep == "latest" or self._moments):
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
        usable = self._left_out.usable(labels)

        def need(what: str, column: str, has_it: NDArray[np.bool_]) -> None:
            self._left_out.lose(what, column, labels[usable & ~has_it])
            np.logical_and(usable, has_it, out=usable)

        times = [self._times(*self._time, batch)] if self._time else []
        if self._time:
            need("a time", self._time[1].name, ~np.isnan(times[0]))
            if self._time[0] is not None:
                self._left_out.lose(NO_FOLLOW_UP, self._time[1].name, labels[(labels == 0) & (times[0] == 0)])
        whose = persons([batch.columns[at] for at in self._identifiers]) if self._identifiers else None
        if whose:
            need("an identifier", self._table.names[self._identifiers[0]], whose.each(bool) > 0)
        features = {each[1].name: code(*each) for each in self._columns}
        eligible = int(usable.sum())
        for name, column, stretches in self._cohort:
            usable &= within(features[name] if name in features else code(*column), stretches)
        self.eligible += eligible
        self._outside += eligible - int(usable.sum())
        if whose:
            when = np.zeros(count)
            if self._moments:
                at, moments = self._moments
                when = moments.read(batch.columns[at], batch.lines) if moments else times[0]
            self._people.offer(whose, when, self.rows_read, usable)
        position = self.rows_read + np.arange(count)
        self.rows_read += count
        matrix: Floats = np.stack([position, labels, *times, *features.values()])
        return (matrix if usable.all() else matrix.compress(usable, axis=1)).T

    def _times(self, place: int | None, coder: Coder, batch: Batch) -> Floats:
        """How long each row was followed."""
        if place is None:
            return np.zeros(len(batch.lines))
        times = coder.code(batch.columns[place], batch.lines)
        cause = "is a negative time of follow-up. Correct the cell, or empty it to leave the row out."
        negative = np.flatnonzero(times < 0)
        self._findings.bad_cells(coder.name, batch.columns[place], batch.lines, negative, lambda _: cause)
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
        label = self._label[1] if self._label else None
        missing = (*label.rule.missing, *self._mapping.of(label.name).missing) if label else ()
        self._left_out.report(findings, blank_is_missing="" in missing)
        for why, count in (
            ("outside the cohort", self._outside),
            (f"of people already seen: each person's {self._keep} is kept", people.repeats),
        ):
            if count:
                findings.warn(f"{origin}: left out {counted(count, 'row')} {why}.")
        if people.joined and len(self._identifiers) == 1:
            findings.warn(
                f"{origin}, column {quoted(self._table.names[self._identifiers[0]])}: if identifiers that "
                "differ only in zeros are two people, put a letter before every identifier.",
                f"For now, {listed(people.joined)} count as one person.",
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
