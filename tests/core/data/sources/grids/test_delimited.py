import gzip
import hashlib

import pytest

from kinscore.data.form.guessing import guess_form
from kinscore.data.mapping import SiteMapping
from kinscore.data.sources.grids import delimited
from kinscore.data.sources.readers import open_source
from kinscore.errors import InputError

SCHEMA = """
label = { name = "dead", classes = [0, 1] }
[columns]
age = { low = 0, high = 110 }
sex = { categories = ["female", "male"] }
"""
FIRST_CELLS = {
    "a number": lambda at: f"{1000 + at}",
    "a decimal": lambda at: f"-{at}.25",
    "a code": lambda at: f"PAT-{at:05}",
    "a date": lambda at: f"2024-01-{at + 1:02} 10:00",
    "a category": lambda at: ["north wing", "south wing"][at % 2],
    "a name": lambda at: f"Ann {'ABCDEFGHIJKLMNOPQRSTUVWX'[at]}aker",
    "a quoted cell": lambda at: f'"Baker, {at}"',
}


def export(first=FIRST_CELLS["a code"], rows=24):
    lines = (f"{first(at)},{40 + at},{['female', 'male'][at % 2]},x,{at % 2}\n" for at in range(rows))
    return "who,age,sex,note,dead\n" + "".join(lines)


@pytest.mark.parametrize("first", FIRST_CELLS)
def test_a_file_cut_off_before_its_last_cell_is_refused(first, read, saved):
    whole = export(FIRST_CELLS[first])
    start = whole.rindex("\n", 0, -1) + 1
    for end in range(start + 1, whole.rindex(",") + 1):
        with pytest.raises(InputError, match=r"row 25: .*cut off"):
            read(saved(whole[:end]), SCHEMA)


@pytest.mark.parametrize("footer", ["(24 rows)", "END", "Source: the ward book", "Rows,24", "-----", "24\n"])
@pytest.mark.parametrize("first", ["a number", "a code", "a name"])
def test_a_footer_is_no_cut(first, footer, read, saved):
    path = saved(export(FIRST_CELLS[first]) + footer)
    assert read(path, SCHEMA).x[:, 0].tolist() == list(range(40, 64))
    with pytest.raises(InputError, match="row 26"):
        read(path, SCHEMA, "footer = false")


def test_a_last_number_that_may_be_cut_off_is_reported(read, saved):
    whole = "dead,sex,age\n" + "0,male,61.5\n1,female,47.5\n" * 12
    assert read(saved(whole[:-1]), SCHEMA).warnings == ""
    assert (
        'may be cut off: it has no last line end, and its last cell, "4"'
        in read(saved(whole[:-4]), SCHEMA).warnings
    )


def test_a_file_cut_off_inside_a_quoted_last_cell_is_refused(read, saved):
    with pytest.raises(InputError, match="row 3: a quote is left open"):
        read(saved('age,dead,sex\n40,0,"male"\n41,1,"fem'), SCHEMA)


@pytest.mark.parametrize("extra", [1, 2, 3])
@pytest.mark.parametrize("columns", [["who", "age", "sex", "note", "dead"], ["sex", "dead"]])
def test_rows_of_questions_under_the_header_are_skipped(extra, columns, read, saved, drafted):
    header, *rows = [line.split(",") for line in export().splitlines()]
    questions = [[f"{way} {name}" for name in header] for way in ("What is", "ImportId", "Unit of")[:extra]]
    lines = [[row[header.index(name)] for name in columns] for row in [header, *questions, *rows]]
    path = saved("".join(",".join(line) + "\n" for line in lines))
    schema, _ = drafted(path, label="dead")
    assert (schema.label.classes, schema.columns["sex"].categories) == (("0", "1"), ("female", "male"))
    assert read(path, schema).y == [0, 1] * 12
    assert guess_form("site", path, [], SiteMapping()).mapping.header_rows == 1 + extra
    assert read(path, schema, f"header_rows = {3 + extra}").y == [0, 1] * 11


def test_a_first_row_of_unknowns_is_still_a_row(read, saved):
    found = read(saved(export().replace(",40,female,", ",.a,other,")), SCHEMA)
    assert found.position == list(range(24))


def test_columns_of_one_name_matter_only_if_they_are_wanted(read, saved, drafted):
    path = saved(export(lambda at: f"{at % 3}").replace("who", "Complete?").replace("note", "Complete?"))
    schema, warnings = drafted(path, label="dead")
    assert "Complete?" not in schema.columns and 'named "Complete?"' in warnings
    assert read(path, schema).dataset.rows == 24
    assert "Complete?" not in drafted(path, label="dead", drop=["complete?"])[1]
    chosen = read(path, "columns.form = { low = 0, high = 2 }", 'columns.form.name = "Complete? #1"')
    assert chosen.x[:, 0].tolist() == [0, 1, 2] * 8


