"""Under one settled mapping, one person's row changes no other's, or else the source is refused.

The noise is sized for that. Each writer saves a list of rows, and each trial replaces one of them.
"""

import gzip
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import nibabel
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from PIL import Image

from kinscore.data.dataset import open_dataset
from kinscore.data.form.guessing import guess_under
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.source import SqlSource
from kinscore.errors import InputError
from tests import workbooks
from tests.core.data.sources.images.test_dicom import save as save_dicom

NAMES = ["note", "dose", "ward", "seen", "dead"]
TABLE = Schema.from_toml(
    """
    order = ["note", "dose", "ward", "seen", "dead"]
    label = { name = "dead", classes = [0, 1] }
    [columns]
    dose = { low = -1e5, high = 1e5 }
    ward = { categories = ["Süd", "Nord"], other = true }
    seen = { kind = "date", low = 2000-01-01, high = 2030-01-01 }
    """,
    "schema",
)
# Alone, none of these doses tells the decimal mark, and none of the dates the order of day and month.
ROWS = [
    [f"P{at}", f"{at + 1}.125", ["Süd", "Nord"][at % 2], f"0{at + 1}/11/2024", str(at % 2)] for at in range(8)
]
LIKELY = [
    [
        "Total",
        "a note of words",
        "",
        "note",
        "sep=;",
        "a;b;c;d",
        "a\tb|c",
        '5"',
        '"',
        "two\nlines",
        "scan.png",
    ],
    ["0,5", "0.5", "12.000", "12,000", "950", "1.234,5", "<2", "NA", "", "1e5", -99, 1.005, 2**60],
    ["Süd", "SÃ¼d", "東京", "", "\ufeffNord", "ward", 1],
    ["31/01/2024", "01/31/2024", "01.02.2024", "2024-01-31", "", 45000],
    ["0", "1", "", 1, 1.0],
]
ODD = [
    b"\xff\xfe",
    b"\xef\xbb\xbf",
    b"\xc3",
    b"\xfc",
    b"\x81",
    b"\0",
    b"\x1a",
    b'"',
    b'""',
    b"\r",
    b",",
    b";",
    b"PAR1",
]


def odd_row(draw):
    """Mostly one that can be read, as a refusal shows nothing."""
    row = list(draw.choice(ROWS))
    for at in draw.sample(range(len(row)), draw.choice([1, 1, 2])):
        row[at] = draw.choice(LIKELY[at] if draw.random() < 0.8 else [*draw.choice(LIKELY), *ODD])
    return draw.choices([row, NAMES, [""] * 5, ["Total", "36", "", "", "1"]], [17, 1, 1, 1])[0]


def text(cell):
    return cell.decode("latin-1") if isinstance(cell, bytes) else str(cell)


def delimited(separator=",", encoding="utf-8", above=(NAMES,), below=(), quotes=False, pack=bytes):
    def cell(value):
        if isinstance(value, bytes):
            return value
        is_quoted = quotes or "\n" in str(value) or separator in str(value)
        return ('"{}"'.format(str(value).replace('"', '""')) if is_quoted else str(value)).encode(
            encoding, "replace"
        )

    def write(rows, folder):
        lines = (separator.encode(encoding).join(map(cell, row)) for row in (*above, *rows, *below))
        (folder / "site.csv").write_bytes(pack(b"".join(line + "\n".encode(encoding) for line in lines)))
        return folder / "site.csv"

    return write


def workbook(save):
    def write(rows, folder):
        grid = [["Ward data"], NAMES, *rows, ["Total", 36]]
        cells = {
            (row, at): cell
            if isinstance(cell, int | float)
            else text(cell).translate({0: "", 26: "", 60: "≤"})
            for row, line in enumerate(grid)
            for at, cell in enumerate(line)
            if cell != ""
        }
        (path := folder / f"site.{save.__name__}").write_bytes(
            save({"About": {(0, 0): "Notes"}, "Data": cells})
        )
        return path

    return write


def texts(rows):
    return pd.DataFrame([list(map(text, row)) for row in rows], columns=NAMES)


def statistical(save, ending):
    def write(rows, folder):
        frame = texts(rows).assign(dead=[float(row[-1] in ("1", 1)) for row in rows])
        labels = {"variable_value_labels": {"dead": {0: "no"}}} if ending in ("dta", "sav") else {}
        save(
            frame.replace("Süd", "Sud") if ending == "por" else frame,
            path := folder / f"site.{ending}",
            **labels,
        )
        return path

    return write


def parquet(rows, folder):
    cells = [[cell if isinstance(cell, bytes) else str(cell).encode() for cell in row] for row in rows]
    pl.DataFrame(cells, schema=NAMES, orient="row").write_parquet(folder / "site.parquet")
    return folder / "site.parquet"


def parquet_parts(rows, folder):
    for at in range(2):
        part = texts(rows[4 * at : 4 * at + 4]).to_dict("list")
        pl.DataFrame(part).write_parquet(folder / f"part-{at}.parquet")
    return folder


def sqlite(rows, folder):
    with closing(sqlite3.connect(folder / "site.db")) as database, database:
        database.executescript(f"CREATE TABLE wards (name); CREATE TABLE cohort ({', '.join(NAMES)})")
        database.executemany("INSERT INTO cohort VALUES (?, ?, ?, ?, ?)", rows)
    return folder / "site.db"


def npz(rows, folder):
    np.savez(folder / "site.npz", x=texts(rows).to_numpy(str)[:, 1:-1], y=texts(rows).to_numpy(str)[:, -1])
    return folder / "site.npz"


