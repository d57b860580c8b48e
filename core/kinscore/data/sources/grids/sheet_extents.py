"""Where the cells of a sheet lie in each workbook format, and the same sheet without its empty rows."""

import re
import string
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import unescape
from typing import IO

Gaps = dict[int, int]
"""How many empty rows were taken out above each of the rows that are left, which count from 0."""

_BLOCK, _LONGEST_TAG = 2**22, 2**16
_LETTERS, _DIGITS = string.ascii_letters.encode(), string.digits.encode()
_XLSX_CELL = re.compile(rb"""r=(?<=\sr=)["']([A-Za-z]{1,7}0*+\d{1,10})(?=["'][^<>]*+(?<!/)>\s*<(?!/))""")
_XLSX_UNPLACED_CELL = re.compile(rb"<(?:\w+:)?c(?![^<>]*\sr=)[\s>]")
_ODS_GAP = re.compile(
    rb"<table:table-row(\s[^<>]*)>(?:\s*<table:table-cell(?![^<>]*value)[^<>]*/>)*+\s*</table:table-row>"
)
_ODS_TAG = re.compile(
    _ODS_GAP.pattern + rb"|<table:(table|table-row|table-cell|covered-table-cell)(\s[^<>]*|/?)>"
)
_ODS_REPEATS = re.compile(rb'number-(?:rows|columns)-repeated="(\d{1,12})"')
_XLSB_RECORD = re.compile(rb"([\x80-\xff]?[\0-\x7f])([\x80-\xff]{0,3}[\0-\x7f])")
_XLSB_ROW, _XLSB_VALUES = b"\0", {bytes([kind]) for kind in range(2, 12)}
_XLS_START, _XLS_PASSWORD, _XLS_RANGE, _XLS_RUN = 0x809, 0x2F, 0x200, 0xBD
_XLS_VALUES = {0x06, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E, _XLS_RUN}


@dataclass
class Extent:
    """From A1 to the last cell that holds something."""

    rows: int = 0
    columns: int = 0
    gaps: Gaps = field(default_factory=dict)

    @property
    def kept_rows(self) -> int:
        return self.rows - sum(self.gaps.values())

    @classmethod
    def of(cls, filled_rows: set[int], columns: int) -> "Extent":
        rows = [-1, *sorted(filled_rows)]
        gaps = {at: gap for at in range(len(filled_rows)) if (gap := rows[at + 1] - rows[at] - 1)}
        return cls(rows[-1] + 1, columns, gaps)

    def places(self) -> dict[int, int]:
        """Where each row comes to stand once the gaps are closed."""
        places, row = {}, -1
        for at in range(self.kept_rows):
            row += 1 + self.gaps.get(at, 0)
            places[row] = at
        return places


def _blocks(content: IO[bytes], tag: bytes) -> Iterator[bytes]:
    """XML in blocks that are cut just before such a tag, or failing that before any."""
    rest = b""
    while block := content.read(_BLOCK):
        block = rest + block
        cut = max(block.rfind(tag, -_LONGEST_TAG), 0) or block.rfind(b"<", -_LONGEST_TAG)
        block, rest = (block, b"") if cut < 0 else (block[:cut], block[cut:])
        yield block
    yield rest


def xlsx_extent(content: IO[bytes]) -> Extent:
    rows, columns = set[int](), 0
    for block in _blocks(content, b"<c "):
        cells = b" ".join(_XLSX_CELL.findall(block)).upper()
        rows.update(int(number) - 1 for number in set(cells.translate(None, _LETTERS).split()))
        last = max(
            set(cells.translate(None, _DIGITS).split()), key=lambda each: (len(each), each), default=b""
        )
        columns = max(columns, sum((letter - ord("@")) * 26**at for at, letter in enumerate(reversed(last))))
    return Extent.of(rows, columns)


def xlsx_is_placed(content: IO[bytes]) -> bool:
    """Whether each cell states its place. One that does not cannot be moved."""
    return not any(map(_XLSX_UNPLACED_CELL.search, _blocks(content, b"<c ")))


