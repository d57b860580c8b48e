"""Excel and OpenDocument workbooks."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema.spelling import find, listed, name_key, quoted, suggestion
from kinscore.data.sources.grid import data_rows, find_heading, is_blank, text_columns
from kinscore.data.sources.table import Batch, Table, batch_rows
from kinscore.errors import InputError


def read_excel(path: Path, expected: Collection[str], mapping: SiteMapping) -> Table:
    origin = str(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if mapping.sheet is not None:
                if not (found := find(mapping.sheet, names)):
                    raise InputError(
                        f"{origin} has no sheet {quoted(mapping.sheet)}. {suggestion(mapping.sheet, names)}"
                    )
                names = [names[found[0]]]
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError as error:
        raise InputError(
            f"{origin} cannot be read as a workbook ({error}). Save it again, without a password."
        ) from None
    grids = {name: [[_text(cell) for cell in row] for row in rows] for name, rows in sheets.items() if rows}
    sheet = _choose(origin, grids, expected)
    rows = grids[sheet]
    heading = find_heading(origin, rows[:1000], expected, mapping, None)
    notes = list(heading.notes)
    if len(grids) > 1:
        notes.append(f"{origin}: reading the sheet {quoted(sheet)}.")
    digest = hashlib.sha256()

    def pieces() -> Iterator[Batch]:
        places = [at for at in range(heading.start, len(rows)) if not is_blank(rows[at])]
        width = len(heading.names)
        step = batch_rows(width)
        for start in range(0, len(places), step):
            part = places[start : start + step]
            yield Batch(text_columns([rows[at] for at in part], width), np.array(part, dtype=np.int64) + 1)

    for row in rows:
        digest.update(repr(row).encode())
    batches = data_rows(origin, pieces(), heading, notes)
    return Table(
        origin,
        heading.names,
        batches,
        heading.marks,
        len(rows),
        heading.headed,
        None,
        notes,
        digest.hexdigest,
    )


def _text(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth decimal keeps a true number such as 1.234 from ever being taken for grouped thousands.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    return str(cell)


def _choose(origin: str, grids: dict[str, list[list[str]]], expected: Collection[str]) -> str:
    """The only sheet with content, or the only one with the expected names."""
    if not grids:
        raise InputError(f"{origin} is empty. Export it again.")
    keys = set(map(name_key, expected))
    hits = {
        name: max(len(keys.intersection(map(name_key, row))) for row in rows[:50] or [[]])
        for name, rows in grids.items()
    }
    best = [name for name, count in hits.items() if count == max(hits.values())]
    if len(best) > 1:
        raise InputError(f'{origin} has the sheets {listed(best)}. Name one under "sheet" in the mapping.')
    return best[0]
