"""Workbooks of each format, from sheets given as {(row, column): text or number}, counted from 0."""

import io
import struct
import zipfile
from itertools import groupby
from xml.sax.saxutils import quoteattr

import xlsxwriter
import xlwt

_OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def _archive(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def _by_row(cells):
    return groupby(sorted(cells), key=lambda place: place[0])


def _fill(add_sheet, sheets):
    for name, cells in sheets.items():
        sheet = add_sheet(name)
        for place, value in cells.items():
            sheet.write(*place, value)


def xlsx(sheets, formatted=False):
    """If `formatted`, each sheet also has a last cell with a format and no value."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        _fill(book.add_worksheet, sheets)
        for sheet in book.worksheets() if formatted else ():
            sheet.write_blank("XFD1048575", None, book.add_format({"bold": True}))
    return file.getvalue()


def xls(sheets):
    file, book = io.BytesIO(), xlwt.Workbook()
    _fill(book.add_sheet, sheets)
    book.save(file)
    return file.getvalue()


def ods(sheets):
    def empty_cells(count):
        return f'<table:table-cell table:number-columns-repeated="{count}"/>' * (count > 0)

    def empty_rows(count):
        row = f'<table:table-row table:number-rows-repeated="{count}">{empty_cells(1024)}</table:table-row>'
        return row * (count > 0)

    content = ""
    for name, cells in sheets.items():
        content, next_row = content + f"<table:table table:name={quoteattr(name)}>", 0
        for row, places in _by_row(cells):
            content, next_row, next_column = (
                content + empty_rows(row - next_row) + "<table:table-row>",
                row + 1,
                0,
            )
            for _, column in places:
                value = cells[row, column]
                kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
                content += empty_cells(column - next_column)
                content += (
                    f"<table:table-cell office:value-type={kind}><text:p>{value}</text:p></table:table-cell>"
                )
                next_column = column + 1
            content += "</table:table-row>"
        content += empty_rows(2**20 - next_row) + "</table:table>"
    return _archive(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content>{content}</office:document-content>",
        }
    )


def xlsb(sheets):
    """Each sheet declares the greatest range, as one with formats in its last cell does."""

    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    def record(kind, body=b""):
        return number(kind) + number(len(body)) + body

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    parts, book, links = {}, b"", ""
    for at, (name, cells) in enumerate(sheets.items(), 1):
        book += record(156, struct.pack("<II", 0, at) + text(f"rId{at}") + text(name))
        links += f'<Relationship Id="rId{at}" Type="{_OFFICE}/worksheet" Target="worksheets/sheet{at}.bin"/>'
        sheet = record(129) + record(148, struct.pack("<4I", 0, 2**20 - 1, 0, 2**14 - 1)) + record(145)
        for row, places in _by_row(cells):
            sheet += record(0, struct.pack("<I13x", row))
            for _, column in places:
                value, start = cells[row, column], struct.pack("<II", column, 0)
                is_text = isinstance(value, str)
                sheet += (
                    record(6, start + text(value)) if is_text else record(5, start + struct.pack("<d", value))
                )
        parts[f"xl/worksheets/sheet{at}.bin"] = sheet + record(146) + record(130)
    main = f'<Relationship Id="rId1" Type="{_OFFICE}/officeDocument" Target="xl/workbook.bin"/>'
    parts["_rels/.rels"] = f"<Relationships>{main}</Relationships>"
    parts["xl/workbook.bin"] = record(131) + record(143) + book + record(144) + record(132)
    parts["xl/_rels/workbook.bin.rels"] = f"<Relationships>{links}</Relationships>"
    return _archive(parts)