def xlsx_closed(content: IO[bytes], extent: Extent) -> Iterator[bytes]:
    places = extent.places()

    def moved(cell: re.Match[bytes]) -> bytes:
        return b"%b%d" % (cell[0].rstrip(_DIGITS), places[int(cell[1].lstrip(_LETTERS)) - 1] + 1)

    return (_XLSX_CELL.sub(moved, block) for block in _blocks(content, b"<c "))


def ods_extents(content: IO[bytes]) -> dict[str, Extent]:
    extents: dict[str, Extent] = {}
    extent, row, kept, column, gaps = Extent(), 0, 0, 0, Gaps()
    for block in _blocks(content, b"<table:table-row"):
        for gap, tag, attributes in _ODS_TAG.findall(block):
            count = int(repeats[1]) if (repeats := _ODS_REPEATS.search(gap or attributes)) else 1
            if gap:
                row, gaps[kept] = row + count, gaps.get(kept, 0) + count
            elif tag == b"table":
                extent, row, kept, gaps = Extent(), 0, 0, {}
                named = re.search(rb'table:name="([^"]*)"', attributes)
                extents[unescape(named[1].decode(errors="replace")) if named else ""] = extent
            elif tag == b"table-row":
                row, kept, column = row + count, kept + count, 0
            else:
                column += count
                if b"value" in attributes:
                    extent.rows, extent.columns = row, max(extent.columns, column)
                    extent.gaps |= gaps
                    gaps = {}
    return extents


def ods_closed(content: IO[bytes]) -> Iterator[bytes]:
    return (_ODS_GAP.sub(b"", block) for block in _blocks(content, b"<table:table-row"))


def xlsb_records(content: IO[bytes]) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each record's kind, its whole header and its body, as [MS-XLSB] lays them out."""
    block, at = b"", 0
    while True:
        if len(block) - at < _LONGEST_TAG:
            block, at = block[at:] + content.read(_BLOCK), 0
        if not (header := _XLSB_RECORD.match(block, at)):
            return
        kind, size = header.groups()
        start = header.end()
        at = start + (size[0] if len(size) == 1 else sum((b & 127) << 7 * i for i, b in enumerate(size)))
        if at > len(block):
            block += content.read(at - len(block))
        yield kind, header[0], block[start:at]


def xlsb_extent(content: IO[bytes]) -> Extent:
    rows, row, columns = set[int](), 0, 0
    for kind, _, body in xlsb_records(content):
        if kind in _XLSB_VALUES:
            rows.add(row)
            columns = max(columns, int.from_bytes(body[:4], "little") + 1)
        elif kind == _XLSB_ROW:
            row = int.from_bytes(body[:4], "little")
    return Extent.of(rows, columns)


def xlsb_closed(content: IO[bytes], extent: Extent) -> Iterator[bytes]:
    places = extent.places()
    for kind, header, body in xlsb_records(content):
        if kind == _XLSB_ROW and (row := int.from_bytes(body[:4], "little")) in places:
            body = places[row].to_bytes(min(len(body), 4), "little") + body[4:]
        yield header + body


def xls_extents(stream: bytes) -> Iterator[tuple[Extent, Extent]]:
    """Each sheet's extent and the one that it declares, from the records that [MS-XLS] lays out."""
    at, rows, columns, declared = 0, 0, 0, Extent()
    while at + 18 <= len(stream):
        kind, size, row, column = struct.unpack_from("<4H", stream, at)
        if kind in _XLS_VALUES:
            run = (size - 6) // 6 if kind == _XLS_RUN else 1
            rows, columns = max(rows, row + 1), max(columns, column + run)
        elif kind == _XLS_RANGE and size == 14:
            declared = Extent(*struct.unpack_from("<4xI2xH", stream, at + 4))
        elif kind == _XLS_START:
            yield Extent(rows, columns), declared
            rows = columns = 0
        elif kind == _XLS_PASSWORD:
            return
        at += 4 + size
    yield Extent(rows, columns), declared
