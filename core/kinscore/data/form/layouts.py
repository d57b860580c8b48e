"""How a file holds its table: a text's encoding and separator, a workbook's sheet, a database's table."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

from kinscore.data.form.bounds import TOP_ROWS, bounds
from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.numerals import readings
from kinscore.data.schema.spelling import name_key
from kinscore.data.sources.formats import FORMATS
from kinscore.data.sources.grids.delimited import Delimited, StrayQuoteError
from kinscore.data.sources.grids.grid import Row, filled, spelt
from kinscore.data.sources.grids.text import MARKED, TextFile, UndecodableError, blocks, unicode_form
from kinscore.data.sources.limits import check_columns
from kinscore.data.sources.table import stated_or_only
from kinscore.errors import InputError

_CONTROLS = re.compile("[\x01-\x08\x0e-\x19]")
"""Text has next to none of them."""
_SEPARATORS = "\t;,| "
_SNIFFED = 2**14
_HEAD_PIECES = 4
_NAME_ROWS = 50


def detected(content: Iterable[bytes]) -> str:
    """The encoding of bytes that are not UTF-8."""
    from chardetng_py import EncodingDetector

    detector = EncodingDetector()
    for block in content:
        detector.feed(block, last=False)
    detector.feed(b"", last=True)
    return str(detector.guess(tld=None, allow_utf8=False)).replace("windows-", "cp")


def text_layout(path: Path, expected: Collection[str], mapping: SiteMapping) -> SiteMapping:
    if mapping.encoding:
        return _rows_layout(path, expected, mapping)
    form, start = unicode_form(path), next(blocks(path), b"")[:4096]
    letters = start.decode(form if form in MARKED else "latin-1", "replace")
    if len(_CONTROLS.findall(letters)) > len(letters) / 50:
        known = ", ".join(kind.name for kind in FORMATS)
        raise InputError(f"{path} is not a table. kinscore reads {known}, and folders of images.")
    try:
        return _rows_layout(path, expected, mapping.completed(encoding=form))
    except UndecodableError as as_unicode:
        if form != "utf-8":
            raise
        try:
            return _rows_layout(path, expected, mapping.completed(encoding=detected(blocks(path))))
        except UndecodableError:
            raise as_unicode from None  # It says more than the row at which a wrong guess fails.


def _rows_layout(path: Path, expected: Collection[str], mapping: SiteMapping) -> SiteMapping:
    if mapping.separator is None:
        _, start = next(TextFile(path, mapping).pieces(), (1, ""))
        mapping = mapping.completed(separator=_separator(start, expected))
    text = Delimited(path, mapping)
    try:
        pieces = text.pieces()
        first = list(islice(pieces, _HEAD_PIECES))
        last = deque(chain(first, pieces), 2)
    except StrayQuoteError:
        return _rows_layout(path, expected, mapping.completed(stray_quotes=True))
    head = list(islice(filled(text.rows(first)), TOP_ROWS))
    check_columns(path, max((len(row) for _, row in head), default=0))
    tail = deque(filled(text.rows(last)), TOP_ROWS)
    keys = bounds(str(path), head, list(tail), expected, mapping, is_ended=text.file.is_ended)
    return mapping.completed(**keys)


def _separator(text: str, expected: Collection[str]) -> str:
    """The one that Excel's first line declares, or that shows most of the names. Else CleverCSV tells."""
    if declared := re.match(r'"?sep=([\t !#-~])"? *\n', text):
        return declared[1]
    lines = text.replace('"', "").split("\n", _NAME_ROWS)[:-1]
    present = {each: (line.split(each) for line in lines) for each in _SEPARATORS if each in text[:_SNIFFED]}
    likely = _best(present, expected)
    if len(likely) > 1:
        from clevercsv import Detector

        if (dialect := Detector().detect(text[:_SNIFFED].replace("\0", ""), likely)) is not None:
            return dialect.delimiter or ","
    return likely[0] if likely and (likely != [" "] or " " in lines[0].strip()) else ","


def _best(tops: Mapping[str, Iterable[Row]], expected: Collection[str]) -> list[str]:
    """Those that have most of the expected names in one of their rows."""
    keys = {name_key(name) for name in expected if not readings(name)}
    if len(tops) < 2 or not keys:
        return list(tops)
    hits = {
        name: max((len(keys.intersection(map(name_key, map(spelt, row)))) for row in rows), default=0)
        for name, rows in tops.items()
    }
    return [name for name in tops if hits[name] == max(hits.values())]


def _chosen(
    path: Path, noun: str, tops: Mapping[str, Sequence[Row]], expected: Collection[str]
) -> str | None:
    """The sheet or table that has the expected names, where there are several."""
    return stated_or_only(str(path), noun, _best(tops, expected), None) if len(tops) > 1 else None


def sheet_layout(path: Path, expected: Collection[str], mapping: SiteMapping) -> SiteMapping:
    from kinscore.data.sources.grids.excel import Workbook

    with Workbook(path) as book:
        if mapping.sheet is None and len(book.names) > 1:
            tops = {name: [row for _, row in book.sheet(name, _NAME_ROWS)[2]] for name in book.names}
            tops = {name: rows for name, rows in tops.items() if rows}
            mapping = mapping.completed(sheet=_chosen(path, "sheet", tops, expected))
        lines = filled(book.sheet(book.chosen(mapping.sheet))[2])
        head = list(islice(lines, TOP_ROWS))
        tail = list(deque(chain(head, lines), TOP_ROWS))
    return mapping.completed(**bounds(str(path), head, tail, expected, mapping))


def database_layout(path: Path, expected: Collection[str], mapping: SiteMapping) -> SiteMapping:
    from kinscore.data.sources.databases.sqlite import columns_by_table

    if mapping.table is not None:
        return mapping
    tops = {name: [columns] for name, columns in columns_by_table(path).items()}
    return mapping.completed(table=_chosen(path, "table", tops, expected))
