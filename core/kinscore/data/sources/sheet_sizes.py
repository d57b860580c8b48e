"""How far a workbook's sheets reach, found before calamine takes memory for every cell up to the last."""

import re
import struct
import zipfile
from collections.abc import Iterator
from posixpath import basename
from typing import IO
from xml.etree import ElementTree

from kinscore.data.schema.spelling import name_key, quoted
from kinscore.data.sources.limits import MAX_SHEET_CELLS, MAX_STRAY_CELLS, MAX_WORKBOOK_BYTES, check_limit
from kinscore.errors import InputError

Extent = tuple[int, int, int]
"""Rows, columns, and the cells among them that hold something."""
_BLOCK, _LONGEST_TAG = 2**22, 2**16
_XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*(?<!/)><(?!/)""")
_ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)(\s[^<>]*|/?)>")
_ODS_REPEATS = re.compile(rb'number-(?:rows|columns)-repeated="(\d{1,12})"')
_XLSB_RANGE = re.compile(rb"\x94\x01\x10(.{16})", re.DOTALL)


def check_sheet(origin: str, name: str, rows: int, columns: int, filled: int | None = None) -> None:
    is_sparse = filled is not None and 10 * filled < rows * columns
    limit = MAX_STRAY_CELLS if is_sparse else MAX_SHEET_CELLS
    if rows * columns > limit:
        raise InputError(
            f"{origin}: the sheet {quoted(name)} reaches to row {rows:,} and column {columns:,}, which makes "
            f"{rows * columns:,} cells. The limit is {limit:,}{' for a sheet so empty' * is_sparse}. "
            "Delete stray cells outside the table (Ctrl+End goes to the last), or save it as CSV."
        )


def check_workbook(origin: str, file: IO[bytes], only: str | None) -> None:
    """The old .xls format is no archive, and its own limits are low enough."""
    if file.read(2) != b"PK":
        return
    with zipfile.ZipFile(file) as archive:
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        size = sum(part.file_size for part in parts)
        check_limit(origin, size, MAX_WORKBOOK_BYTES, "bytes when unpacked", "Save its table as CSV.")
        names = _sheet_names(archive)
        for part in parts:
            name = names.get(basename(part.filename), basename(part.filename))
            if only is not None and name in names.values() and name_key(name) != name_key(only):
                continue
            with archive.open(part) as content:
                if part.filename == "content.xml":
                    for name, extent in _ods_extents(content).items():
                        check_sheet(origin, name, *extent)
                elif "sheet" in part.filename.lower() and part.filename.endswith(".xml"):
                    check_sheet(origin, name, *_xlsx_extent(content))
                elif "/worksheets/sheet" in part.filename and (used := _XLSB_RANGE.search(content.read(512))):
                    _, last_row, _, last_column = struct.unpack("<4I", used[1])
                    check_sheet(origin, name, last_row + 1, last_column + 1)


def _sheet_names(archive: zipfile.ZipFile) -> dict[str, str]:
    """The name of the sheet in each part of an .xlsx file."""
    try:
        book, links = (
            ElementTree.fromstring(archive.open(part).read(_BLOCK))
            for part in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
    except (KeyError, ElementTree.ParseError):
        return {}
    targets = {link.get("Id"): basename(link.get("Target", "")) for link in links}
    return {
        targets.get(value, ""): sheet.get("name", "")
        for sheet in book.iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _blocks(content: IO[bytes], tag: bytes) -> Iterator[bytes]:
    """The XML in blocks that are cut just before such a tag."""
    rest = b""
    while block := content.read(_BLOCK):
        block = rest + block
        cut = block.rfind(tag, -_LONGEST_TAG)
        block, rest = (block, b"") if cut < 0 else (block[:cut], block[cut:])
        yield block
    yield rest


def _xlsx_extent(content: IO[bytes]) -> Extent:
    rows = columns = filled = 0
    for block in _blocks(content, b"<c "):
        if cells := _XLSX_CELL.findall(block):
            letters, numbers = map(set, zip(*cells, strict=True))
            last = max(letters, key=lambda each: (len(each), each.upper())).upper()
            column = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(last)))
            rows, columns, filled = max(rows, *map(int, numbers)), max(columns, column), filled + len(cells)
    return rows, columns, filled


def _ods_extents(content: IO[bytes]) -> dict[str, Extent]:
    extents: dict[str, Extent] = {}
    name, row, column, height = "", 0, 0, 1
    for block in _blocks(content, b"<"):
        for tag, attributes in _ODS_TAG.findall(block):
            count = int(repeats[1]) if (repeats := _ODS_REPEATS.search(attributes)) else 1
            if tag == b"table":
                named = re.search(rb'table:name="([^"]*)"', attributes)
                name, row = named[1].decode(errors="replace") if named else "", 0
            elif tag == b"table-row":
                row, column, height = row + count, 0, count
            else:
                column += count
                if b"value" in attributes:
                    _, columns, filled = extents.get(name, (0, 0, 0))
                    extents[name] = row, max(columns, column), filled + count * height
    return extents
