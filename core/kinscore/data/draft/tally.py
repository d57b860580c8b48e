"""What one column holds, counted in one pass with bounded memory."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import polars as pl

from kinscore.arrays import Floats, Ints
from kinscore.data.counting import occurrences
from kinscore.data.draft.association import gives_away
from kinscore.data.draft.bounds import MOST_STEPS
from kinscore.data.encode.batches import joined
from kinscore.data.encode.coding import why_not_a_number, why_not_finite
from kinscore.data.encode.findings import Findings
from kinscore.data.far_values import FarValue, far_values
from kinscore.data.groups import Groups, two_groups
from kinscore.data.mapping import ColumnMapping
from kinscore.data.parse.cells import Distinct, NumberReader, recoded
from kinscore.data.parse.dates import looks_like_date
from kinscore.data.parse.durations import parse_quantity
from kinscore.data.parse.numerals import Mark, readings
from kinscore.data.schema.columns import LARGEST
from kinscore.data.schema.spelling import BLANKS, code_key, display, value_key
from kinscore.data.sources.table import Batch
from kinscore.data.survey.naming import names_codes

FEWEST_ROWS = 5
"""A word, class, limit or bound that others will see rests on at least this many rows."""
MOST_VALUES = 5000
"""Distinct words counted in a column. One with more holds no categories."""
FEW_NUMBERS = 120
"""Distinct numbers counted in a column."""
_TAIL = 1.2
"""In an exponential tail, the 5th value is that much further from the 1st than from the 25th."""
_SAMPLE_CELLS = 4_000_000
_PERSONAL = re.compile(r"(Dr|Mrs?|Ms|Miss|Prof|Herr|Frau)\.? [A-Z].*|.*, (Dr|Mrs?|Ms|Miss)\b.*|\S+@\S+\.\w+")


@dataclass
class Spread:
    """The numbers of a column. In a large source all but the extremes come from an even sample."""

    least: float
    most: float
    low: float
    high: float
    """The 1st and the 99th percentile."""
    mean: float
    deviation: float
    distinct: int
    distinct_share: float
    whole: bool
    in_blocks: bool
    """Whether equal values stand in neighbouring rows."""
    median: float
    quartiles: float
    """The distance between them."""
    shared: "Spread | None" = None
    """As others may see it: no figure of it is set by the few most extreme rows."""


@dataclass
class ColumnProfile:
    name: str
    blanks: int = 0
    numbers: int = 0
    words: int = 0
    """Cells of each sort."""
    values: Counter[str] = field(default_factory=Counter)
    """How often each value occurs, by its key. Empty if there are too many."""
    spellings: dict[str, str] = field(default_factory=dict)
    padded: Counter[str] = field(default_factory=Counter)
    """Those of the values that are written with spare zeros, by their code key."""
    strays: Counter[str] = field(default_factory=Counter)
    """The words, by key."""
    empty: Counter[str] = field(default_factory=Counter)
    """The cells that are blank in any column, by key. Counted as long as `values` is."""
    units: Counter[str] = field(default_factory=Counter)
    spread: Spread | None = None
    far: Sequence[FarValue] = ()
    spread_without_codes: Spread | None = None
    groups: Groups | None = None
    """Two groups of numbers, far apart."""
    measured: "ColumnProfile | None" = None
    """The column again with its limits and any units read, where some cells have them."""
    distinct_share: float = 0.0
    is_date: bool = False
    is_prose: bool = False
    is_personal: bool = False
    gives_label_away: bool = False
    serves_as: str | None = None
    """What it holds, if it only serves to read other columns."""
    unclear: str | None = None
    """The error for an infinite or ambiguous number, should the column turn out to hold numbers."""

    def by_code(self) -> Counter[str]:
        """As `values`, with codes that differ in their zeros counted apart."""
        codes = self.values.copy()
        for code, count in self.padded.items():
            codes[value_key(code)] -= count
            codes[code] += count
        return +codes


def tally_rows(batches: Iterator[Batch], tallies: dict[int, "Tally"]) -> int:
    """Feed all rows to the tallies, which keep every `stride`-th as their sample."""
    rows, stride = 0, 1
    most = max(1000, min(_SAMPLE_CELLS // max(len(tallies), 1), 100_000))
    for batch in joined(batches):
        count = len(batch.lines)
        while (rows + count) // stride > most:
            stride *= 2
            for tally in tallies.values():
                tally.thin()
        chosen = np.arange(-rows % stride, count, stride)
        for at, tally in tallies.items():
            tally.add(batch.columns[at], batch.lines, chosen)
        rows += count
    return rows


class Tally:
    """One column's profile in the making."""

    def __init__(
        self, name: str, mark: Mark | None, site: ColumnMapping, origin: str, measurements: bool = False
    ) -> None:
        self._profile, self._site, self._origin = ColumnProfile(name), site, origin
        self._reader = NumberReader(mark, site, measurements=measurements)
        self._mark, self._may_measure = mark, not measurements
        self._measured: Tally | None = None
        self._blanks = BLANKS | set(map(value_key, site.missing)) if site.missing else BLANKS
        self._least, self._most = np.inf, -np.inf
        self._numbers: Floats = np.empty(0)
        self._texts: list[pl.Series] = []
        self._counting = True

    def add(self, column: pl.Series, lines: Ints, chosen: Ints) -> None:
        self._add(column, lines, chosen)
        if self._may_measure:
            self._may_measure, found = False, self._profile
            if any(parse_quantity(found.spellings[key], self._mark) for key in list(found.strays)[:200]):
                self._measured = Tally(found.name, self._mark, self._site, self._origin, measurements=True)
        if self._measured:
            self._measured.add(column, lines, chosen)

    def _add(self, column: pl.Series, lines: Ints, chosen: Ints) -> None:
        column, found = recoded(column, self._site), self._profile
        if len(chosen):
            self._texts.append((column if len(chosen) == len(column) else column[chosen]).cast(pl.String))
        if len(found.strays) > MOST_VALUES:
            found.words += len(column)
            self._numbers = np.append(self._numbers, np.full(len(chosen), np.nan))
            return
        numbers = self._reader.read(column)
        self._numbers = np.concatenate([self._numbers, numbers.values[chosen]])
        present = numbers.values[~np.isnan(numbers.values)]
        found.numbers += len(present)
        found.words += len(numbers.unread)
        found.blanks += len(column) - len(present) - len(numbers.unread)
        if len(found.units) < FEW_NUMBERS:
            found.units += numbers.units
        if len(present):
            self._least = min(self._least, float(present.min()))
            self._most = max(self._most, float(present.max()))
            if max(-self._least, self._most) > LARGEST / 10:
                self._doubt(
                    column, lines, np.flatnonzero(np.abs(numbers.values) > LARGEST / 10), why_not_finite
                )
        all_words = Distinct.of(column) if len(numbers.unread) == len(column) else None
        if len(numbers.unread):
            unread = column if all_words else column.gather(numbers.unread)
            self._count_strays(unread, all_words or Distinct.of(unread), lines[numbers.unread])
        if self._counting:
            self._count_values(column, present, all_words)

    def _doubt(self, column: pl.Series, lines: Ints, rows: Ints, cause: Callable[[str], str]) -> None:
        if self._profile.unclear is None:
            findings = Findings(self._origin)
            findings.bad_cells(self._profile.name, column, lines, rows[:1], cause)
            self._profile.unclear = findings.all_problems()[0]

    def _count_strays(self, column: pl.Series, distinct: Distinct, lines: Ints) -> None:
        found = self._profile
        for at, (text, count) in enumerate(
            zip(distinct.texts[: 2 * MOST_VALUES], distinct.counts, strict=False)
        ):
            if not readings(text):
                key = value_key(text)
                found.strays[key] += count
                found.spellings.setdefault(key, display(text))
                continue
            found.words, found.numbers = found.words - count, found.numbers + count
            if found.unclear is None:
                self._doubt(column, lines, np.flatnonzero(distinct.index == at), why_not_a_number)

    def _count_values(self, column: pl.Series, numbers: Floats, distinct: Distinct | None) -> None:
        found = self._profile
        is_few = len(occurrences(numbers[:5000])[0]) <= FEW_NUMBERS or names_codes(found.name)
        self._counting = is_few or len(numbers) < len(column) / 2
        if self._counting:
            distinct = distinct or Distinct.of(column)
            for text, count in zip(distinct.texts[: 2 * MOST_VALUES], distinct.counts, strict=False):
                if (key := value_key(text)) not in self._blanks:
                    found.values[key] += count
                    found.spellings.setdefault(key, display(text))
                    if (code := code_key(text)) != key:
                        found.padded[code] += count
                elif key in BLANKS:
                    found.empty[key] += count
        if not self._counting or len(found.values) > MOST_VALUES:
            self._counting, found.values, found.padded = False, Counter(), Counter()

    def thin(self) -> None:
        self._numbers, self._texts = self._numbers[::2], [self._sampled_texts().gather_every(2)]
        if self._measured:
            self._measured.thin()

    def _sampled_texts(self) -> pl.Series:
        return pl.concat([pl.Series(dtype=pl.String), *self._texts])

    def sampled(self, texts: Distinct | None = None) -> tuple[Floats, bool]:
        """The sample, and whether it holds numbers; if not, it holds a code for each category."""
        if self._profile.numbers > self._profile.words:
            return self._numbers, True
        texts = texts or Distinct.of(self._sampled_texts())
        codes: dict[str, float] = dict.fromkeys(self._blanks, np.nan)
        return texts.each(lambda text: codes.setdefault(value_key(text), len(codes))), False

    def finish(self, labels: Sequence[tuple[Floats, bool]] = ()) -> ColumnProfile:
        """`labels` are the samples of the label's columns."""
        found = self._profile
        numbers = self._numbers[np.isfinite(self._numbers)]
        if self._least <= self._most and found.unclear is None:
            self._describe(numbers if len(numbers) else np.array([self._least]))
        found.measured = self._measured.finish(labels) if self._measured else None
        texts = Distinct.of(self._sampled_texts()) if found.words > found.numbers else None
        if texts:
            self._describe_words(texts)
        if found.distinct_share < 0.5:
            found.gives_label_away = any(gives_away(*self.sampled(texts), *label) for label in labels)
        if found.distinct_share > 0.5 and len(found.strays) > FEW_NUMBERS:
            found.values, found.strays, found.padded = Counter(), Counter(), Counter()
        # In the order of their first rows, the values of a small source would be its rows.
        found.values, found.strays, found.padded = (
            each and Counter(dict(sorted(each.items())))
            for each in (found.values, found.strays, found.padded)
        )
        found.spellings = {key: found.spellings[key] for key in (*found.values, *found.strays)}
        return found

    def _describe_words(self, distinct: Distinct) -> None:
        found, texts = self._profile, [text.strip() for text in distinct.texts]
        is_word = [text.lower() not in self._blanks for text in texts]
        words = distinct.index[np.array(is_word, dtype=bool)[distinct.index]]
        found.distinct_share = len(set(compress(texts, is_word))) / max(len(words), 1)
        some = Counter(texts[at] for at in words[:200].tolist())

        def mostly(holds: Callable[[str], object]) -> bool:
            return 2 * sum(count for text, count in some.items() if holds(text)) > some.total()

        found.is_date, found.is_personal = mostly(looks_like_date), mostly(_PERSONAL.fullmatch)
        found.is_prose = mostly(lambda text: not re.fullmatch(r"[\w-]+", text))

    def _describe(self, numbers: Floats) -> None:
        found, least, most = self._profile, self._least, self._most
        distinct, counts = occurrences(numbers)
        found.spread = found.spread_without_codes = _spread(numbers, distinct, counts, least, most)
        # A rare code may have missed the sample, but it is an extreme.
        if least < distinct[0] or distinct[-1] < most:
            distinct, counts = occurrences(np.append(numbers, [least, most]))
        found.far = far_values(distinct, counts, self._site)
        if codes := [each.value for each in found.far if each.is_code]:
            rest, found.spread_without_codes = numbers[~np.isin(numbers, codes)], None
            if len(rest):
                distinct, counts = occurrences(rest)
                found.spread_without_codes = _spread(rest, distinct, counts, distinct[0], distinct[-1])
        if not self._site.unit and (groups := two_groups(distinct, counts)) and groups.is_odd:
            found.groups = groups


