"""What every reader returns: named columns, and their cells in batches."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from kinscore.arrays import Ints
from kinscore.data.parse.numerals import Mark
from kinscore.data.schema.spelling import name_key, quoted, suggestion
from kinscore.errors import InputError

BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class Batch:
    columns: Sequence[pl.Series]
    """Each is text or numbers."""
    lines: Ints
    """The number by which a person would find each row."""


@dataclass
class Table:
    """A source, opened. It is read once."""

    origin: str
    names: Sequence[str]
    batches: Iterator[Batch]
    marks: Sequence[Mark | None]
    """Each column's decimal mark."""
    rows: int = 0
    """About how many rows there are, or 0 if that is not known."""
    headed: bool = True
    """If not, the names are the numbers from 1."""
    label: str | None = None
    """The last column's name, where the kind of source makes that the label."""
    notes: list[str] = field(default_factory=list)
    """What was skipped or assumed. Complete once the batches are read."""
    fingerprint: Callable[[], str] = hashlib.sha256().hexdigest
    """Valid once the batches are read."""

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            places.setdefault(name_key(name), []).append(index)
        return places

    def find(self, name: str) -> int | None:
        """The place of a column: spelt to the letter if there is one, else in any spelling."""
        alike = self._places.get(name_key(name), [])
        found = [index for index in alike if self.names[index] == name] or alike
        if len(found) > 1:
            raise InputError(
                f"{self.origin}: columns {found[0] + 1} and {found[1] + 1} are both named {quoted(name)}. "
                "Rename one."
            )
        return found[0] if found else None

    def lacks(self, name: str, role: str = "column") -> str:
        """The message for a column that is not there."""
        if self.headed:
            way_out = suggestion(name, self.names)
        else:
            way_out = (
                f"It has no header, so its columns are numbered 1 to {len(self.names)}. "
                'Use a number, or name the columns under "order" in the schema or the mapping.'
            )
        return f"{self.origin} has no {role} {quoted(name)}. {way_out}"


def batch_rows(width: int) -> int:
    # Each column of a batch has a fixed cost, so a very wide table still takes a few hundred rows at a time.
    return max(256, min(BATCH_CELLS // max(width, 1), 65_536))


def numbered(width: int) -> list[str]:
    return [str(number + 1) for number in range(width)]