WRITERS = {
    "csv": delimited(),
    "csv with every cell in quotes": delimited(quotes=True),
    "csv with a stray quote": delimited(above=[['Ward 5" data'], NAMES]),
    "csv of a German spreadsheet": delimited(";", "cp1252", [["Export"], NAMES], [["Summe", 36, "", "", 4]]),
    "csv without a header": delimited(encoding="cp1252", above=[]),
    "tsv in UTF-16": delimited("\t", "utf-16-le"),
    "csv.gz": delimited("|", pack=gzip.compress),
    **{
        save.__name__: workbook(save)
        for save in (workbooks.xlsx, workbooks.xlsb, workbooks.xls, workbooks.ods)
    },
    "dta": statistical(pyreadstat.write_dta, "dta"),
    "sav": statistical(pyreadstat.write_sav, "sav"),
    "por": statistical(pyreadstat.write_por, "por"),
    "xpt": statistical(pyreadstat.write_xport, "xpt"),
    "sas7bdat": statistical(pyreadstat.write_sas7bdat, "sas7bdat"),
    "parquet": parquet,
    "parquet parts": parquet_parts,
    "sqlite": sqlite,
    "query": lambda rows, folder: SqlSource(f"sqlite:///{sqlite(rows, folder)}", "SELECT * FROM cohort"),
    "npz": npz,
    "pandas": lambda rows, _: pd.DataFrame(rows, columns=NAMES, dtype=object),
    "polars": lambda rows, _: pl.DataFrame(texts(rows).to_dict("list")),
}
WORKBOOKS = ("xlsx", "xlsb", "xls", "ods")


def encoded(source, schema, mapping):
    batches = open_dataset("site", source, schema, mapping).batches()
    return [(x.tobytes(), y) for rows in batches for x, y in zip(rows.x, rows.y, strict=True)]


def assert_others_stay(write, rows, replacement, schema, trials, folder):
    def saved(rows):
        shutil.rmtree(folder / "site", ignore_errors=True)
        (folder / "site").mkdir()
        return write(rows, folder / "site")

    mapping = guess_under("site", saved(rows), schema, SiteMapping())[0].mapping
    before, draw, read = encoded(saved(rows), schema, mapping), random.Random(0), 0
    assert len(set(before)) == len(rows)
    for trial in range(trials):
        at = [0, len(rows) - 1, draw.randrange(len(rows))][trial % 3]
        new = replacement(draw)
        with suppress(InputError, pyreadstat.ReadstatError):  # A portable file cannot hold every letter.
            after = encoded(saved([*rows[:at], new, *rows[at + 1 :]]), schema, mapping)
            assert not Counter(before[:at] + before[at + 1 :]) - Counter(after), (at, new)
            # A replacement of two image files is two rows, unless the mapping makes them one.
            assert len(after) < len(before) + (len(new[0]) if schema.images else 1), (at, new)
            read += 1
    assert read >= trials / 4


@pytest.mark.parametrize("kind", WRITERS)
def test_one_row_of_a_table_changes_no_other(kind, tmp_path):
    trials = 6 if kind in WORKBOOKS else 60 if "sv" in kind else 20
    assert_others_stay(WRITERS[kind], ROWS, odd_row, TABLE, trials, tmp_path)


def picture(path, grey, kind=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.full((2, 2), grey).astype(kind)
    if path.suffix == ".nii":
        nibabel.save(nibabel.Nifti1Image(pixels, np.eye(4)), path)
    elif path.suffix == ".dcm":
        save_dicom(path, pixels.astype(np.uint16))
    else:
        Image.fromarray(pixels).save(path)


def images(rows, folder):
    """A row is a person's files, and their one grey."""
    for names, *pixels in rows:
        for name in names:
            picture(folder / name, *pixels)
    return folder


def manifest(rows, folder):
    images(rows, folder)
    lines = (f"{names[0]},{names[0].split('/')[0]},{names[-1] * (len(names) > 1)}\n" for names, *_ in rows)
    (folder / "list.csv").write_text("file,class,note\n" + "".join(lines))
    return folder / "list.csv"


CLASSES = 'label = { name = "class", classes = ["ill", "well"] }\nimages.size = [2, 2]\n'
MASKS = 'label = { kind = "mask", name = "share", edges = [0.5] }\nimages.size = [2, 2]\n'
FOLDERS = {
    "classes": (images, CLASSES, ["{c}/{n}.png"]),
    "splits": (images, CLASSES, ["train/{c}/{n}.png"]),
    "no label": (images, "images.size = [2, 2]", ["{n}_ct.nii"]),
    "DICOM": (images, CLASSES, ["{c}/{n}.dcm"]),
    "channels": (images, CLASSES + "images.channels = 2", ["{c}/{n}_t1.nii", "{c}/{n}_t2.nii"]),
    "a folder of masks": (images, MASKS, ["images/{n}.png", "masks/{n}.png"]),
    "folders of masks": (images, MASKS, ["{n}/images/a.png", "{n}/masks/a.png"]),
    "masks beside images": (images, MASKS, ["{n}.png", "{n}_mask.png"]),
    "manifest": (manifest, CLASSES, ["{c}/{n}.png"]),
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_one_persons_images_change_no_others(kind, tmp_path):
    write, schema, usual = FOLDERS[kind]
    rows = [
        ([name.format(c=["ill", "well"][at // 3], n=f"p{at}") for name in usual], 10 + at) for at in range(6)
    ]
    layouts = [names for _, _, names in FOLDERS.values()] + [["test/{c}/{n}.png"], ["{c}/{n}_seg.png"]]

    def replacement(draw):
        names = usual if draw.random() < 0.4 else draw.choice(layouts)
        return [name.format(c="ill", n="new") for name in names], *draw.choice(
            [[0], [200], [4000, np.uint16]]
        )

    assert_others_stay(write, rows, replacement, Schema.from_toml(schema, "schema"), 24, tmp_path)
