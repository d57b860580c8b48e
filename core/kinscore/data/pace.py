"""Whether sites count the time to an event in the same unit.

Shorter follow-up changes how fast rows are censored, and a higher risk how fast events come. Only another
unit changes both alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.durations import DAYS_IN, time_unit
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import EventLabel
from kinscore.data.schema.spelling import quoted
from kinscore.errors import InputError
from kinscore.rows import Dataset

SUSPECT = 3.3
"""The least ratio that is asked about. The closest two units, weeks and months, differ by 4.3."""
_EACH = 2
_FEWEST_ROWS = 5
_USUAL_PAIRS = ("days months", "days years", "months years", "days weeks", "hours days", "weeks months")
_LIKELIER = 1.15
"""What each step down that list costs, as a ratio."""


def best_fit(ratio: float, unit: str) -> tuple[str, str, float]:
    """For times `ratio` times as long as they should be: their likely unit, the right one, and the scale."""
    pairs = [(pair.split()[::step], rank) for rank, pair in enumerate(_USUAL_PAIRS) for step in (1, -1)]
    if known := time_unit(unit):
        pairs = [([own, known], 0) for own in DAYS_IN if own != known]

    def misfit(option: tuple[list[str], int]) -> float:
        (own, wanted), rank = option
        return abs(math.log(ratio * DAYS_IN[own] / DAYS_IN[wanted])) + rank * math.log(_LIKELIER)

    (own, wanted), _ = min(pairs, key=misfit)
    return own, wanted, float(f"{DAYS_IN[own] / DAYS_IN[wanted]:.9g}")


@dataclass(frozen=True)
class Pace:
    site: str
    time: float
    """Of all rows together."""
    ends: tuple[int, int]
    """How many rows were censored, and how many had the event."""
    is_vouched_for: bool
    """Whether the site's mapping says something of the time's unit."""

    @classmethod
    def of(cls, dataset: Dataset, schema: Schema, mapping: SiteMapping) -> Self:
        time, events = 0.0, 0
        for batch in dataset.batches() if schema.time_name else ():
            assert batch.time is not None and batch.event is not None
            time, events = time + float(batch.time.sum()), events + int(batch.event.sum())
        entry = mapping.of(schema.time_name or "")
        return cls(dataset.name, time, (dataset.rows - events, events), bool(entry.unit) or entry.scale != 1)

    def slower_than(self, other: "Pace") -> float:
        """By what ratio both kinds of end come more slowly here. It is 1 unless they agree on that."""
        ratios = [
            (theirs / other.time) / (own / self.time)
            for own, theirs in zip(self.ends, other.ends, strict=True)
            if min(own, theirs) >= _FEWEST_ROWS
        ]
        if len(ratios) < 2:
            # One kind alone must leave no doubt.
            return ratios[0] if ratios and not SUSPECT**-2 < ratios[0] < SUSPECT**2 else 1
        return math.sqrt(math.prod(ratios)) if min(ratios) > _EACH or max(ratios) < 1 / _EACH else 1


def refuse_other_units(paces: Sequence[Pace], schema: Schema) -> None:
    """For a party that sees all sites."""
    label, paces = schema.label, [pace for pace in paces if pace.time > 0]
    if not isinstance(label, EventLabel) or len(paces) < 2:
        return

    def is_odd(a: Pace, b: Pace) -> bool:
        return not 1 / SUSPECT < a.slower_than(b) < SUSPECT

    # The site that most others are like is taken to be right, and else the one that suits the horizon.
    right = min(
        paces,
        key=lambda a: (sum(is_odd(a, b) for b in paces), abs(math.log(a.time / sum(a.ends) / label.horizon))),
    )
    lines = []
    for pace in paces:
        if is_odd(pace, right) and not (pace.is_vouched_for or (right.is_vouched_for and len(paces) == 2)):
            ratio = pace.slower_than(right)
            own, wanted, scale = best_fit(ratio, label.time.unit)
            lines.append(
                f"{pace.site}, column {quoted(label.time.name)}: its times are about "
                f"{max(ratio, 1 / ratio):.0f} times {'longer' if ratio > 1 else 'shorter'} than those of "
                f"{right.site}, for events and censored rows alike. That fits another unit, such as {own} "
                f"against {wanted}. If so, set scale = {scale:.6g} for the column in its mapping. If the "
                'unit is the same, name it there under "unit".'
            )
    if lines:
        raise InputError("\n".join(lines))
