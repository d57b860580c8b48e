import gzip
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinscore.data.check import check
from kinscore.data.dataset import open_dataset
from kinscore.data.encode import spool
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.sources.grids import grid
from kinscore.errors import InputError
from kinscore.score.sample import gather

EXAMPLES = Path(__file__).parents[3] / "examples"
SCHEMA = """
[label]
name = "outcome"
classes = ["well", "ill"]
values = { 0 = "well", 1 = "ill", 2 = "ill" }
[columns.chol]
low = 100
high = 400
optional = true
missing = [0]
values = { high = 390 }
[columns.smoker]
categories = ["never", "none", "NA"]
other = true
optional = true
"""
DIGEST = f'digest = "{"0" * 64}"'
HEADER = "chol,smoker,outcome\n"


def test_cells_become_the_features_that_the_layout_names(read, saved):
    found = read(
        saved(HEADER + "200,never,0\n0.0,None,1\n900,pipe,2\n150,never,\nHIGH,,ill\n?,NA,well\n"), SCHEMA
    )
    assert [feature.name for feature in found.dataset.layout.features] == [
        *(
            "chol",
            "chol (missing)",
            "smoker=never",
            "smoker=none",
            "smoker=NA",
            "smoker (other)",
            "smoker (missing)",
        ),
    ]
    expected = [
        [200, 0, 1, 0, 0, 0, 0],
        [np.nan, 1, 0, 1, 0, 0, 0],
        [400, 0, 0, 0, 0, 1, 0],
        [390, 0, 0, 0, 0, 0, 1],
        [np.nan, 1, 0, 0, 1, 0, 0],
    ]
    np.testing.assert_array_equal(found.x, expected)
    assert (found.y, found.position, found.dataset.altered_share) == ([0, 1, 1, 1, 0], [0, 1, 2, 4, 5], 0.2)
    for text in (
        "1 row without a label",
        "1 value (20.0%) clipped",
        'taken as "other". They are such as "pipe"',
    ):
        assert text in found.warnings


def test_a_little_expected_other_is_listed_by_check_alone(read, saved):
    path = saved(HEADER + "200,never,0\n" * 30 + "200,pipe,1\n")
    assert read(path, SCHEMA).warnings == ""
    assert '"pipe"' in read(path, SCHEMA.replace("other = true", "")).warnings
    assert '"pipe"' in check("site", path, Schema.from_toml(SCHEMA, ""), SiteMapping()).warnings[0]


def test_a_blank_where_none_may_be_is_counted_and_adds_no_feature(read, saved):
    found = read(
        saved("a,b\n1,x\nNA,\n"), 'columns = { a = { low = 0, high = 1 }, b = { categories = ["x"] } }'
    )
    np.testing.assert_array_equal(found.x, [[1, 1], [np.nan, 0]])
    assert found.warnings.count("1 missing value") == 2


def test_the_example_mapping_translates_a_clinics_own_file(read, saved):
    schema, rest = Schema.load(EXAMPLES / "heart.toml"), "cp;trestbps;fbs;restecg;thalach;exang;oldpeak;slope"
    own = f"Diagnose;Alter;Geschlecht;Cholesterin;{rest}\n"
    own += "KHK;60;M;5,0;4;130;0;0;150;0;1,5;2\ngesund;50;w;-9;2;120;0;0;160;0;0;1\n"
    public = "60,1,4,130,193.35,0,0,150,0,1.5,2,?,?,3\n50,0,2,120,?,0,0,160,0,0,1,?,?,0\n"
    mapped, expected = (
        read(saved(own), schema, (EXAMPLES / "heart-mapping.toml").read_text()),
        read(saved(public), schema),
    )
    np.testing.assert_allclose(mapped.x, expected.x)
    assert mapped.y == expected.y == [1, 0]


def test_a_mapping_for_an_unknown_column_is_pointed_out(read, saved):
    found = read(saved(HEADER + "200,never,0\n" * 2), SCHEMA, "columns.choll.scale = 2")
    assert 'Did you mean "chol"' in found.warnings


def test_a_date_is_days_since_1970_and_an_ambiguous_one_is_refused(read, saved):
    schema = 'columns.seen = { kind = "date", low = 1970-01-01, high = 1971-01-01 }'
    path = saved("seen,n\n01/02/1970,1\n03/02/1970,2\n")
    with pytest.raises(InputError, match=r"is read as 1 February.*day_first"):
        read(path, schema)
    assert read(path, schema, "day_first = true").x.ravel().tolist() == [31, 33]
    assert read(path, schema, "day_first = false").x.ravel().tolist() == [1, 60]


