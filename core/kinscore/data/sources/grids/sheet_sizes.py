"""Keeping a workbook small enough for calamine, which takes memory for every cell up to a sheet's last."""

import io
import zipfile
from collections.abc import Iterable
from functools import partial
from posixpath import basename
from typing import IO
from xml.etree import ElementTree

from kinscore.data.schema.spelling import name_key, quoted
from kinscore.data.sources.grids import sheet_extents as extents
from kinscore.data.sources.grids.sheet_extents import Extent, Gaps
from kinscore.data.sources.limits import MAX_SHEET_CELLS, MAX_SHEET_REACH, MAX_WORKBOOK_BYTES, check_limit
from kinscore.errors import InputError

_BLOCK = 2**22
_WORTH_CLOSING = 1_000_000
"""Cells in a sheet's empty rows."""
_XLSB_SHEET = b"\x9c\x01"
_WAY_OUT = "Delete stray cells outside the table (Ctrl+End goes to the last), or save it as CSV."


def bounded(origin: str, file: IO[bytes], only: str | None) -> tuple[IO[bytes], dict[str, Gaps]]:
    """The workbook, less the empty rows of sheets that have many, and where those rows stood."""
    check_limit(origin, file.seek(0, io.SEEK_END), MAX_WORKBOOK_BYTES, "bytes", "Save its table as CSV.")
    file.seek(0)
    if file.read(2) != b"PK":
        _check_xls(origin, file)
        return file, {}
    with zipfile.ZipFile(file) as archive:
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        size = sum(part.file_size for part in parts)
        check_limit(origin, size, MAX_WORKBOOK_BYTES, "bytes when unpacked", "Save its table as CSV.")
        is_ods = "content.xml" in archive.namelist()
        closed, gaps = _closed_ods(origin, archive) if is_ods else _closed_sheets(origin, archive, only)
        if not closed:
            return file, {}
        smaller = io.BytesIO()
        with zipfile.ZipFile(smaller, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
            for name in dict.fromkeys(part.filename for part in parts):
                with archive.open(name) as content, copy.open(name, "w") as target:
                    target.writelines(closed.get(name) or iter(partial(content.read, _BLOCK), b""))
        return smaller, gaps


def check_sheet(origin: str, name: str, extent: Extent) -> None:
    for rows, limit, which in (
        (extent.rows, MAX_SHEET_REACH, ""),
        (extent.kept_rows, MAX_SHEET_CELLS, " in rows that hold something" * bool(extent.gaps)),
    ):
        if rows * extent.columns > limit:
            raise InputError(
                f"{origin}: the sheet {quoted(name)} reaches to row {extent.rows:,} and column "
                f"{extent.columns:,}, which makes {rows * extent.columns:,} cells{which}. "
                f"The limit is {limit:,}. {_WAY_OUT}"
            )


def _check_together(origin: str, cells: int) -> None:
    """calamine loads all the sheets of an .xls or .ods file at once."""
    check_limit(origin, cells, MAX_SHEET_CELLS, "cells up to the last of each sheet", _WAY_OUT)


def _is_worth_closing(extent: Extent) -> bool:
    return (extent.rows - extent.kept_rows) * extent.columns > _WORTH_CLOSING


def _check_xls(origin: str, file: IO[bytes]) -> None:
    import olefile

    file.seek(0)
    if file.read(len(olefile.MAGIC)) != olefile.MAGIC:
        return
    container, cells = olefile.OleFileIO(file), 0
    for name in filter(container.exists, ("Workbook", "Book")):
        for extent, declared in extents.xls_extents(container.openstream(name).read()):
            cells += extent.rows * extent.columns
            _check_together(origin, max(cells, declared.rows * declared.columns))


def _closed_ods(origin: str, archive: zipfile.ZipFile) -> tuple[dict[str, Iterable[bytes]], dict[str, Gaps]]:
    sheets = extents.ods_extents(archive.open("content.xml"))
    for name, extent in sheets.items():
        check_sheet(origin, name, extent)
    _check_together(origin, sum(extent.kept_rows * extent.columns for extent in sheets.values()))
    if not any(map(_is_worth_closing, sheets.values())):
        return {}, {}
    gaps = {name: extent.gaps for name, extent in sheets.items()}
    return {"content.xml": extents.ods_closed(archive.open("content.xml"))}, gaps


def _closed_sheets(
    origin: str, archive: zipfile.ZipFile, only: str | None
) -> tuple[dict[str, Iterable[bytes]], dict[str, Gaps]]:
    names, closed, gaps = _sheet_names(archive), dict[str, Iterable[bytes]](), dict[str, Gaps]()
    for part in archive.namelist():
        name, is_binary = names.get(basename(part)), part.endswith(".bin")
        if name is None and not ("sheet" in part.lower() and part.endswith(".xml")):
            continue
        if name and only is not None and name_key(name) != name_key(only):
            continue
        extent = (extents.xlsb_extent if is_binary else extents.xlsx_extent)(archive.open(part))
        if _is_worth_closing(extent):
            if name and (is_binary or extents.xlsx_is_placed(archive.open(part))):
                close = extents.xlsb_closed if is_binary else extents.xlsx_closed
                closed[part], gaps[name] = close(archive.open(part), extent), extent.gaps
            else:
                extent.gaps = {}
        check_sheet(origin, name or basename(part), extent)
    return closed, gaps


def _sheet_names(archive: zipfile.ZipFile) -> dict[str, str]:
    """The name of the sheet in each part of an .xlsx or .xlsb file."""
    kind = "bin" if "xl/workbook.bin" in archive.namelist() else "xml"
    try:
        book, links = (
            archive.open(part).read(_BLOCK)
            for part in (f"xl/workbook.{kind}", f"xl/_rels/workbook.{kind}.rels")
        )
        targets = {link.get("Id"): basename(link.get("Target", "")) for link in ElementTree.fromstring(links)}
        named = _xlsb_names(book) if kind == "bin" else _xlsx_names(book)
        return {targets.get(link, ""): name for link, name in named}
    except (KeyError, ElementTree.ParseError):
        return {}


def _xlsx_names(book: bytes) -> Iterable[tuple[str, str]]:
    for sheet in ElementTree.fromstring(book).iterfind(".//{*}sheet"):
        yield from ((value, sheet.get("name", "")) for key, value in sheet.items() if key.endswith("}id"))


def _xlsb_names(book: bytes) -> Iterable[tuple[str, str]]:
    for kind, _, body in extents.xlsb_records(io.BytesIO(book)):
        if kind == _XLSB_SHEET:
            end = 12 + 2 * int.from_bytes(body[8:12], "little")
            yield body[12:end].decode("utf-16-le"), body[end + 4 :].decode("utf-16-le")
