"""CSV, TSV and their kin, in any usual encoding, read in pieces of bounded size.

Polars parses the pieces that are regular. The `csv` module parses the rest, because it forgives stray
quotes and shows each row's true length, where Polars would pad a short row in silence.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.numerals import readings
from kinscore.data.schema.spelling import counted, name_key, quoted, tidy
from kinscore.data.sources.formats import FORMATS
from kinscore.data.sources.grids.grid import Row, data_rows, find_heading, is_blank
from kinscore.data.sources.grids.text import TextFile
from kinscore.data.sources.limits import MAX_LINE_BYTES
from kinscore.data.sources.table import Batch, Dialect, Table
from kinscore.errors import InputError

PIECE = 2**22
"""Characters parsed at a time. A wide table takes more, as each column of a piece has a fixed cost."""
_HEAD, _HEAD_LINES = 2**22, 1000
_FEWEST_TO_COMPARE = 20
_SEPARATORS = "\t;,| "

# A long note in a column that nobody scores must not stop the reading.
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


def read_delimited(path: Path, expected: Collection[str], mapping: SiteMapping) -> Table:
    origin, file = str(path), TextFile(path, mapping.encoding)
    with file.open(whole=False) as text:
        head = list(islice(text.readlines(_HEAD), _HEAD_LINES))
    start = "".join(head)[:4096]
    if not mapping.encoding and len(re.findall("[\x01-\x08\x0e-\x19]", start)) > len(start) / 50:
        known = ", ".join(kind.name for kind in FORMATS)
        raise InputError(f"{path} is not a table. kinscore reads {known}, and folders of images.")
    separator = mapping.separator or _sniff(head, expected)
    reader = csv.reader(_trimmed(head, separator), delimiter=separator, skipinitialspace=True)
    rows, ends = [], [0]
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:
        raise _open_quote(origin, ends[-1] + 1) from None
    heading = find_heading(origin, rows, expected, mapping, separator)
    notes, dialect = list(heading.notes), heading.dialect
    dialect["separator"] = separator
    if file.encoding in ("cp1252", "iso8859-1") and not (mapping.encoding or file.is_ascii):
        notes.append(
            f'{origin} is not UTF-8, so it is read as Windows-1252. If not, set "encoding" in the mapping.'
        )
    sample = [row for row in rows[heading.start :] if len(row) >= len(heading.names)]
    pieces = _Pieces(origin, separator, len(heading.names), mapping.footer is not False)
    batches = data_rows(
        origin, pieces.read(file, ends[heading.start], sample, notes, dialect), heading, mapping, notes
    )
    return Table(
        origin,
        heading.names,
        batches,
        heading.marks,
        file.lines,
        heading.headed,
        notes=notes,
        fingerprint=lambda: file.digest,
        dialect=dialect,
    )


def _open_quote(origin: str, line: int) -> InputError:
    return InputError(
        f"{origin}, row {line}: a quote is left open. Close it, or export the file again if it is cut off."
    )


def _trimmed(lines: Iterable[str], separator: str) -> Iterable[str]:
    return (line.strip() + "\n" for line in lines) if separator == " " else lines


def _sniff(head: list[str], expected: Collection[str] = ()) -> str:
    """The separator under which most rows have one length. Libraries differ: see docs/evidence/sources.md."""
    if head and (declared := re.fullmatch(r'"?sep=([\t -~])"?\s*', head[0])):
        return declared[1]
    lines = [line for line in head[:200] if line.strip()]
    present = [each for each in _SEPARATORS if any(each in line for line in lines)]
    if present == [","]:
        return ","
    agreement = {}
    for separator in present:
        try:
            rows = csv.reader(_trimmed(lines, separator), delimiter=separator, skipinitialspace=True)
            widths = Counter(map(len, rows))
        except csv.Error:
            continue
        share = max((count for width, count in widths.items() if width > 1), default=0) / max(
            widths.total(), 1
        )
        # Spaces stand inside cells too often to win against any real separator.
        agreement[separator] = share if separator != " " else 0.3 * (share > 0.9)
    best = max(agreement.values(), default=0)
    likely = [separator for separator, share in agreement.items() if share and share >= 0.9 * best]
    keys = {name_key(name) for name in expected if not readings(name)}

    def names_found(separator: str) -> int:
        return max(
            len(keys.intersection(map(name_key, line.replace('"', "").split(separator)))) for line in lines
        )

    return max(likely, key=names_found) if keys and len(likely) > 1 else next(iter(likely), ",")


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell))


def _starts_like(cell: str, column: Collection[str], ended: bool) -> bool:
    """Whether a cell could be the start of one of this column's, and not of a note below the table."""
    if not ended and readings(cell):
        return True
    has_digit = any(map(str.isdigit, cell))
    if ended and not has_digit:
        return any(other.startswith(cell) for other in column)
    shape, initial = _shape(cell), "" if has_digit else cell[:1]
    return any(other.startswith(initial) and _shape(other).startswith(shape) for other in column)


