"""One column's cells as numbers or as categories. What a cell means depends on no other cell."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from kinscore.arrays import Floats, Ints
from kinscore.data.mapping import ColumnMapping
from kinscore.data.parse.numerals import Mark, parse, parse_measurement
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
    units: set[str] = field(default_factory=set)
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
        self._parse = parse_measurement if measurements else parse
        self._mark, self._site = mark, site
        self._units = None if unit is None else {"", unit_key(unit), unit_key(site.unit)}
        special = {value_key(word): value for word, value in (values or {}).items()}
        special |= dict.fromkeys(map(value_key, (*missing, *site.missing)), math.nan)
        self._words = special
        self._codes = [(code.value, value) for key, value in special.items() if (code := parse(key, "."))]

    def read(self, column: pl.Series) -> Numbers:
        quick = self._quick(column)
        written = quick.to_numpy(writable=True)
        stated = np.zeros(len(written), dtype=bool)
        unread, units, limits = np.empty(0, dtype=np.int64), set[str](), 0
        if quick.null_count() > column.null_count():
            slow = np.flatnonzero((quick.is_null() & column.is_not_null()).to_numpy())
            distinct = Distinct.of(column.gather(slow))
            meanings = [self._slow(text, units) for text in distinct.texts]
            written[slow] = np.array([value for value, _ in meanings])[distinct.index]
            kinds = np.array([kind for _, kind in meanings])[distinct.index]
            unread, stated[slow] = slow[kinds == "unread"], kinds == "stated"
            limits = int((kinds == "limit").sum())
        values = written
        if self._site.scale != 1 or self._site.offset != 0:
            # What the schema states for a word is in the schema's units already.
            values = np.where(stated, written, written * self._site.scale + self._site.offset)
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

    def _slow(self, text: str, units: set[str]) -> tuple[float, str]:
        if tidy(text).casefold() in BLANK_NUMBERS and not self._words:
            return math.nan, "stated"
        numeral = self._parse(text, self._mark)
        if numeral is not None and (self._units is None or unit_key(numeral.unit) in self._units):
            # What is listed for a limit comes before the limit itself.
            is_listed = self._words and value_key(text) in self._words and not parse(text, self._mark)
            if not is_listed:
                units.add(numeral.unit)
                return numeral.value, "limit" if numeral.is_limit else "written"
        key = value_key(text)
        if key in self._words or key in BLANK_NUMBERS:
            return self._words.get(key, math.nan), "stated"
        return math.nan, "unread"
