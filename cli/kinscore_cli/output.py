"""Results and answers go to stdout. Progress and remarks go to stderr."""

import json
import os
import stat
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO, TypeVar

from pydantic import BaseModel, ValidationError
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from kinscore.errors import InputError, explain
from kinscore.result import Result
from kinscore.text import plain

Advance = Callable[[str, int, int], None]
"""Takes what is being done, how much of it is finished, and how much there is."""
_Model = TypeVar("_Model", bound=BaseModel)


def say(line: str) -> None:
    print(plain(line))


def remark(line: str | None) -> None:
    if line:
        print(plain(line), file=sys.stderr)


def say_request(path: Path) -> None:
    from kinscore_wire.pki.authority import Request
    from kinscore_wire.pki.certificates import fingerprint

    request = Request.load(path)
    say(
        f"Made the key {fingerprint(request.key)[:16]} for {request.name}, "
        f"in {path.parent.resolve()}. It stays there."
    )
    say(f"Send {path} to the federation's authority, and save its answer there as credential.json.")


def show_json(**fields: Any) -> None:
    print(json.dumps({"format": 1, **fields}))


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def show_page(page: Iterable[tuple[str, list[str]]]) -> None:
    for heading, points in page:
        say(heading)
        for point in points:
            print(
                textwrap.fill(
                    plain(point), 100, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False
                )
            )
        print()


def from_options(model: type[_Model], **values: Any) -> _Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error)) from None


@contextmanager
def progress_bar() -> Iterator[Advance]:
    """A bar on a terminal. Elsewhere it is drawn once, as it ends."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    bar = Progress(*columns, console=console, transient=console.is_terminal, redirect_stdout=False)
    task = bar.add_task("")

    def advance(doing: str, done: int, total: int) -> None:
        # Not before there is something to show: the bar's thread must not exist when a simulation forks.
        bar.update(task, description=plain(doing), completed=done, total=total)
        bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def check_writable(path: Path | None, inputs: Iterable[Path]) -> None:
    """Before the work, so that nothing is lost to a mistyped path."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path} cannot be written: it is a folder, or its folder does not exist.")
    if path.resolve() in map(Path.resolve, inputs):
        raise InputError(f"{path} is one of the inputs, and would be overwritten. Choose another name.")


def site_inputs(folder: Path) -> list[Path]:
    """The files that a site's config names."""
    from kinscore_site.config import SiteConfig

    offers = SiteConfig.load(folder).datasets.values()
    return [folder / path for each in offers for path in (each.path, each.schema_path, each.mapping) if path]


def write(path: Path, text: str, *, private: bool) -> None:
    """A private file is its owner's alone, whatever the umask and whoever could read it before."""
    handle = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600 if private else 0o666)
    with os.fdopen(handle, "w", encoding="utf-8", newline="") as file:
        if private:
            _keep_private(file)
        file.write(text)
    remark(f"Wrote {path}{', which only you can read' * private}.")


def _keep_private(file: TextIO) -> None:
    """A terminal or a pipe has no permissions of its own to change, and Windows has none of this kind."""
    with suppress(OSError, AttributeError):
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.fchmod(file.fileno(), 0o600)


@dataclass(frozen=True)
class Destination:
    """Where a result goes. What a site's exact rows went into is written for its owner alone."""

    as_json: bool
    report: Path | None
    csv: Path | None
    inputs: Sequence[Path] = ()

    def __post_init__(self) -> None:
        for path in (self.report, self.csv):
            check_writable(path, self.inputs)

    def send(self, result: Result) -> None:
        from kinscore.report import disclosure

        private = not result.synthetic and disclosure.holds_exact_figures(result)
        if private:
            # Where the shell has sent the output to a file.
            _keep_private(sys.stdout)
        if self.as_json:
            print(result.to_json())
        else:
            from kinscore.report.terminal import show

            show(result, Console())
        if self.report:
            write(self.report, result.to_html(), private=private)
        if self.csv:
            write(self.csv, result.to_csv(), private=private)
