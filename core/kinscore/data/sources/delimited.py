"""CSV, TSV and their kin, in any usual encoding, read in pieces of bounded size.

Polars parses the pieces that are regular. The `csv` module parses the rest, because it forgives stray
quotes and shows each row's true length, where Polars would pad a short row in silence.
"""

import bz2
import codecs
import csv
import gzip
import hashlib
import io
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, cast

import numpy as np
import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema.spelling import counted
from kinscore.data.sources.grid import Heading, Row, data_rows, find_heading, is_blank, text_columns
from kinscore.data.sources.table import Batch, Table
from kinscore.errors import InputError

PIECE = 2**22
"""Characters parsed at a time."""
_HEAD, _HEAD_LINES = 2**22, 1000
_SEPARATORS = "\t;,| "
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)


def read_delimited(path: Path, expected: Collection[str], mapping: SiteMapping) -> Table:
    origin = str(path)
    try:
        digest, lines, encoding = _survey(path, mapping.encoding)
        with _open_text(path, encoding) as text:
            head = list(islice(text.readlines(_HEAD), _HEAD_LINES))
        separator = mapping.separator or _sniff(head)
        reader = csv.reader(_trimmed(head, separator), delimiter=separator, skipinitialspace=True)
        rows, ends = [], [0]
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except (UnicodeError, csv.Error, *_DAMAGE) as error:
        raise _unreadable(origin, error) from None
    heading = find_heading(origin, rows, expected, mapping, separator)
    notes = list(heading.notes)
    if encoding in ("cp1252", "latin-1") and not mapping.encoding:
        notes.append(
            f'{origin} is not UTF-8, so it is read as Windows-1252. If not, set "encoding" in the mapping.'
        )
    pieces = _Pieces(origin, separator, heading, notes).read(path, encoding, ends[heading.start])
    batches = data_rows(origin, pieces, heading, notes)
    return Table(
        origin, heading.names, batches, heading.marks, lines, heading.headed, None, notes, lambda: digest
    )


def _unreadable(origin: str, error: Exception) -> InputError:
    if isinstance(error, UnicodeError):
        return InputError(f'{origin} is not text in the encoding tried. Set "encoding" in the mapping.')
    if isinstance(error, csv.Error):
        return InputError(
            f"{origin} has a cell too long to be one, perhaps from an unclosed quote. Close it."
        )
    return InputError(f"{origin} cannot be read: {getattr(error, 'strerror', None) or error}.")


def _open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        start = file.read(10)
    if start.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.open(path))
    if start.startswith(b"BZh") and start.endswith(b"1AY&SY"):
        return bz2.open(path)
    return lzma.open(path) if start.startswith(b"\xfd7zXZ") else path.open("rb")


def _open_text(path: Path, encoding: str) -> IO[str]:
    return io.TextIOWrapper(_open_bytes(path), encoding)


def _survey(path: Path, stated: str | None) -> tuple[str, int, str]:
    """The content's digest, its number of lines, and its encoding."""
    digest, lines = hashlib.sha256(), 0
    with _open_bytes(path) as file:
        start = file.read(4096)
        known = next((name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)), stated)
        if known is None and start.count(0) > len(start) / 3 and b"\0\0\0" not in start:
            known = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
        if known is None and len(re.findall(rb"[\x01-\x08\x0e-\x19]", start)) > len(start) / 50:
            raise InputError(
                f"{path} is not a table. kinscore reads CSV, TSV, Parquet, Excel, .npz and images."
            )
        decoders = {name: codecs.getincrementaldecoder(name)() for name in ("utf-8", "cp1252")}
        for block in chain([start], iter(lambda: file.read(2**20), b""), [b""]):
            digest.update(block)
            lines += block.count(b"\n")
            for name in list(decoders) if known is None else ():
                try:
                    decoders[name].decode(block, final=not block)
                except UnicodeDecodeError:
                    del decoders[name]
    return digest.hexdigest(), lines, known or next(iter(decoders), "latin-1")


def _trimmed(lines: Iterable[str], separator: str) -> Iterable[str]:
    return (line.strip() + "\n" for line in lines) if separator == " " else lines


def _sniff(head: list[str]) -> str:
    """The separator under which most rows have one length. `csv.Sniffer` is misled by titles and 12,5."""
    if head and (declared := re.fullmatch(r'"?sep=([\t -~])"?\s*', head[0])):
        return declared[1]
    lines = [line for line in head[:200] if line.strip()]
    agreement = {}
    for separator in _SEPARATORS:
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
    return next((separator for separator, share in agreement.items() if share and share >= 0.9 * best), ",")


class _Pieces:
    """The rows under the heading."""

    def __init__(self, origin: str, separator: str, heading: Heading, notes: list[str]) -> None:
        self._origin, self._separator, self._notes = origin, separator, notes
        self._width = len(heading.names)
        self._line = 0
        self._footer: list[tuple[int, int]] = []
        """The line and length of short rows, which are a footer if no data follows them."""

    def read(self, path: Path, encoding: str, skip: int) -> Iterator[Batch]:
        try:
            with _open_text(path, encoding) as text:
                self._line = sum(1 for _ in islice(text, skip))
                while piece := text.read(PIECE) + text.readline():
                    piece = piece if piece.endswith("\n") else piece + "\n"
                    yield self._regular(piece) or self._irregular(piece, text)
        except (UnicodeError, csv.Error, *_DAMAGE) as error:
            raise _unreadable(self._origin, error) from None
        if self._footer:
            self._notes.append(
                f"{self._origin}: skipped {counted(len(self._footer), 'row')} below the table."
            )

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
        maybe_blank = frame.filter(pl.first().str.strip_chars().fill_null("") == "")
        if maybe_blank.select(pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "").any()).item():
            return None
        self._line += count
        return Batch(frame.get_columns(), np.arange(self._line - count, self._line, dtype=np.int64) + 1)

    def _irregular(self, piece: str, rest: IO[str]) -> Batch:
        count = piece.count("\n")
        # A quoted cell may run on past the piece.
        source = _trimmed(chain(io.StringIO(piece), iter(rest.readline, "")), self._separator)
        reader = csv.reader(source, delimiter=self._separator, skipinitialspace=True)
        rows: list[Row] = []
        lines = []
        while (start := reader.line_num) < count:
            row, line = next(reader), self._line + start + 1
            if reader.line_num > start + 1:
                self._check_quotes(row, line)
            if is_blank(row):
                continue
            if len(row) == 1 < self._width or (len(row) == 2 and self._width > 4):
                self._footer.append((line, len(row)))
            elif self._footer:
                raise self._ragged(*self._footer[0])
            elif len(row) < self._width or not is_blank(row[self._width :]):
                raise self._ragged(line, len(row))
            else:
                rows.append(row[: self._width])
                lines.append(line)
        self._line += reader.line_num
        return Batch(text_columns(rows, self._width), np.array(lines, dtype=np.int64))

    def _check_quotes(self, row: Row, line: int) -> None:
        later_lines = (part for cell in row for part in cell.split("\n")[1:])
        if self._width > 2 and any(part.count(self._separator) == self._width - 1 for part in later_lines):
            raise InputError(f"{self._origin}, row {line}: a quote is left open. Close it.")

    def _ragged(self, line: int, length: int) -> InputError:
        return InputError(
            f"{self._origin}, row {line}: {counted(length, 'cell')}, where the table has {self._width}. "
            f'Complete it, quote cells that hold {self._separator!r}, or set "separator" in the mapping.'
        )
