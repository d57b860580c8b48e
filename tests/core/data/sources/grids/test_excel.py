import hashlib
import io
import sys
import zipfile
from functools import partial

import pytest

from kinscore.data.mapping import SiteMapping
from kinscore.data.sources.grids import excel
from kinscore.errors import InputError
from tests.workbooks import ods, xls, xlsb, xlsx

SCHEMA = "columns.age = { low = 0, high = 110 }"
TABLE = {(2, 1): "age", (3, 1): 40, (4, 1): 50.5, (9, 1): 60}
ARCHIVES = [xlsx, xlsb, ods]


@pytest.mark.parametrize("write", [*ARCHIVES, xls])
def test_a_sheet_with_a_stray_cell_far_below_is_read(write, read, saved):
    last = 2**16 - 1
    sheets = {"About": {(0, 0): "Notes"}, "Q&A": TABLE | {(last, 1): "n/a?", (2, 3): "last"}}
    with pytest.raises(InputError, match=rf'row {last + 1}, column "age": "n/a\?" is not a number'):
        read(saved(write(sheets), f"a.{write.__name__}"), SCHEMA)


def test_the_empty_rows_of_an_xlsx_sheet_take_no_memory(read, saved, monkeypatch):
    monkeypatch.setattr(excel, "MAX_WORKBOOK_MEMORY", 10**8)
    path = saved(xlsx({"Data": TABLE | {(2**20 - 1, 199): " "}}), "a.xlsx")
    assert read(path, SCHEMA, "skip_rows = 2", strictly=True).x.tolist() == [[40], [50.5], [60]]


@pytest.mark.parametrize("write", [*ARCHIVES, xls])
def test_empty_rows_keep_their_part_in_the_digest(write, saved):
    cells = TABLE | {(2000, 2): "x" * 200}
    table = excel.read_excel(saved(write({"Data": cells}), f"a.{write.__name__}"), SiteMapping(footer=False))
    assert [list(batch.lines) for batch in table.batches] == [[4, 5, 10, 2001]]
    grid = (repr([str(cells.get((row, column), "")) for column in range(3)]) for row in range(2001))
    assert table.fingerprint() == hashlib.sha256("".join(grid).encode()).hexdigest()


def test_cells_that_do_not_state_their_place_stay_where_they_are(read, saved):
    given, edited = (
        zipfile.ZipFile(io.BytesIO(xlsx({"Data": {(0, 0): "age", (5, 0): 40, (8000, 0): 50}}))),
        io.BytesIO(),
    )
    with zipfile.ZipFile(edited, "w") as archive:
        for name in given.namelist():
            archive.writestr(name, given.read(name).replace(b'<c r="A6"', b"<c"))
    assert read(saved(edited.getvalue(), "a.xlsx"), SCHEMA).x.tolist() == [[40], [50]]


@pytest.mark.parametrize("write", ARCHIVES)
def test_a_sheet_with_something_in_its_very_last_cell_is_refused(write, read, saved):
    with pytest.raises(InputError, match=r"limit.*Delete stray cells"):
        read(saved(write({"Data": TABLE | {(2**20 - 1, 2**14 - 1): 1}}), f"a.{write.__name__}"), SCHEMA)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux holds a process to the bound.")
def test_a_workbook_past_the_bound_on_memory_is_refused(read, saved, monkeypatch):
    monkeypatch.setattr(excel, "MAX_WORKBOOK_MEMORY", 10**8)
    with pytest.raises(InputError, match=r"more than the limit of 0\.1 GB of memory"):
        read(saved(xls({"Data": TABLE | {(2**16 - 1, 255): 1}}), "a.xls"), SCHEMA)


@pytest.mark.parametrize("write", [partial(xlsx, formatted=True), xlsb])
def test_formatting_and_other_sheets_do_not_count(write, read, saved):
    path = saved(write({"Data": TABLE, "Notes": {(2**20 - 1, 2**14 - 1): 1}}), "a.xlsx")
    assert read(path, SCHEMA, 'sheet = "data"').x.tolist() == [[40], [50.5], [60]]
