"""What a reader hands to the metric. `Rows` has no codec: it never leaves a site."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints

TIME_MARGIN = 1e-9
"""A time within this share of the horizon lies on it, so that a change of units moves no row across."""


@dataclass(frozen=True)
class Feature:
    """One encoded column. All of it is public, as it follows from the schema."""

    name: str
    column: str
    """The schema's column. Its features stand next to each other."""
    kind: Literal["number", "category", "missing"]
    """At most one `category` feature of a column is 1 in a row, and the rest are 0.
    A `missing` feature is 1 where its column's `number` is NaN."""
    low: float = 0.0
    high: float = 1.0
    """Always above `low`."""


@dataclass(frozen=True)
class Layout:
    """The public shape of encoded rows."""

    features: tuple[Feature, ...]
    classes: tuple[str, ...]
    """Without a label there is one class."""
    labelled: bool = True
    label_cells: int = 0
    """Above 0 for a continuous label that is binned at pooled quantiles. `Rows.y` then indexes that many
    ordered, public cells, and the frame joins the cells into `classes`."""
    label_bounds: tuple[float, float] | None = None
    """For a continuous label, however it is binned: the low and the high that `Rows.value` lies within."""
    horizon: float | None = None
    """For a time-to-event label: the time by which the second class has had the event."""


@dataclass(frozen=True)
class Rows:
    """Encoded rows, in the schema's units and within its bounds."""

    x: Floats
    """One column for each feature. NaN stands for a missing number."""
    y: Ints
    position: Ints
    """Each row's place in its source, counted before any row is left out. Ascending in a batch."""
    value: Floats | None = None
    """A continuous label's own number, in the schema's units and within `Layout.label_bounds`."""
    time: Floats | None = None
    event: Ints | None = None
    """For a time-to-event label: when follow-up ended, and 1 where the event ended it. As read, `y` is 0
    also for a row censored before the horizon. `kinscore.privacy.censoring` leaves such rows out."""

    def __getitem__(self, chosen: slice | NDArray[np.bool_]) -> "Rows":
        parts: dict[str, Any] = {name: a[chosen] for name, a in vars(self).items() if a is not None}
        return Rows(**parts)


class Dataset(Protocol):
    """A site's data, read under a schema and already checked."""

    @property
    def name(self) -> str: ...

    @property
    def layout(self) -> Layout: ...

    @property
    def rows(self) -> int:
        """How many rows `batches` yields in all."""

    @property
    def fingerprint(self) -> str:
        """A digest of the source's content, the same under any schema or file name."""

    @property
    def altered_share(self) -> float:
        """The largest share of one column's cells that were clipped or taken as "other"."""

    @property
    def absent(self) -> tuple[str, ...]:
        """The schema's columns that the site lacks, by its mapping or its header. No cell decides this."""

    @property
    def warnings(self) -> tuple[str, ...]:
        """What was clipped, unknown or left out. Exact counts, so for the site alone."""

    def batches(self) -> Iterator[Rows]:
        """All rows, in batches of bounded size, the same on every call."""
