"""What every reader returns: named columns, and their cells in batches."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import polars as pl

from kinscore.arrays import Ints
from kinscore.data.parse.numerals import Mark
from kinscore.data.schema.scale_ends import Ends
from kinscore.data.schema.spelling import find, listed, name_key, quoted, suggestion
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
    headed: bool = True
    """If not, the names are the numbers from 1."""
    label: str | None = None
    """The last column's name, where the kind of source makes that the label."""
    notes: list[str] = field(default_factory=list)
    """What was skipped or assumed. Complete once the batches are read."""
    fingerprint: Callable[[], str] = hashlib.sha256().hexdigest
    """Valid once the batches are read."""
    value_labels: dict[int, dict[str, str]] = field(default_factory=dict)
    """For the columns that have them, the word that each code stands for."""
    scale_ends: dict[int, Ends] = field(default_factory=dict)
    """Without a schema, for those of them whose codes stay."""
    unreadable: dict[int, str] = field(default_factory=dict)
    """Why some columns are left empty. It grows as the batches are read."""
    undecodable: dict[int, bytes] = field(default_factory=dict)
    """For those of them that hold bytes in another encoding, the cells of one batch."""
    days_first: dict[int, bool | None] = field(default_factory=dict)
    """For each column, the order of day and month that the mapping states."""

    def peek(self) -> Batch | None:
        """The next batch, which is still to be read."""
        if (batch := next(self.batches, None)) is not None:
            self.batches = chain([batch], self.batches)
        return batch

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            places.setdefault(name_key(name), []).append(index)
        return places

    def find_all(self, name: str) -> list[int]:
        """The columns spelt so to the letter, else in any spelling. "age #2" is the second named "age"."""
        found = self._named(name)
        if not found and (match := re.fullmatch(r"(.+) #([1-9]\d{0,5})", name)):
            return self._named(match[1])[int(match[2]) - 1 :][:1]
        return found

    def _named(self, name: str) -> list[int]:
        alike = self._places.get(name_key(name), [])
        return [index for index in alike if self.names[index] == name] or alike

    def find(self, name: str) -> int | None:
        found = self.find_all(name)
        if len(found) > 1:
            raise InputError(
                f"{self.origin}: columns {found[0] + 1} and {found[1] + 1} are both named {quoted(name)}. "
                f"Rename one, or choose one in the mapping, as with name = {quoted(name + ' #2')}."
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


def stated_or_only(origin: str, noun: str, names: Sequence[str], stated: str | None) -> str:
    """The sheet or table that the mapping states, or else the only one."""
    if stated is not None:
        if not (found := find(stated, names)):
            raise InputError(f"{origin} has no {noun} {quoted(stated)}. {suggestion(stated, names)}")
        return names[found[0]]
    if not names:
        raise InputError(f"{origin} is empty. Export it again.")
    if len(names) > 1:
        raise InputError(f'{origin} has the {noun}s {listed(names)}. Name one under "{noun}" in the mapping.')
    return names[0]


def first_line(error: BaseException) -> str:
    """What a library says of a failure, short enough for a message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")


def changed(origin: object) -> InputError:
    return InputError(f"{origin} changed while it was read. Try again when it is completely written.")


def batch_rows(width: int) -> int:
    # Each column of a batch has a fixed cost, so a very wide table still takes a few hundred rows at a time.
    return max(256, min(BATCH_CELLS // max(width, 1), 65_536))


def numbered(width: int) -> list[str]:
    return [str(number + 1) for number in range(width)]