def test_a_continuous_label_falls_into_edges_or_cells(read):
    frame = pl.DataFrame({"a": [0, 1, 0, 1], "stay": [-5.0, 2, 6.5, 99]})
    rest = "\ncolumns.a = { low = 0, high = 1 }"
    binned = read(frame, 'label = { name = "stay", edges = [2, 7] }' + rest)
    assert (binned.y, binned.dataset.layout.classes) == ([0, 1, 1, 2], ("under 2", "2 to 7", "7 and over"))
    cells = read(frame, 'label = { name = "stay", low = 0, high = 32, bins = 3 }' + rest)
    assert (cells.y, cells.dataset.layout.label_cells, len(cells.dataset.layout.classes)) == (
        [0, 4, 13, 63],
        64,
        3,
    )


@pytest.mark.parametrize(
    ("label", "bounds", "values"),
    [
        ("low = 0, high = 32", (0, 32), [32, 0, 6.5]),
        ("edges = [2, 7], low = 1, high = 50", (1, 50), [50, 1, 6.5]),
        ("edges = [2, 7]", (-3, 12), [12, -3, 6.5]),
        ("edges = [2, 7], low = 0", (0, 12), [12, 0, 6.5]),
        ("edges = [10]", (0, 20), [20, 0, 6.5]),
    ],
)
def test_a_continuous_label_keeps_its_value_within_public_bounds(read, label, bounds, values):
    frame = pl.DataFrame({"a": [0, 1, 0, 1], "stay": [-5.0, None, 6.5, 99]})
    dataset = read(
        frame, f'label = {{ name = "stay", {label} }}\ncolumns.a = {{ low = 0, high = 1 }}'
    ).dataset
    assert dataset.layout.label_bounds == bounds
    assert gather(dataset, np.array([3, 0, 2])).value.tolist() == values


def test_each_person_keeps_their_first_usable_row(read, saved, monkeypatch):
    monkeypatch.setattr(grid, "MOST_CELLS", 8)
    rows = "101,never,,A\n102,never,0,B\n103,never,0,a \n104,never,1,B\n105,never,1,\n106,never,1,C\n"
    found = read(saved("chol,smoker,outcome,pid\n" + rows), 'identifier = "pid"\n' + SCHEMA)
    assert (found.x[:, 0].tolist(), found.position) == ([102, 103, 106], [1, 2, 5])
    assert "1 row of people already seen" in found.warnings
    assert "1 row without an identifier" in found.warnings


ROW = st.tuples(
    st.sampled_from(["", "0", "55.5", "250", "1e9", "high"]),
    st.sampled_from(["never", "pipe", ""]),
    st.sampled_from("012"),
)


@given(
    st.lists(ROW, min_size=2, max_size=6),
    ROW,
    st.sampled_from(["", '[embedding]\nkind = "projection"\ndimensions = 4']),
)
def test_replacing_one_row_changes_no_other_and_stays_in_bounds(rows, other, embedding):
    schema = Schema.from_toml(SCHEMA + embedding, "schema.toml")

    def encoded(rows):
        frame = pl.DataFrame(rows, schema=["chol", "smoker", "outcome"], orient="row")
        return next(open_dataset("site", frame, schema).batches()).x

    before, after = encoded(rows), encoded([other, *rows[1:]])
    np.testing.assert_array_equal(before[1:], after[1:])
    for values, feature in zip(after.T, schema.layout().features, strict=True):
        assert not ((values < feature.low) | (values > feature.high)).any()


def test_rows_beyond_memory_go_to_disk_unreadable_and_come_back_the_same(read, saved, monkeypatch, tmp_path):
    path = saved(HEADER + "".join(f"{100 + at / 8},never,{at % 2}\n" for at in range(500)))
    held = read(path, SCHEMA)
    monkeypatch.setattr(spool, "MEMORY", 4000)
    monkeypatch.setattr(grid, "MOST_CELLS", 300)
    spilled = read(path, SCHEMA, f"cache = '{tmp_path / 'spill'}'")
    path.write_text("changed")
    np.testing.assert_array_equal(np.vstack([rows.x for rows in spilled.dataset.batches()]), held.x)
    assert (spilled.y, spilled.position) == (held.y, held.position)
    file, _ = spilled.dataset.spool._disk
    file.seek(0)
    content = file.read()
    assert len(content) > 10_000 and held.x[-1, 0].tobytes() not in content
    assert not list((tmp_path / "spill").iterdir())


