import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from kinscore.data.mapping import SiteMapping
from kinscore.data.sources.readers import open_source
from kinscore.errors import InputError

SAMPLES = Path(__file__).parents[1] / "samples"
NUMBERS = "columns = { dose = { low = -1e4, high = 1e4 }, fat = { low = 0, high = 1e4 } }"
SEX = 'columns.sex = { categories = ["F", "männlich"] }'


def workbook(path, rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
    return path


@pytest.mark.parametrize("mapping", ["", 'decimal = ","'])
def test_a_typed_number_means_the_same_beside_decimal_commas(mapping, read, tmp_path):
    doses, fat = [1.005, 2.5, -0.125, 950], ["1,5", 2.125, "3,25", 4]
    exact = [Decimal("1.005"), Decimal("2.500"), Decimal("-0.125"), Decimal("950")]
    texts = ["1,5", "2,125", "3,25", "4"]
    pl.DataFrame({"dose": exact, "fat": texts}).write_parquet(tmp_path / "a.parquet")
    for source in (
        workbook(tmp_path / "a.xlsx", [["dose", "fat"], *zip(doses, fat, strict=True)]),
        pd.DataFrame({"dose": exact, "fat": fat}),
        tmp_path / "a.parquet",
    ):
        assert read(source, NUMBERS, mapping).x.tolist() == [
            [1.005, 1.5],
            [2.5, 2.125],
            [-0.125, 3.25],
            [950, 4],
        ]


def test_typed_numbers_say_nothing_of_the_decimal_mark_of_text(read, tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["dose", "fat"], [1.5, "1,250"], [2.5, "2,125"]])
    with pytest.raises(InputError, match='"fat", a cell such as "1,234" is read as 1234'):
        read(path, NUMBERS)
    assert read(path, NUMBERS, 'decimal = ","').x.tolist() == [[1.5, 1.25], [2.5, 2.125]]


def test_long_decimals_stay_distinct_identifiers(read):
    frame = pd.DataFrame({"id": [Decimal(10**19 + at) for at in range(3)], "dose": 1.0, "fat": 1.0})
    assert read(frame, 'identifier = "id"\n' + NUMBERS).dataset.rows == 3


@pytest.mark.parametrize(
    ("encoding", "mapping"), [("utf-8", ""), ("cp1252", ""), ("cp850", 'encoding = "cp850"')]
)
def test_bytes_are_text(encoding, mapping, read, tmp_path):
    cells = {"sex": [b"F", "männlich".encode(encoding)], "scan": [b"\x81\xff\0", None]}
    pl.DataFrame(cells).write_parquet(tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", pd.DataFrame(cells)):
        assert read(source, SEX, mapping).x.tolist() == [[1, 0], [0, 1]]


def test_a_duration_is_a_number_of_days(read, tmp_path):
    stays = [datetime.timedelta(days=2, hours=12), datetime.timedelta(days=30)]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["stay", 2.5, 30], book.add_format({"num_format": "[h]:mm"}))
    for source in (
        pl.DataFrame({"stay": stays}),
        pd.DataFrame({"stay": stays}, dtype=object),
        tmp_path / "a.xlsx",
    ):
        assert read(source, "columns.stay = { low = 0, high = 99 }").x.tolist() == [[2.5], [30]]


@pytest.mark.parametrize("code", [-99.9, 99999999])
def test_a_missing_code_is_found_in_single_precision(code, read, tmp_path):
    values = np.array([1.5, code, 3], dtype=np.float32)
    pl.DataFrame({"dose": values}).write_parquet(tmp_path / "a.parquet")
    schema = f"columns.dose = {{ low = -100, high = 9, missing = [{code}] }}"
    for source in (tmp_path / "a.parquet", pd.DataFrame({"dose": values})):
        np.testing.assert_array_equal(read(source, schema).x[:, 0], [1.5, np.nan, 3])


def test_a_parquet_column_of_an_odd_type_matters_only_if_it_is_wanted(read, drafted, tmp_path):
    path = tmp_path / "a.parquet"
    month = pl.Series([600, 601]).ext.to(pl.Extension("pandas.period", pl.Int64, '{"freq": "M"}'))
    far = pl.Series([2**30] * 2, dtype=pl.Int32).cast(pl.Date)
    pl.DataFrame({"month": month, "sex": ["F", "männlich"], "far": far}).write_parquet(path)
    assert read(path, SEX).x.tolist() == [[1, 0], [0, 1]]
    assert 'column "month" cannot be read' in drafted(path, no_label=True, as_given=True)[1]
    with pytest.raises(InputError, match=r'column "month" cannot be read: .*pandas\.period'):
        read(path, "columns.month = { low = 0, high = 999 }")


