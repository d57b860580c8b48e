"""Lines and tables that fit the terminal, with users' text kept as text."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kinscore.text import plain

STYLES = {
    "pool": "green",
    "helps": "green",
    "personalise": "yellow",
    "uncertain": "yellow",
    "separate": "red",
    "hurts": "red",
}
_COLOURED_COLUMNS = {"band", "verdict"}
_NAME_COLUMNS = {"pair", "site", "best partners", "member", "train with", "with"}
_LEFT_COLUMNS = _COLOURED_COLUMNS | _NAME_COLUMNS | {"snapshot", "note"}


class Writer:
    """Prints only `Text`, in which Rich reads no markup, made safe for this console."""

    def __init__(self, console: Console) -> None:
        self.console = console

    def text(self, words: str, style: str = "") -> Text:
        encoding = self.console.encoding
        return Text(plain(words).encode(encoding, "backslashreplace").decode(encoding), style)

    def line(self, words: str, style: str = "", first: str = "") -> None:
        lines = self.text(words, style).wrap(self.console, max(self.console.width - len(first), 1))
        for index, line in enumerate(lines):
            line.rstrip()
            self.console.print(Text(" " * len(first) if index else first) + line, soft_wrap=True)

    def heading(self, words: str, style: str = "bold") -> None:
        self.console.print()
        self.line(words, style)

    def items(self, items: Iterable[str]) -> None:
        for item in items:
            self.line(item, first="- ")

    def width(self, columns: dict[str, list[str]]) -> int:
        cells = [[head, *column] for head, column in columns.items() if any(column)]
        return sum(max(self.text(cell).cell_len for cell in column) + 1 for column in cells) - 1

    def table(self, columns: dict[str, list[str]], names: Iterable[str] = ()) -> None:
        """Empty columns are left out. Those of names stand on the left, and wrap before figures do."""
        names = {*_NAME_COLUMNS, *names}
        columns = {head: cells for head, cells in columns.items() if any(cells)}
        roomy = self.width(columns) + len(columns) - 1 <= self.console.width
        figures = self.width({head: cells for head, cells in columns.items() if head not in names})
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, roomy, 0, 0))
        for head in columns:
            table.add_column(
                head,
                justify="left" if head in _LEFT_COLUMNS | names else "right",
                overflow="fold",
                no_wrap=head not in names and figures + 12 <= self.console.width,
            )
        for row in zip(*columns.values(), strict=True):
            table.add_row(
                *(
                    self.text(cell, STYLES.get(cell, "") if head in _COLOURED_COLUMNS else "")
                    for head, cell in zip(columns, row, strict=True)
                )
            )
        self.console.print()
        self.console.print(table)
