import hashlib
import io
import re
import struct
import zipfile

import pytest

from kinscore.data.mapping import SiteMapping
from kinscore.data.sources.grids import excel, sheet_extents, sheet_sizes
from kinscore.errors import InputError
from tests.workbooks import ods, xls, xlsb, xlsx

SCHEMA = "columns.age = { low = 0, high = 110 }"
TABLE = {(2, 1): "age", (3, 1): 40, (4, 1): 50.5, (9, 1): 60}
ARCHIVES = [xlsx, xlsb, ods]


@pytest.mark.parametrize("write", [*ARCHIVES, xls])
def test_a_wide_sheet_with_a_stray_cell_in_its_last_row_is_read(write, read, saved):
    last = 2**16 - 1 if write is xls else 2**20 - 1
    sheets = {"About": {(0, 0): "Notes"}, "Q&A": TABLE | {(last, 1): "n/a?", (2, 59): "last"}}
    with pytest.raises(InputError, match=rf'row {last + 1}, column "age": "n/a\?" is not a number'):
        read(saved(write(sheets), f"a.{write.__name__}"), SCHEMA)


@pytest.mark.parametrize("write", ARCHIVES)
@pytest.mark.parametrize("block", [150, 2**22])
def test_empty_rows_that_are_never_loaded_keep_their_part_in_the_digest(write, block, saved, monkeypatch):
    monkeypatch.setattr(sheet_sizes, "_WORTH_CLOSING", 0)
    monkeypatch.setattr(sheet_extents, "_BLOCK", block)
    cells = TABLE | {(2000, 2): "x" * 200}
    path = saved(write({"Data": cells}), f"a.{write.__name__}")
    table = excel.read_excel(path, ["age"], SiteMapping(footer=False))
    assert (table.rows, [list(batch.lines) for batch in table.batches]) == (5, [[4, 5, 10, 2001]])
    grid = (repr([str(cells.get((row, column), "")) for column in range(3)]) for row in range(2001))
    assert table.fingerprint() == hashlib.sha256("".join(grid).encode()).hexdigest()


def test_cells_that_do_not_state_their_place_stay_where_they_are(read, saved, monkeypatch):
    monkeypatch.setattr(sheet_sizes, "_WORTH_CLOSING", 0)
    given, edited = (
        zipfile.ZipFile(io.BytesIO(xlsx({"Data": {(0, 0): "age", (5, 0): 40, (8, 0): 50}}))),
        io.BytesIO(),
    )
    with zipfile.ZipFile(edited, "w") as archive:
        for name in given.namelist():
            archive.writestr(name, given.read(name).replace(b'<c r="A6"', b"<c"))
    assert read(saved(edited.getvalue(), "a.xlsx"), SCHEMA).x.tolist() == [[40], [50]]


@pytest.mark.parametrize("write", ARCHIVES)
@pytest.mark.parametrize(
    ("strays", "message"),
    [
        ({(2**20 - 1, 2**14 - 1): 1}, "row 1,048,576 and column 16,384.*limit is 1,000,000,000"),
        ({(row, 99): 1 for row in range(51)}, "row 51 and column 100.*limit is 5,000"),
    ],
)
def test_a_sheet_past_a_limit_is_refused_before_it_is_loaded(
    write, strays, message, read, saved, monkeypatch
):
    monkeypatch.delattr(excel, "CalamineWorkbook")
    monkeypatch.setattr(sheet_sizes, "MAX_SHEET_CELLS", 5000)
    with pytest.raises(InputError, match=f'sheet "Data" reaches to {message}'):
        read(saved(write({"Data": TABLE | strays}), f"a.{write.__name__}"), SCHEMA)


def test_the_sheets_of_an_xls_file_count_together(read, saved, monkeypatch):
    monkeypatch.delattr(excel, "CalamineWorkbook")
    sheets = {name: {(2**16 - 1, 253 + at): at for at in range(3)} for name in "abc"}
    with pytest.raises(InputError, match=r"50,331,648 cells .* limit is 50,000,000"):
        read(saved(xls(sheets), "a.xls"), SCHEMA)


def test_an_xls_file_that_declares_too_much_is_refused(read, saved):
    content = re.sub(rb"(?s)(?<=\0\x02\x0e\0.{4}).{4}", struct.pack("<I", 2**32 - 1), xls({"Data": TABLE}))
    with pytest.raises(InputError, match="limit is 50,000,000"):
        read(saved(content, "a.xls"), SCHEMA)


@pytest.mark.parametrize("write", [xlsx, xlsb])
def test_formatting_and_other_sheets_do_not_count(write, read, saved):
    path = saved(write({"Data": TABLE, "Notes": {(2**20 - 1, 2**14 - 1): 1}}), f"a.{write.__name__}")
    assert read(path, SCHEMA, 'sheet = "data"').x.tolist() == [[40], [50.5], [60]]
