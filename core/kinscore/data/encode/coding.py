"""One column of a source under its part of the schema: a number or a code for each cell."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from kinscore.arrays import Floats, Ints
from kinscore.data.encode.findings import Findings
from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.cells import Distinct, NumberReader, recoded
from kinscore.data.parse.numerals import Mark, parse_measurement, readings
from kinscore.data.schema.columns import ClassLabel, ContinuousLabel, DateColumn, NumberColumn
from kinscore.data.schema.columns import Rule as Rule
from kinscore.data.schema.spelling import BLANK_NUMBERS, BLANKS, Codebook, code_key, listed, tidy, value_key

UNKNOWN = -1.0
_MOST_EXAMPLES = 100
_COMMA_OR_GROUPS = r"^\D*[1-9]\d{0,2}([^\d.,]+\d{3})*,\d{3}([^\d.,]|$)"


def why_not_a_number(text: str) -> str:
    found = readings(text)
    measured = (parse_measurement(text, "."), parse_measurement(text, ","))
    if unit := next((numeral.unit for numeral in measured if numeral and numeral.unit), None):
        return f'carries a unit. If the number is as the schema means it, set unit = "{unit}" for the column.'
    if len(found) == 2:
        return 'could have a decimal mark or grouped thousands. Set decimal = "." or "," in the mapping.'
    if found:
        return 'has another decimal mark than the rest. Correct the cell, or set "decimal" in the mapping.'
    return "is not a number. Add it to the column's missing values, or correct the cell."


def why_not_finite(_: str) -> str:
    return "is infinite or too large. Correct the cell, or empty it."


def _why_not_a_date(_: str) -> str:
    return 'is no date, or could be two. Correct the cell, or set "day_first" in the mapping.'


class Coder:
    """Gives NaN for a missing cell, and for categories their index or `UNKNOWN`."""

    def __init__(
        self,
        name: str,
        rule: Rule,
        mark: Mark | None,
        mapping: SiteMapping,
        findings: Findings,
        day_first: bool | None = None,
    ) -> None:
        self.name, self.rule = name, rule
        self.unknown: Counter[str] = Counter()
        """Examples of the categories that the schema lacks."""
        self.limits = 0
        """Cells such as <2, which are read as the limit itself."""
        self.respelt: dict[str, str] = {}
        """Examples of codes that are taken for a listed one with other zeros."""
        self._site, self._findings, self._day_first = mapping.of(name), findings, day_first
        self._is_unstated = mark == "." and mapping.decimal is None
        self._missing = set(map(value_key, (*rule.missing, *self._site.missing)))
        if isinstance(rule, NumberColumn | ContinuousLabel):
            self._reader = NumberReader(mark, self._site, rule.missing, rule.values, rule.unit)
        elif not isinstance(rule, DateColumn):
            self._names = rule.classes if isinstance(rule, ClassLabel) else rule.categories
            self._codes = _codes(self._names, rule.values, (*rule.missing, *self._site.missing))

    def code(self, column: pl.Series, lines: Ints) -> Floats:
        column, rule = recoded(column, self._site), self.rule
        if isinstance(rule, NumberColumn | ContinuousLabel):
            numbers = self._reader.read(column)
            self._findings.bad_cells(self.name, column, lines, numbers.unread, why_not_a_number)
            infinite = np.flatnonzero(np.isinf(numbers.values))
            self._findings.bad_cells(self.name, column, lines, infinite, why_not_finite)
            self.refuse_unstated_groups(column, lines)
            self.limits += numbers.limits
            return numbers.values
        distinct = Distinct.of(column)
        if isinstance(rule, DateColumn):
            days = self._days(distinct, rule)
            self._findings.bad_cells(
                self.name, column, lines, np.flatnonzero(np.isinf(days)), _why_not_a_date
            )
            return days
        codes = distinct.each(self._category)
        unknown = np.flatnonzero(codes == UNKNOWN)
        if isinstance(rule, ClassLabel):
            cause = f'is not a class ({listed(rule.classes)}). Map it under "values" or "missing".'
            self._findings.bad_cells(self.name, column, lines, unknown, lambda _: cause)
        elif len(self.unknown) < _MOST_EXAMPLES:
            self.unknown.update(tidy(distinct.texts[at]) for at in distinct.index[unknown[:10_000]])
        return codes

    def refuse_unstated_groups(self, column: pl.Series, lines: Ints) -> None:
        """A decimal point needs no mention in the mapping, but 1,234 is read only by a stated mark."""
        if self._is_unstated and column.dtype == pl.String and column.str.contains(",", literal=True).any():
            rows = column.str.contains(_COMMA_OR_GROUPS).arg_true().to_numpy().astype(np.int64)
            self._findings.bad_cells(self.name, column, lines, rows, why_not_a_number)

    def _category(self, text: str) -> float:
        code = self._codes.get(text, UNKNOWN)
        if code >= 0 and not self._codes.lists(text) and len(self.respelt) < _MOST_EXAMPLES:
            name = self._names[int(code)]
            # Whole numbers saved with two decimals are no other codes.
            if code_key(text) != f"{name}.00":
                self.respelt[tidy(text)] = name
        return code

    def _days(self, distinct: Distinct, rule: DateColumn) -> Floats:
        """Infinity where a cell is no date."""
        from kinscore.data.parse.dates import parse_date

        def days(text: str) -> float:
            key = value_key(text)
            if key in BLANK_NUMBERS or key in self._missing:
                return np.nan
            found = parse_date(text, self._day_first, rule.high)
            return np.inf if found is None else found

        return distinct.each(days)


def _codes(names: Sequence[str], synonyms: Mapping[str, str], missing: Sequence[str]) -> Codebook[float]:
    own = [(name, float(index)) for index, name in enumerate(names)]
    index_of = Codebook(own)
    further = [(word, index_of.get(name, UNKNOWN)) for word, name in synonyms.items()]
    # A category that the schema lists, such as "NA", wins over the usual words for a blank.
    blanks, absent = ([(word, np.nan) for word in words] for words in (BLANKS, missing))
    return Codebook([*blanks, *own, *further, *absent])
