import csv
import datetime
import gzip
import io
import lzma
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlalchemy
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from kinscore.data.form.guessing import guess_form, naming_completion
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.source import SqlSource, site_name
from kinscore.data.sources.readers import open_source
from kinscore.errors import InputError

SCHEMA = """
order = ["income", "blood_fat", "ward", "dead"]
label = { name = "dead", classes = [0, 1] }
[columns]
income = { low = 0, high = 1e6 }
blood_fat = { low = -5, high = 5 }
ward = { categories = ["Süd", "north"] }
"""
HEADER = "income,blood_fat,ward,dead\n"
BODY = "12000,1.5,Süd,0\n950,-0.25,north,1\n104500,,north,0\n7,3.125,Süd,1\n"
CLEAN = HEADER + BODY
X = [[12000, 1.5, 1, 0], [950, -0.25, 0, 1], [104500, np.nan, 0, 1], [7, 3.125, 1, 0]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
INDEXED = "".join(f"{at},{line}\n" for at, line in enumerate(BODY.splitlines()))

RESAVED = {
    "decimal commas": GERMAN,
    "thousands with points": GERMAN.replace("12000", "12.000").replace("104500", "104.500"),
    "thousands with commas": CLEAN.replace("12000", '"12,000"').replace("104500", '"104,500"'),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252, padded with zeros": CLEAN.encode("cp1252") + bytes(90),
    "Windows-1252 from DOS": CLEAN.encode("cp1252") + b"\x1a",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "xz": lzma.compress(CLEAN.encode()),
    "title": "Export of ward data, 2024\n\n" + CLEAN,
    "padded title": "Export,,,\nRows:,4,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "units": HEADER + "EUR,mmol/l,,\n" + BODY,
    "pandas index": "," + HEADER + INDEXED,
    "R row names": HEADER + INDEXED,
    "empty rows": CLEAN.replace("\n950", "\n\n,,,\n  \n950") + ",,,\n\n",
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after each data row": HEADER + BODY.replace("\n", ",\n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.upper().replace("BLOOD_FAT", "Blood Fat"),
    "reversed": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "decimal labels": CLEAN.replace(",0\n", ",0.0\n").replace(",1\n", ",1.0\n"),
    "truth labels": CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",true\n"),
    **{word: CLEAN.replace(",,", f",{word},") for word in ("NA", "?", "NULL", "nan", "#N/A")},
    "totals": CLEAN + "Total,4.375,,2\n",
    "footnotes": CLEAN + "Total,4.375,,2\nSource: the ward book,,,\n(4 rows)\n",
    "numpy header": "# " + CLEAN,
    "joined files": CLEAN.replace("104500", HEADER + "104500"),
    "no last line end": CLEAN.rstrip(),
}


def assert_is_the_table(found):
    np.testing.assert_array_equal(found.x, X)
    assert (found.y, found.position) == ([0, 1, 0, 1], [0, 1, 2, 3])


@pytest.mark.parametrize("way", RESAVED)
def test_a_resaved_file_gives_the_same_rows_and_the_same_draft(way, read, saved, drafted):
    path = saved(RESAVED[way])
    assert_is_the_table(read(path, SCHEMA))
    schema, _ = drafted(saved(CLEAN, "clean.csv"), path, label="dead")
    assert (schema.width, len(schema.label.classes)) == (5, 2)


@pytest.mark.parametrize("way", RESAVED)
def test_what_was_guessed_reads_the_same_rows_when_a_mapping_states_it(way, read, saved):
    path = saved(RESAVED[way])
    mapping = guess_form("site", path, ["income"], SiteMapping()).mapping
    assert None not in (
        mapping.encoding,
        mapping.separator,
        mapping.header,
        mapping.skip_rows,
        mapping.decimal,
    )
    assert len(mapping.footer_rows) == {"totals": 1, "footnotes": 3}.get(way, 0)
    assert_is_the_table(read(path, SCHEMA, mapping.to_toml(), strictly=True))


@pytest.mark.parametrize("way", RESAVED)
def test_without_a_stated_form_a_file_is_read_rightly_or_its_refusal_names_the_command(way, read, saved):
    path, schema = saved(RESAVED[way]), Schema.from_toml(SCHEMA, "")
    try:
        with naming_completion("site", path, schema, SiteMapping()):
            assert_is_the_table(read(path, SCHEMA, strictly=True))
    except InputError as error:
        assert "kinscore site complete" in str(error)
        assert way not in ("CRLF", "byte-order mark", "UTF-32", "gzip", "pandas index", "empty rows")