def _spread(numbers: Floats, distinct: Floats, counts: Ints, least: float, most: float) -> Spread:
    ends, last = counts.cumsum(), len(numbers) - 1

    def at_ranks(*ranks: int) -> list[float]:
        found: list[float] = distinct[ends.searchsorted(ranks, side="right")].tolist()
        return found

    low, lower, median, upper, high = at_ranks(
        *(round(share * last) for share in (0.01, 0.25, 0.5, 0.75, 0.99))
    )
    mean = float(numbers.sum()) / len(numbers)
    gaps = numbers - mean
    spread = Spread(
        float(least),
        float(most),
        low,
        high,
        mean,
        math.sqrt(gaps @ gaps / len(numbers)),
        len(distinct),
        len(distinct) / len(numbers),
        bool((distinct == np.rint(distinct)).all()),
        1 + np.count_nonzero(numbers[1:] != numbers[:-1]) == len(distinct),
        median,
        upper - lower,
    )
    outer, inner = FEWEST_ROWS - 1, min(FEWEST_ROWS**2 - 1, last // 2)
    if inner < outer:
        return spread
    first, second, third, fourth = at_ranks(outer, inner, last - inner, last - outer)
    whole = int(counts[distinct != np.rint(distinct)].sum()) < FEWEST_ROWS
    # The tails are drawn out as an exponential one would go on. The steps of a short scale have no tail.
    reach = 0 if whole and fourth - first <= MOST_STEPS else _TAIL
    least, most = first - reach * (second - first), fourth + reach * (fourth - third)
    least, most = max(least, 0) if first >= 0 else least, min(most, 0) if fourth <= 0 else most
    shared = replace(spread, least=least, most=most, low=max(low, first), high=min(high, fourth), whole=whole)
    return replace(spread, shared=shared)