def test_the_fingerprint_follows_the_content_alone(read, saved):
    text = HEADER + "200,never,0\n300,none,1\n"
    first = read(saved(text), SCHEMA).dataset.fingerprint
    assert (
        read(
            saved(gzip.compress(text.encode()), "b.gz"), "columns.chol = { low = 0, high = 1 }"
        ).dataset.fingerprint
        == first
    )
    assert read(saved(text.replace("300", "301")), SCHEMA).dataset.fingerprint != first
    frames = [pl.read_csv(text.replace("none", word).encode()) for word in ("none", "none", "never")]
    assert len({read(frame, SCHEMA).dataset.fingerprint for frame in frames}) == 2


def test_check_tells_everything_in_one_go(saved):
    path = saved("chol,outcome\n200,0\nbad,0\nworse,0\n900,7\n" + "200,0\n" * 9)
    checkup = check("site", path, Schema.from_toml(SCHEMA, "schema.toml"), SiteMapping())
    assert len(checkup.problems) == 3
    told = "\n".join(checkup.problems + checkup.warnings)
    for text in (
        'no column "smoker"',
        'row 3, column "chol"',
        "1 more such cell",
        '"7" is not a class',
        "clipped",
        'no row has the class "ill"',
    ):
        assert text in told


@pytest.mark.parametrize("name", ["heart", "weather", "brca", "images"])
def test_a_schema_survives_toml_and_pickle(name):
    schema = Schema.load(EXAMPLES / f"{name}.toml")
    again = Schema.from_toml(schema.to_toml(["A comment\nformat = 2"]), "again")
    assert again == schema == pickle.loads(pickle.dumps(schema))
    assert again.digest() == schema.digest()


def test_the_digest_is_of_the_meaning():
    def digest(text):
        return Schema.from_toml(text, "schema.toml").digest()

    first = digest("columns = { a = { low = 0, high = 1 }, b = { low = 0, high = 2 } }")
    assert first == digest(
        '# Hi\n[columns.a]\nhigh = 1.0\nlow = -0.0\nkind = "number"\n[columns.b]\nlow = 0\nhigh = 2'
    )
    assert first != digest("columns = { b = { low = 0, high = 2 }, a = { low = 0, high = 1 } }")
    assert first != digest("columns = { a = { low = 0, high = 1 }, b = { low = 0, high = 3 } }")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("columns = [", "not valid TOML"),
        ("format = 2", "Upgrade kinscore"),
        ("", "needs either"),
        ("columns.a = 3", "must be a table"),
        ("columns.a = { kind = [1] }", "must be a table"),
        ("columns.a = { low = 1, high = 1 }", "low must be below high"),
        ("columns.a = { low = 0, high = inf }", "high"),
        ("columns.a = { low = 0, high = 1, optinal = true }", "optinal"),
        ('columns.a.categories = ["x", "X "]', "several spellings"),
        ('columns.a = { categories = ["x"], values = { 1 = "y" } }', 'lead to "y"'),
        ('images.size = [8, 8]\nlabel = { name = "y", edges = [2, 1] }', "must ascend"),
        ("images.size = [100000, 100000]", "at most"),
        ("images.size = [100, 100]", "limit is 4,096"),
        ('images.size = [8, 8]\nembedding.kind = "autoencoder"', "needs the digest"),
        ('images.size = [8, 8]\nembedding = { kind = "autoencoder", digest = "../weights" }', "digest"),
        (
            f'images.size = [8, 8]\nembedding = {{ kind = "timm", model = "hf-hub:a/b", {DIGEST} }}',
            "model",
        ),
    ],
)
def test_a_faulty_schema_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        Schema.from_toml(text, "schema.toml").layout()


def test_columns_and_the_label_can_be_left_out():
    schema = Schema.from_toml(SCHEMA, "schema.toml")
    assert list(schema.without(["Smoker"]).columns) == ["chol"]
    assert (schema.unlabelled().layout().labelled, len(schema.unlabelled().layout().classes)) == (False, 1)
    for names, message in (
        (["smokr"], 'mean "smoker"'),
        (["outcome"], "--no-label"),
        (["chol", "smoker"], "No column"),
    ):
        with pytest.raises(InputError, match=message):
            schema.without(names)


def test_a_schema_and_a_mapping_import_no_reader():
    code = "import sys, kinscore.data.schema, kinscore.data.mapping\n"
    code += "print({'polars', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
