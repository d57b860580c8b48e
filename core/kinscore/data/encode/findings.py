"""All that is wrong or doubtful in one source, gathered so that it can be told in one go."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from kinscore.arrays import Ints
from kinscore.data.schema.spelling import counted, quoted
from kinscore.errors import InputError

Sort = Literal["fix", "warning", "remark"]
_MOST_SHOWN, _MOST_WARNINGS = 10, 8


@dataclass
class Findings:
    """These quote cells and give exact counts, so they are for the site alone."""

    origin: str
    problems: list[str] = field(default_factory=list)
    """Each stops the source from being scored."""
    fixes: list[str] = field(default_factory=list)
    """Each lets a column count for little or for the wrong thing. The worst comes first."""
    warnings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What the schema expects, and only `schema check` lists."""
    _without_cells: dict[str, str] = field(default_factory=dict)
    _first: dict[tuple[str, str], str] = field(default_factory=dict)
    _counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def warn(self, text: str, cells: str = "", sort: Sort = "warning") -> None:
        """`text` quotes no cell. `cells` is a further sentence that may."""
        whole = f"{text} {cells}" if cells else text
        {"fix": self.fixes, "warning": self.warnings, "remark": self.remarks}[sort].append(whole)
        self._without_cells[whole] = text

    def for_a_report(self, *, private: bool) -> tuple[str, ...]:
        """The first fixes and warnings. A private study's report has only what is known to quote no cell."""
        found = self.fixes + self.warnings
        shown = (
            [self._without_cells[text] for text in found if text in self._without_cells] if private else found
        )
        shown = shown[:_MOST_WARNINGS]
        more = len(found) - len(shown)
        return (*shown, *[f"{self.origin}: `kinscore schema check` lists {more:,} more."] * bool(more))

    def bad_cells(
        self, name: str, column: pl.Series, lines: Ints, rows: Ints, cause: Callable[[str], str]
    ) -> None:
        """Note that these rows of a column cannot be read. `cause` explains one cell's text."""
        if not len(rows):
            return
        text = str(column[int(rows[0])])
        key = (name, cause(text))
        place = f"{self.origin}, row {lines[rows[0]]}, column {quoted(name)}"
        self._first.setdefault(key, f"{place}: {quoted(text)} {key[1]}")
        self._counts[key] += len(rows)

    def all_problems(self) -> list[str]:
        more = {key: count - 1 for key, count in self._counts.items()}
        return self.problems + [
            message + (f" The column has {counted(more[key], 'more such cell')}." if more[key] else "")
            for key, message in self._first.items()
        ]

    def raise_problems(self) -> None:
        if problems := self.all_problems():
            rest = len(problems) - _MOST_SHOWN
            tail = [f"`kinscore schema check` lists {rest:,} more."] if rest > 0 else []
            raise InputError("\n".join(problems[:_MOST_SHOWN] + tail))