def test_a_file_without_a_header_takes_its_names_from_the_schema(read, saved, drafted):
    assert_is_the_table(read(saved(BODY), SCHEMA))
    assert_is_the_table(read(saved(BODY.replace("\n", ",\n")), SCHEMA))
    schema, _ = drafted(saved(CLEAN), label="dead")
    np.testing.assert_array_equal(read(saved(BODY), schema).x, read(saved(CLEAN), schema).x)
    with pytest.raises(InputError, match=r'5 columns, but "order" names 4'):
        read(saved(INDEXED), SCHEMA)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        (HEADER, "a header but no rows"),
        (CLEAN.replace("950,-0.25,north,1", "950,-0.25,1"), "row 3: 3 cells, where the table has 4"),
        (CLEAN.replace("950,", "9,50,"), "row 3: 5 cells"),
        (CLEAN.replace("950,", "9,50,").replace("104500,,", "104500,"), "row 3: 5 cells"),
        (CLEAN + "15,2.", "row 6: 2 cells"),
        (CLEAN + '1,1,north,"0\n2,2,north,1\n', "row 6: a quote is left open"),
        (CLEAN.replace("-0.25", "n/a?"), r'row 3, column "blood_fat": "n/a\?" is not a number'),
        (CLEAN.replace("-0.25", "-inf"), 'row 3, column "blood_fat": "-inf" is infinite'),
        (CLEAN.replace("-0.25", "25%"), 'carries a unit.*unit = "%"'),
        (CLEAN.replace("-0.25", '"0,25"'), "another decimal mark"),
        (
            "income;blood_fat;ward;dead\n1.234;1;north;0\n2.345;2;north;1\n",
            '"income", a cell such as "1.234" is read as 1234',
        ),
        (CLEAN.replace("dead", "deadd"), 'no label column "dead". Did you mean "deadd"'),
        (CLEAN.replace("ward", "income"), 'columns 1 and 3 are both named "income"'),
        (CLEAN.replace("north,1", "north,2"), 'row 3, column "dead": "2" is not a class'),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot be read"),
        (bytes(range(256)), "is not a table"),
        (b"PAR1 and no more", "not a whole Parquet file"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
    ],
)
def test_a_faulty_file_is_refused_by_name_and_cause(content, message, read, saved):
    with pytest.raises(InputError, match=rf"site\.csv.*{message}"):
        read(saved(content), SCHEMA)


def test_the_mapping_settles_an_ambiguous_decimal_mark(read, saved):
    path = saved("income;blood_fat;ward;dead\n1.234;1;north;0\n2.345;2;north;1\n")
    assert read(path, SCHEMA, 'decimal = ","').x[:, 0].tolist() == [1234, 2345]
    assert read(path, SCHEMA, 'decimal = "."').x[:, 0].tolist() == [1.234, 2.345]


def test_a_late_accent_decides_the_encoding_of_the_whole_file(read, saved):
    found = read(saved((HEADER + "1,1,north,0\n" * 20_000 + "1,1,Süd,1\n").encode("cp1252")), SCHEMA)
    assert found.x[-1].tolist() == [1, 1, 1, 0]
    assert "read as cp1252" in found.warnings


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_outranks_the_mapping(encoding, read, saved):
    assert_is_the_table(read(saved(CLEAN.encode(encoding)), SCHEMA, 'encoding = "cp1252"'))


@pytest.mark.parametrize("mark", [b"\xff\xfe", b"\xef\xbb\xbf"])
def test_a_row_that_starts_like_a_byte_order_mark_does_not_outrank_the_mapping(mark, read, saved):
    first_block = b"note,age\n".ljust(2**16 - len(",40\n"), b"x") + b",40\n"
    path = saved(first_block + mark + b",50\n" + b"caf\xe9,60\n")
    found = read(path, "columns.age = { low = 0, high = 110 }", 'encoding = "cp1252"')
    assert found.x[:, 0].tolist() == [40, 50, 60]


@pytest.mark.parametrize("note", [b"\x81", b"caf\xc3", "Москва".encode("cp1251")])
@pytest.mark.parametrize("row", [2, 9002])
def test_bytes_that_do_not_decode_as_stated_are_an_error_with_their_row(note, row, read, saved, monkeypatch):
    monkeypatch.setattr("kinscore.data.sources.grids.text.BLOCK", 4099)
    lines = [b"age,note\n", *["40,décédé\n".encode()] * 9000]
    lines.insert(row - 1, b"50,%b\n" % note)
    with pytest.raises(InputError, match=f"row {row} is not text in utf-8"):
        read(saved(b"".join(lines)), "columns.age = { low = 0, high = 110 }", 'encoding = "utf-8"')


def test_a_first_row_of_data_cannot_declare_the_encoding_of_the_rest(read, saved):
    with pytest.raises(InputError, match="is marked as utf-8-sig"):
        read(saved(b"\xef\xbb\xbf" + BODY.encode("cp1252")), SCHEMA, 'encoding = "cp1252"\nheader = false')


def cells_of(path, expected):
    table = open_source("site", path, [], guess_form("site", path, expected, SiteMapping()).mapping)
    return [list(row) for batch in table.batches for row in zip(*batch.columns, strict=True)], table.names


