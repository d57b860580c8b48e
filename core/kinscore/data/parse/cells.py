"""One column's cells as numbers or as categories. What a cell means depends on no other cell."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from kinscore.arrays import Floats, Ints
from kinscore.data.mapping import ColumnMapping
from kinscore.data.parse.durations import DAYS_IN, parse_duration, parse_quantity, time_unit
from kinscore.data.parse.numerals import Mark, Numeral, parse
from kinscore.data.schema.spelling import BLANK_NUMBERS, Codebook, tidy, unit_key, value_key

_SHORT = 6000
"""Up to this many cells, Python is done before Polars has planned a query."""


@dataclass(frozen=True)
class Distinct:
    """A column as its distinct texts, so that each is interpreted once."""

    texts: list[str]
    index: Ints
    """Which text each row has."""

    @classmethod
    def of(cls, column: pl.Series) -> "Distinct":
        if len(column) <= _SHORT:
            cells = column.cast(pl.String).to_list()
            places: dict[str, int] = {}
            place_of = {cell: places.setdefault(cell or "", len(places)) for cell in dict.fromkeys(cells)}
            return cls(list(places), np.fromiter(map(place_of.__getitem__, cells), np.int64, len(cells)))
        column = column.cast(pl.String).fill_null("")
        texts = column.unique(maintain_order=True)
        index = column.replace_strict(texts, pl.int_range(len(texts), eager=True), return_dtype=pl.Int64)
        return cls(texts.to_list(), index.to_numpy().astype(np.int64))

    @property
    def counts(self) -> list[int]:
        counts: list[int] = np.bincount(self.index, minlength=len(self.texts)).tolist()
        return counts

    def each(self, meaning: Callable[[str], float]) -> Floats:
        return np.array([meaning(text) for text in self.texts], dtype=np.float64)[self.index]


def recoded(column: pl.Series, site: ColumnMapping) -> pl.Series:
    """The column with the site's own codes put into the schema's words."""
    if not site.values:
        return column
    codes = Codebook([*site.values.items(), *((code, "") for code in site.missing)])
    distinct = Distinct.of(column)
    words = [codes.get(text, text) for text in distinct.texts]
    return pl.Series(words, dtype=pl.String).gather(distinct.index)


@dataclass(frozen=True)
class Numbers:
    values: Floats
    """NaN where a cell is missing or not understood."""
    unread: Ints
    """The rows whose cells are not understood."""
    units: Counter[str] = field(default_factory=Counter)
    """How many cells carry each."""
    limits: int = 0
    """How many cells give only a limit."""


def _stored_as(code: float, column: pl.Series) -> list[float]:
    """A code such as -99.9 is another number in single precision, and stays so when it is widened."""
    if column.dtype.is_float() and column.dtype != pl.Float64:
        return [pl.Series([code]).cast(column.dtype)[0]]
    return [code] if code.is_integer() else [code, pl.Series([code]).cast(pl.Float32)[0]]


class NumberReader:
    def __init__(
        self,
        mark: Mark | None,
        site: ColumnMapping,
        missing: Iterable[str] = (),
        values: Mapping[str, float] | None = None,
        unit: str | None = None,
        *,
        measurements: bool = True,
    ) -> None:
        """With no `unit`, any is accepted. Without `measurements`, limits and rarer units are not read."""
        self._other_units = {unit_key(other.unit): other for other in site.other_units if other.unit}
        self._parse = parse_quantity if measurements or self._other_units or site.unit_column else parse
        self._mark, self._site = mark, site
        self._time_unit = time_unit(site.unit) or time_unit(unit or "")
        self._units = None if unit is None else {"", unit_key(unit), unit_key(site.unit)}
        special = {value_key(word): value for word, value in (values or {}).items()}
        special |= dict.fromkeys(map(value_key, (*missing, *site.missing)), math.nan)
        self._words = special
        self._codes = [(code.value, value) for key, value in special.items() if (code := parse(key, "."))]

    def read(self, column: pl.Series) -> Numbers:
        quick = self._quick(column)
        written = quick.to_numpy(writable=True)
        stated, named = np.zeros((2, len(written)), dtype=bool)
        unread, units, limits = np.empty(0, dtype=np.int64), Counter[str](), 0
        if quick.null_count() > column.null_count():
            slow = np.flatnonzero((quick.is_null() & column.is_not_null()).to_numpy())
            distinct = Distinct.of(column.gather(slow))
            meanings = [self._slow(text) for text in distinct.texts]
            written[slow] = np.array([numeral.value for numeral, _ in meanings])[distinct.index]
            kinds = np.array([kind for _, kind in meanings])[distinct.index]
            unread, stated[slow], named[slow] = slow[kinds == "unread"], kinds == "stated", kinds == "named"
            for (numeral, _), count in zip(meanings, distinct.counts, strict=True):
                units[numeral.unit] += count
                limits += count * numeral.is_limit
            del units[""]
        values = written
        for other in self._site.other_units:
            if not other.unit:
                is_meant = (other.ends[0] < written) & (written < other.ends[1]) & ~stated & ~named
                values = np.where(is_meant, written * other.scale + other.offset, values)
        if self._site.scale != 1 or self._site.offset != 0:
            # What the schema states for a word is in the schema's units already.
            values = np.where(stated, written, values * self._site.scale + self._site.offset)
        for code, value in self._codes:
            values = np.where(np.isin(written, _stored_as(code, column)) & ~stated, value, values)
        return Numbers(values, unread, units, limits)

    def _quick(self, column: pl.Series) -> pl.Series:
        """The plain numbers, at the speed of Polars; null for the rest."""
        if column.dtype == pl.String and self._mark != ".":
            plain = column.str.contains(r"^-?[0-9]+(,[0-9]+)?$" if self._mark else r"^-?[0-9]+$")
            column = column.str.replace(",", ".", literal=True).set(~plain.fill_null(False), None)
        numbers = column.cast(pl.Float64, strict=False)
        if column.dtype == pl.String and numbers.null_count() > column.null_count() and self._mark == ".":
            return column.str.strip_chars(" ").cast(pl.Float64, strict=False)
        return numbers

    def _slow(self, text: str) -> tuple[Numeral, str]:
        """The number, and whether it is as "written", in a "named" other unit, "stated" or "unread"."""
        if tidy(text).casefold() in BLANK_NUMBERS and not self._words:
            return Numeral(math.nan), "stated"
        # What is listed for a limit comes before the limit itself.
        is_listed = self._words and value_key(text) in self._words and not parse(text, self._mark)
        numeral = None if is_listed else self._parse(text, self._mark)
        if numeral and (other := self._other_units.get(unit_key(numeral.unit))):
            if any(code == numeral.value for code, _ in self._codes):
                return numeral._replace(unit=""), "named"
            return Numeral(
                numeral.value * other.scale + other.offset, self._site.unit, numeral.is_limit
            ), "named"
        if numeral and (self._units is None or unit_key(numeral.unit) in self._units):
            return numeral, "written"
        if self._time_unit and not is_listed and (length := parse_duration(text, self._mark)):
            converted = length._replace(
                value=length.value * (DAYS_IN[length.unit] / DAYS_IN[self._time_unit])
            )
            return converted, "named" if time_unit(self._site.unit) else "stated"
        key = value_key(text)
        if key in self._words or key in BLANK_NUMBERS:
            return Numeral(self._words.get(key, math.nan)), "stated"
        return Numeral(math.nan), "unread"