class _Pieces:
    """The rows under the heading."""

    def __init__(self, origin: str, separator: str, width: int, may_have_footer: bool) -> None:
        self._origin, self._separator, self._width = origin, separator, width
        self._may_have_footer = may_have_footer
        self._line = 0
        self._footer: tuple[int, Row] | None = None
        """The first of the short rows, which are a footer if no data follows them, and its line."""
        self._footer_rows = 0

    def read(
        self, file: TextFile, skip: int, sample: Sequence[Row], notes: list[str], dialect: Dialect
    ) -> Iterator[Batch]:
        ended, rows, last = True, 0, ""
        with file.open(whole=True) as text:
            self._line = sum(1 for _ in islice(text, skip))
            while piece := text.read(PIECE * min(1 + self._width // 1000, 4)) + text.readline():
                ended = piece.endswith("\n")
                piece = piece if ended else piece + "\n"
                batch = self._regular(piece) or self._irregular(piece, text)
                if len(batch.lines):
                    rows, last = rows + len(batch.lines), batch.columns[-1][-1] or ""
                yield batch
        if self._footer:
            self._check_footer(*self._footer, sample, rows, ended)
            dialect["footer"] = True
            notes.append(f"{self._origin}: skipped {counted(self._footer_rows, 'row')} below the table.")
        elif (
            not ended
            and len(sample) > _FEWEST_TO_COMPARE
            and all(len(last) < len(row[self._width - 1]) for row in sample[:-1])
        ):
            notes.append(
                f"{self._origin} may be cut off: it has no last line end, and its last cell, "
                f"{quoted(last)}, is shorter than those above it."
            )

    def _check_footer(self, line: int, row: Row, sample: Sequence[Row], rows: int, ended: bool) -> None:
        """Refuse half a row of data. A line that holds the number of rows is a footer."""
        cells, ended = list(map(tidy, row)), ended or line < self._line
        columns = ({tidy(other[at]) for other in sample} for at in range(len(cells)))
        if not (ended and cells == [str(rows)]) and all(
            _starts_like(cell, column, ended) for cell, column in zip(cells, columns, strict=True)
        ):
            raise self._ragged(line, len(row))

    def _regular(self, piece: str) -> Batch | None:
        count = piece.count("\n")
        if '"' in piece or self._footer or self._separator == " " or self._width == 1:
            return None
        if piece.count(self._separator) != count * (self._width - 1):
            return None
        try:
            frame = pl.read_csv(
                piece.encode(), has_header=False, separator=self._separator, infer_schema=False
            )
        except pl.exceptions.PolarsError:
            return None
        if frame.shape != (count, self._width):
            return None
        starts_blank = frame.to_series().str.strip_chars().fill_null("") == ""
        all_blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
        if starts_blank.any() and frame.filter(starts_blank).select(all_blank.any()).item():
            return None
        self._line += count
        return Batch(frame.get_columns(), np.arange(self._line - count, self._line, dtype=np.int64) + 1)

    def _irregular(self, piece: str, rest: IO[str]) -> Batch:
        count = piece.count("\n")

        def past_the_end() -> str:
            raise _open_quote(self._origin, self._line + start + 1)

        # A quoted cell may run on past the piece. Only one that is never closed runs on past the file.
        source = chain(io.StringIO(piece), iter(rest.readline, ""), iter(past_the_end, ""))
        reader = csv.reader(
            _trimmed(source, self._separator), delimiter=self._separator, skipinitialspace=True
        )
        rows: list[Row] = []
        lines = []
        while (start := reader.line_num) < count:
            line = self._line + start + 1
            try:
                row = next(reader)
            except csv.Error:
                raise _open_quote(self._origin, line) from None
            if reader.line_num > start + 1:
                self._check_quotes(row, line)
            if is_blank(row):
                continue
            if self._may_have_footer and (len(row) == 1 < self._width or (len(row) == 2 and self._width > 4)):
                self._footer = self._footer or (line, row)
                self._footer_rows += 1
            elif self._footer:
                raise self._ragged(self._footer[0], len(self._footer[1]))
            elif len(row) < self._width or not is_blank(row[self._width :]):
                raise self._ragged(line, len(row))
            else:
                rows.append(row[: self._width])
                lines.append(line)
        self._line += reader.line_num
        columns = list(zip(*rows, strict=True)) or [()] * self._width
        return Batch(
            [pl.Series(cells, dtype=pl.String) for cells in columns], np.array(lines, dtype=np.int64)
        )

    def _check_quotes(self, row: Row, line: int) -> None:
        later_lines = (part for cell in row for part in cell.split("\n")[1:])
        if self._width > 2 and any(part.count(self._separator) == self._width - 1 for part in later_lines):
            raise _open_quote(self._origin, line)

    def _ragged(self, line: int, length: int) -> InputError:
        way_out = (
            "If the file is cut off there, export it again. Otherwise complete the row or delete it"
            if length < self._width
            else f"Quote cells that hold {self._separator!r}"
        )
        return InputError(
            f"{self._origin}, row {line}: {counted(length, 'cell')}, where the table has {self._width}. "
            f'{way_out}, or set "separator" in the mapping.'
        )