@given(
    cells=st.lists(st.text('ab,;"\n é', max_size=6).map(lambda text: f"x{text}"), min_size=2, max_size=12),
    separator=st.sampled_from(",;\t|"),
    piece=st.integers(1, 80),
)
def test_cells_survive_wherever_a_piece_ends(tmp_path_factory, cells, separator, piece):
    rows = [[str(at), cell, "1", "2", "3", "4", "5", "6"] for at, cell in enumerate(cells)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([list("abcdefgh"), *rows])
    path = tmp_path_factory.getbasetemp() / "pieces.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kinscore.data.sources.grids.text.BLOCK", piece)
        table = open_source("site", path, [], SiteMapping(separator=separator))
        assert [list(row) for batch in table.batches for row in zip(*batch.columns, strict=True)] == rows


@given(st.text('01a,;."\n\t -', max_size=40))
def test_any_text_is_read_or_refused_without_a_crash(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text)
    try:
        rows, names = cells_of(path, [])
        assert all(len(row) == len(names) for row in rows)
    except InputError as error:
        assert "any.csv" in str(error)


@pytest.fixture
def frame():
    return pl.read_csv(CLEAN.encode())


def test_frames_and_parquet_give_the_same_rows(read, frame, tmp_path):
    typed = frame.with_columns(pl.col("dead").cast(pl.Boolean), pl.col("ward").cast(pl.Categorical))
    typed.write_parquet(tmp_path / "site [1].parquet")
    pandas = pd.read_csv(io.StringIO(CLEAN))
    nullable = pandas.convert_dtypes().astype({"ward": "category"})
    for source in (frame, typed.lazy(), tmp_path / "site [1].parquet", pandas, nullable):
        assert_is_the_table(read(source, SCHEMA))


def test_arrays_and_npz_take_the_schemas_columns_in_order(read, frame, tmp_path):
    x, y = np.array([line.split(",")[:3] for line in BODY.splitlines()]), np.array([0.0, 1, 0, 1])
    np.savez(tmp_path / "site.npz", X=x, y=y)
    for source in ((x, y), tmp_path / "site.npz", (frame.drop("dead"), frame["dead"])):
        assert_is_the_table(read(source, SCHEMA))
    with pytest.raises(InputError, match="one label for each row"):
        read((x, y[:3]), SCHEMA)


def test_an_npz_is_never_unpickled(read, tmp_path):
    np.savez(tmp_path / "site.npz", x=np.array([[{}]], dtype=object), y=[0])
    with pytest.raises(InputError, match="never unpickled"):
        read(tmp_path / "site.npz", SCHEMA)


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(read, frame, tmp_path):
    path = tmp_path / "site.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("About").write(0, 0, "Exported for the study")
        for name in ("Data", "Copy"):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["Ward data", datetime.date(2024, 1, 1)])
            for at, row in enumerate([frame.columns, *frame.rows()], 2):
                sheet.write_row(at, 1, row)
    with pytest.raises(InputError, match='sheets "Data", "Copy"'):
        read(path, SCHEMA)
    assert_is_the_table(read(path, SCHEMA, 'sheet = "data"'))


def assert_query_gives_the_table(url, frame, read):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE TABLE wards (n int, income numeric, blood_fat float, ward text, dead int)"
        )
        insert = sqlalchemy.text("INSERT INTO wards VALUES (:n, :income, :blood_fat, :ward, :dead)")
        connection.execute(insert, frame.with_row_index("n").to_dicts())
    query = (
        "SELECT income, blood_fat, ward, dead = 1 AS dead FROM wards WHERE ward NOT LIKE '%:x' ORDER BY n;"
    )
    assert_is_the_table(read(SqlSource(url, query), SCHEMA))
    for query, message in [
        ("SELECT * FROM absent", "failed.*absent"),
        ("SELECT * FROM wards WHERE n < 0", "no rows"),
        ("DELETE FROM wards", "failed"),
        ("DROP TABLE wards", "failed"),
    ]:
        with pytest.raises(InputError, match=message):
            read(SqlSource(url, query), SCHEMA)
    with engine.begin() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM wards").scalar() == 4
        connection.exec_driver_sql("DROP TABLE wards")


def test_a_query_on_sqlite(read, frame, tmp_path):
    with pytest.raises(InputError, match="no database file"):
        read(SqlSource(f"sqlite:///{tmp_path}/site.db", "SELECT 1"), SCHEMA)
    with closing(sqlite3.connect(tmp_path / "site.db")):
        assert_query_gives_the_table(f"sqlite:///{tmp_path}/site.db", frame, read)


def test_a_query_on_postgresql(read, frame, postgres_url):
    assert_query_gives_the_table(postgres_url, frame, read)


def test_a_password_is_never_shown(read):
    source = SqlSource("postgresql//ann:hunter2@", "SELECT 1")
    with pytest.raises(InputError) as raised:
        read(source, SCHEMA)
    assert "hunter2" not in f"{raised.value} {source!r}"


@pytest.mark.parametrize(
    ("path", "name"),
    [("a/CA.csv", "CA"), ("CA.CSV.GZ", "CA"), ("processed.va.data", "processed.va"), ("CA", "CA")],
)
def test_a_site_is_named_after_its_file(path, name):
    assert site_name(path) == name