def test_a_parquet_interval_does_not_keep_the_file_shut(read):
    """DuckDB wrote the file."""
    assert read(SAMPLES / "interval.parquet", "columns.age = { low = 0, high = 9 }").x[:, 0].tolist() == [
        0.5,
        1.5,
        2.5,
    ]


def test_a_time_with_an_offset_has_its_local_date(read):
    """PyArrow wrote the file: 20:00 and 18:00 UTC on 1 January 2024 in +05:30, and text that is not UTF-8."""
    schema = 'columns.seen = { kind = "date", low = 2020-01-01, high = 2030-01-01 }'
    assert read(SAMPLES / "offset.parquet", schema).x.tolist() == [[19_724], [19_723]]


@pytest.fixture
def parts(tmp_path):
    for folder, frame in {
        "sex=F": pl.DataFrame({"dose": [1, 2], "fat": [3, 4]}),
        "sex=m%C3%A4nnlich": pl.DataFrame({"fat": [7.5], "dose": [5.5]}),
        "_temporary": pl.DataFrame({"unfinished": [0]}),
    }.items():
        (tmp_path / "site" / folder).mkdir(parents=True)
        frame.write_parquet(tmp_path / "site" / folder / "part-00000")
    (tmp_path / "site" / "_SUCCESS").touch()
    return tmp_path / "site"


def test_a_folder_of_parquet_parts_is_one_table(parts, read):
    assert read(parts, NUMBERS).x.tolist() == [[1, 3], [2, 4], [5.5, 7.5]]
    assert read(parts, SEX).x.tolist() == [[1, 0], [1, 0], [0, 1]]
    pl.DataFrame({"dose": [1], "ward": [2]}).write_parquet(parts / "sex=F" / "wards.parquet")
    with pytest.raises(InputError, match=r'not parts of one table: only one has "fat", "ward"'):
        read(parts, NUMBERS)
    (parts / "_delta_log").mkdir()
    with pytest.raises(InputError, match="deleted rows"):
        read(parts, NUMBERS)


def test_a_source_that_changes_while_it_is_read_is_refused(parts, tmp_path):
    new = pl.DataFrame({"dose": [9, 9, 9], "fat": [9, 9, 9]})
    for source, path in ((parts, parts / "sex=F" / "part-00001"), (parts / "sex=F" / "part-00000",) * 2):
        table = open_source("site", source, [], SiteMapping())
        new.write_parquet(tmp_path / "new")
        (tmp_path / "new").replace(path)
        with pytest.raises(InputError, match="changed while it was read"):
            list(table.batches)


def test_an_int96_time_out_of_range_is_a_gap(read):
    """PyArrow wrote the file: 2 January 2024, the years 9999 and 1, a gap, and the years 1600 and 2300."""
    schema = 'columns.seen = { kind = "date", low = 1900-01-01, high = 2400-01-01 }'
    np.testing.assert_array_equal(read(SAMPLES / "int96.parquet", schema).x[:, 0], [19_724] + [np.nan] * 5)


@pytest.mark.parametrize("record", [".hoodie", "sex=F/.hoodie_partition_metadata"])
def test_a_hudi_table_is_refused_and_so_is_a_folder_in_it(record, parts, read):
    (parts / record).touch()
    for folder in (parts, parts / "sex=F"):
        with pytest.raises(InputError, match="deleted rows"):
            read(folder, NUMBERS)


@pytest.mark.parametrize("index", ["__index_level_0__", "visit"])
@pytest.mark.parametrize("part", ["a.parquet", "z.parquet"])
def test_parts_may_differ_in_the_index_that_pandas_stored(index, part, parts, read):
    about = {"pandas": json.dumps({"index_columns": [index]})}
    pl.DataFrame({"dose": [8], "fat": [9], index: [5]}).write_parquet(parts / "sex=F" / part, metadata=about)
    assert sorted(read(parts, NUMBERS).x[:, 0]) == [1, 2, 5.5, 8]


@pytest.mark.parametrize(
    "mapping",
    [
        'columns.dose.unit_column = "when"',
        'identifier = "fat"\ndated_by = "when"',
        'columns.fat.name = "when #1"',
    ],
)
def test_one_undecodable_cell_empties_no_column_that_is_used(mapping, read):
    frame = pl.DataFrame({"dose": [1, 2], "fat": [1, 1], "when": [b"1", b"\xff"]})
    with pytest.raises(InputError, match='"when" cannot be read: row 2 is not text in utf-8'):
        read(frame, NUMBERS, mapping, strictly=True)