def test_the_header_tells_the_separator_from_a_comma_in_every_row(read, saved):
    path = saved(export(lambda at: f"Baker@ {at}").replace(",", "|").replace("@", ","))
    assert read(path, SCHEMA).x[:, 0].tolist() == list(range(40, 64))


def test_a_long_note_in_another_column_does_not_matter(read, saved):
    assert read(saved(export().replace(",x,", f',"{"word " * 40_000}",', 1)), SCHEMA).dataset.rows == 24


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_digest_is_of_the_very_bytes_that_are_parsed(pack, saved):
    old, new = export().encode(), export().replace(",41,", ",14,").encode()
    table = delimited.read_delimited(saved(pack(old)), SiteMapping())
    assert [batch.columns[1][1] for batch in table.batches] == ["41"]
    assert table.fingerprint() == hashlib.sha256(old).hexdigest()
    table = open_source("site", saved(pack(old)), [], SiteMapping())
    saved(pack(new), "new.csv").replace(saved(pack(old)))
    with pytest.raises(InputError, match="changed while it was read"):
        list(table.batches)


def test_an_export_that_comes_without_its_footer_loses_nobody(read, saved):
    mapping = guess_form("site", saved(export() + "Total,1236,,,12\n(24 rows)\n"), [], SiteMapping()).mapping
    assert mapping.footer_rows == ("Total", "(0 rows)")
    longer = saved(export(rows=30) + "Total,1635,,,15\n(30 rows)\n")
    assert read(longer, SCHEMA, mapping.to_toml(), strictly=True).dataset.rows == 30
    with pytest.raises(InputError, match='row 24 does not start with "Total"'):
        read(saved(export()), SCHEMA, mapping.to_toml(), strictly=True)


def test_totals_that_the_mapping_does_not_mention_are_no_person(read, saved):
    path = saved(export() + "Total,61,,,1\n")
    drafted = guess_form("site", saved(export(), "earlier.csv"), [], SiteMapping()).mapping.to_toml()
    for mapping in ("", drafted):
        with pytest.raises(InputError, match="row 26 seems to hold totals"):
            read(path, SCHEMA, mapping, strictly=True)
    assert read(path, SCHEMA, "footer = false", strictly=True).dataset.rows == 25


def test_a_stray_quote_cannot_close_an_open_one(read, saved):
    inches = export().replace(",42,female,x,", ',42,female,5",')
    mapping = guess_form("site", saved(inches), [], SiteMapping()).mapping
    assert read(saved(inches), SCHEMA, mapping.to_toml(), strictly=True).dataset.rows == 24
    with pytest.raises(InputError, match="row 4: a quote stands inside a cell"):
        read(saved(inches), SCHEMA, strictly=True)
    with pytest.raises(InputError, match="row 3: a quote is left open"):
        read(saved(inches.replace(",41,male,x,", ',41,male,"x,')), SCHEMA, mapping.to_toml(), strictly=True)


@pytest.mark.parametrize("end", ["", ",,"], ids=["plain", "with blank cells at the end"])
@pytest.mark.parametrize("odd", ["", ",,,,", " 7, 8,x,,1", '"a,b",3,x,,1', "id,age,sex,note,dead", "cut,off"])
def test_a_long_file_gives_the_same_rows_whether_or_not_it_is_split_in_bulk(tmp_path, monkeypatch, end, odd):
    lines = [f"{at},{at % 90},{['female', ''][at % 2]},é ,{at % 2}{end}" for at in range(12_000)]
    path = tmp_path / "long.csv"
    path.write_text("\n".join(["id,age,sex,note,dead", *lines[:7000], odd, *lines[7000:], "Total,9,,,\n"]))
    monkeypatch.setattr("kinscore.data.sources.grids.text.BLOCK", 40_000)

    def read():
        try:
            batches = list(delimited.read_delimited(path, SiteMapping(footer_rows=("Total",))).batches)
        except InputError as error:
            return str(error)
        return [row for batch in batches for row in zip(batch.lines, *batch.columns, strict=True)]

    runs = []
    monkeypatch.setattr(
        delimited.Run, "__init__", lambda *given, made=delimited.Run.__init__: runs.append(made(*given))
    )
    in_bulk = read()
    monkeypatch.setattr(delimited, "_BELOW_ANY_HEADER", 10**9)
    assert runs and in_bulk == read()
    assert "row 7002" in in_bulk if odd == "cut,off" else in_bulk[-1][:2] == (12_002, "11999")
