"""What one column holds, counted in one pass with bounded memory."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from kinscore.arrays import Floats, Ints
from kinscore.data.draft.association import gives_away
from kinscore.data.encode.coding import why_not_a_number, why_not_finite
from kinscore.data.encode.findings import Findings
from kinscore.data.mapping import ColumnMapping
from kinscore.data.parse.cells import Distinct, NumberReader, recoded
from kinscore.data.parse.dates import looks_like_date
from kinscore.data.parse.numerals import Mark, readings
from kinscore.data.schema.columns import LARGEST
from kinscore.data.schema.spelling import BLANKS, display, value_key
from kinscore.data.sources.table import Table
from kinscore.errors import InputError

MOST_VALUES = 5000
"""Distinct words counted in a column. One with more holds no categories."""
FEW_NUMBERS = 120
"""Distinct numbers counted in a column."""
_SAMPLE_CELLS = 4_000_000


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
    distinct_share: float
    whole: bool
    stand_in: float | None = None
    """A frequent extreme, such as 0 or -999, far from all other values."""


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
    strays: Counter[str] = field(default_factory=Counter)
    """The words, by key."""
    units: set[str] = field(default_factory=set)
    spread: Spread | None = None
    distinct_share: float = 0.0
    is_date: bool = False
    is_prose: bool = False
    gives_label_away: bool = False
    unclear: str | None = None
    """The error for an infinite or ambiguous number, should the column turn out to hold numbers."""


def tally_rows(table: Table, tallies: dict[int, "Tally"]) -> int:
    """Feed all rows to the tallies, which keep every `stride`-th as their sample."""
    rows, stride = 0, 1
    most = max(1000, min(_SAMPLE_CELLS // max(len(tallies), 1), 100_000))
    for batch in table.batches:
        count = len(batch.lines)
        while (rows + count) // stride > most:
            stride *= 2
            for tally in tallies.values():
                tally.thin()
        chosen = np.arange(-rows % stride, count, stride)
        for at, tally in tallies.items():
            tally.add(batch.columns[at], batch.lines, chosen)
        rows += count
    if not rows:
        raise InputError(f"{table.origin} has no rows.")
    return rows


class Tally:
    """One column's profile in the making."""

    def __init__(self, name: str, mark: Mark | None, site: ColumnMapping, origin: str) -> None:
        self._profile, self._site, self._origin = ColumnProfile(name), site, origin
        self._reader = NumberReader(mark, site)
        self._blanks = BLANKS | set(map(value_key, site.missing)) if site.missing else BLANKS
        self._least, self._most = np.inf, -np.inf
        self._numbers: Floats = np.empty(0)
        self._texts = pl.Series(dtype=pl.String)
        self._counting = True

    def add(self, column: pl.Series, lines: Ints, chosen: Ints) -> None:
        column, found = recoded(column, self._site), self._profile
        self._texts = pl.concat([self._texts, column.gather(chosen).cast(pl.String)])
        if len(found.strays) > MOST_VALUES:
            found.words += len(column)
            self._numbers = np.append(self._numbers, np.full(len(chosen), np.nan))
            return
        numbers = self._reader.read(column)
        self._numbers = np.append(self._numbers, numbers.values[chosen])
        present = numbers.values[~np.isnan(numbers.values)]
        found.numbers += len(present)
        found.words += len(numbers.unread)
        found.blanks += len(column) - len(present) - len(numbers.unread)
        found.units |= numbers.units - {""}
        if len(present):
            self._least, self._most = min(self._least, present.min()), max(self._most, present.max())
            if max(-self._least, self._most) > LARGEST / 10:
                self._doubt(
                    column, lines, np.flatnonzero(np.abs(numbers.values) > LARGEST / 10), why_not_finite
                )
        if len(numbers.unread):
            self._count_strays(column.gather(numbers.unread), lines[numbers.unread])
        if self._counting:
            self._count_values(column, present)

    def _doubt(self, column: pl.Series, lines: Ints, rows: Ints, cause: Callable[[str], str]) -> None:
        if self._profile.unclear is None:
            findings = Findings(self._origin)
            findings.bad_cells(self._profile.name, column, lines, rows[:1], cause)
            self._profile.unclear = findings.all_problems()[0]

    def _count_strays(self, column: pl.Series, lines: Ints) -> None:
        distinct, found = Distinct.of(column), self._profile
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

    def _count_values(self, column: pl.Series, numbers: Floats) -> None:
        found = self._profile
        self._counting = len(np.unique(numbers[:5000])) <= FEW_NUMBERS or len(numbers) < len(column) / 2
        if self._counting:
            distinct = Distinct.of(column)
            for text, count in zip(distinct.texts[: 2 * MOST_VALUES], distinct.counts, strict=False):
                if (key := value_key(text)) not in self._blanks:
                    found.values[key] += count
                    found.spellings.setdefault(key, display(text))
        if not self._counting or len(found.values) > MOST_VALUES:
            self._counting, found.values = False, Counter()

    def thin(self) -> None:
        self._numbers, self._texts = self._numbers[::2], self._texts.gather_every(2)

    def sampled(self) -> tuple[Floats, bool]:
        """The sample, and whether it holds numbers; if not, it holds a code for each category."""
        if self._profile.numbers > self._profile.words:
            return self._numbers, True
        distinct = Distinct.of(self._texts)
        codes: dict[str, float] = dict.fromkeys(self._blanks, np.nan)
        return distinct.each(lambda text: codes.setdefault(value_key(text), len(codes))), False

    def finish(self, labels: Sequence[tuple[Floats, bool]] = ()) -> ColumnProfile:
        """`labels` are the samples of the label's columns."""
        found = self._profile
        numbers = self._numbers[np.isfinite(self._numbers)]
        if self._least <= self._most and found.unclear is None:
            found.spread = _spread(
                numbers if len(numbers) else np.array([self._least]), self._least, self._most
            )
        if found.words > found.numbers:
            texts = self._texts.drop_nulls().str.strip_chars()
            texts = texts.filter(~texts.str.to_lowercase().is_in(list(self._blanks)))
            found.distinct_share = texts.n_unique() / max(len(texts), 1)
            some = texts.head(200).to_list()
            found.is_date = 2 * sum(map(looks_like_date, some)) > len(some)
            found.is_prose = 2 * sum(not re.fullmatch(r"[\w-]+", text) for text in some) > len(some)
        if found.distinct_share < 0.5:
            found.gives_label_away = any(gives_away(*self.sampled(), *label) for label in labels)
        if found.distinct_share > 0.5 and len(found.strays) > FEW_NUMBERS:
            found.values, found.strays = Counter(), Counter()
        # In the order of their first rows, the values of a small source would be its rows.
        found.values, found.strays = (
            Counter(dict(sorted(each.items()))) for each in (found.values, found.strays)
        )
        found.spellings = {key: found.spellings[key] for key in (*found.values, *found.strays)}
        return found


def _spread(numbers: Floats, least: float, most: float) -> Spread:
    distinct, counts = np.unique(numbers, return_counts=True)
    low, high = np.quantile(numbers, [0.01, 0.99], method="nearest")
    stand_in = None
    for end, rest in ((0, distinct[1:]), (-1, distinct[:-1])) if len(distinct) > 20 else ():
        others = numbers[numbers != distinct[end]]
        gap = np.abs(rest - distinct[end]).min()
        is_code = re.fullmatch(r"0|-1|-?9+", f"{distinct[end]:g}")
        if is_code and counts[end] >= 0.02 * len(numbers) and gap > 1.5 * others.std():
            stand_in = float(distinct[end])
    return Spread(
        float(least),
        float(most),
        float(low),
        float(high),
        float(numbers.mean()),
        float(numbers.std()),
        len(distinct) / len(numbers),
        bool((distinct == np.round(distinct)).all()),
        stand_in,
    )
