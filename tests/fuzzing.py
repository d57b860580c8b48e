"""Fuzz the parsers with atheris: python -m tests.fuzzing [--seconds 60] [TARGET ...]

Any failure but one of the project's own errors is a finding. It is saved under build/fuzz/, and once it is
mended belongs in tests/core/data/sources/test_fuzzed.py.
"""

import argparse
import datetime
import io
import sqlite3
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

SCHEMA = b"""
identifier = "id"
label = { name = "y", classes = [0, 1] }
[columns]
age = { low = 0, high = 110, unit = "kg", missing = [-9.9], values = { old = 90 } }
ward = { categories = ["a", "042"], other = true }
seen = { kind = "date", low = 2000-01-01, high = 2030-01-01 }
"""
TABLE = (
    b'Title\n\nid,age,ward,seen,y\n,kg,,,\n1,"1,5",a,31/01/2024,0\n2,NA,042,2 Feb 24,1\n3,7,b,,1\nTotal,8\n'
)
SHEET = b"""<worksheet><sheetData>
<row r="1"><c r="A1" t="str"><v>age</v></c><c r="B1" t="str"><v>y</v></c></row>
<row r="2"><c r="A2"><v>1.005</v></c><c r="B2" t="b"><v>1</v></c></row>
<row r="3"><c r="A3" t="str"><v>2,5</v></c><c r="B3"><v>0</v></c></row></sheetData></worksheet>"""


def _read(path):
    from kinscore.data.check import check
    from kinscore.data.draft.drafting import draft, profile
    from kinscore.data.mapping import SiteMapping
    from kinscore.data.schema import Schema

    check("site", path, Schema.from_toml(SCHEMA.decode(), "schema"), SiteMapping())
    schema, _ = draft([profile("site", path, label=None, no_label=True)])
    check("site", path, schema, SiteMapping())


def text(folder, data):
    """The reader alone, which is many times faster than `table`."""
    from kinscore.data.form.layouts import text_layout
    from kinscore.data.mapping import SiteMapping
    from kinscore.data.sources.grids.delimited import read_delimited

    (folder / "site.csv").write_bytes(data)
    found = read_delimited(folder / "site.csv", text_layout(folder / "site.csv", ["age", "y"], SiteMapping()))
    for batch in found.batches:
        assert [len(column) for column in batch.columns] == [len(batch.lines)] * len(found.names)
    assert len(found.marks) == len(found.names)


def table(folder, data):
    (folder / "site.csv").write_bytes(data)
    _read(folder / "site.csv")


def cell(folder, data):
    from kinscore.data.parse import dates, numerals
    from kinscore.data.schema import spelling

    given = data.decode(errors="replace")
    for parse in (
        numerals.readings,
        spelling.value_key,
        spelling.code_key,
        spelling.name_key,
        dates.could_be_two,
    ):
        parse(given)
    for day_first in (None, True, False):
        dates.parse_date(given, day_first, datetime.date(2030, 1, 1))


def document(folder, data):
    from kinscore.data.mapping import SiteMapping
    from kinscore.data.schema import Schema
    from kinscore.errors import InputError

    given = data.decode(errors="replace")
    with suppress(InputError):
        SiteMapping.from_toml(given, "mapping")
    schema = Schema.from_toml(given, "schema")
    schema.layout()
    assert Schema.from_toml(schema.to_toml(), "schema").digest() == schema.digest()


def sheet(folder, data):
    import xlsxwriter

    empty = io.BytesIO()
    xlsxwriter.Workbook(empty, {"in_memory": True}).close()
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile(folder / "site.xlsx", "w") as book:
        for name in source.namelist():
            book.writestr(name, data if name.endswith("sheet1.xml") else source.read(name))
    _read(folder / "site.xlsx")


def array(folder, data):
    with zipfile.ZipFile(folder / "site.npz", "w") as archive:
        archive.writestr("x.npy", data)
    _read(folder / "site.npz")


def binary(folder, data):
    """Any format that is known by its first bytes."""
    from kinscore.data.mapping import SiteMapping
    from kinscore.data.sources.readers import open_source

    (folder / "site").write_bytes(data)
    list(open_source("site", folder / "site", ["age"], SiteMapping()).batches)


def picture(folder, data):
    from kinscore.data.mapping import ColumnMapping
    from kinscore.data.schema.columns import Images
    from kinscore.data.sources.images.files import decode
    from kinscore.data.sources.images.pictures import fit
    from kinscore.data.sources.images.scans import Scan

    name = "a.dcm" if b"DICM" in data else "a.nii" if b"n+1" in data else "a.png"
    found, _ = decode(Scan.of(folder / name), lambda _: data, is_mask=bool(len(data) % 2))
    assert fit(found, Images(size=(2, 2)), ColumnMapping(), name)[0].shape == (4,)


def layout(folder, data):
    """Each line is the path of an image. Only names are looked at, so no file is made."""
    from kinscore.data.mapping import SiteMapping
    from kinscore.data.sources.images.names import arrange
    from kinscore.data.sources.images.scans import Scan

    names = dict.fromkeys(f"./{line}.nii" for line in data.decode(errors="replace").split("\n"))
    scans = [Scan.of(path) for path in dict.fromkeys(folder / name for name in names)]
    masks = ("none", "folder", "folders", "beside")[len(data) % 4]
    mapping = SiteMapping(masks=masks, class_level=1, channels=["0000", "0001"] * (b"_0001" in data))
    gallery = arrange(folder, scans, mapping, None)
    assert sum(len(batch.lines) for batch in gallery.table.batches) == len(gallery.images)


def message(folder, data):
    from kinscore_wire.codec import unpack

    unpack(data)


def _files(folder):
    import nibabel
    import numpy as np
    import polars as pl
    import pydicom
    import pyreadstat
    from PIL import Image

    frame, pixels = (
        pl.DataFrame({"age": [61.5, None], "ward": ["a", "b"], "y": [0, 1]}),
        np.eye(4, dtype="u1"),
    )
    frame.write_parquet(folder / "table.parquet")
    pyreadstat.write_xport(frame, folder / "table.xpt")
    pyreadstat.write_dta(frame, folder / "table.dta", variable_value_labels={"y": {0: "no"}})
    pyreadstat.write_sav(frame, folder / "table.sav", variable_value_labels={"y": {0: "no"}})
    with closing(sqlite3.connect(folder / "table.db")) as database:
        database.executescript("PRAGMA page_size = 512; CREATE TABLE t AS SELECT 61.5 AS age, 'a' AS ward")
    for ending in ("png", "tif"):
        Image.fromarray(np.dstack([pixels] * 4)).save(folder / f"image.{ending}")
    nibabel.save(nibabel.Nifti1Image(pixels, np.eye(4)), folder / "image.nii")
    image = pydicom.Dataset()
    image.SOPClassUID = pydicom.uid.CTImageStorage
    image.set_pixel_data(pixels, "MONOCHROME1", 8)
    image.save_as(folder / "image.dcm", enforce_file_format=True)
    return [[path.read_bytes() for path in sorted(folder.glob(f"{kind}.*"))] for kind in ("table", "image")]


def _seeds(folder):
    import numpy as np

    from kinscore_wire.codec import pack

    npy = io.BytesIO()
    np.save(npy, np.arange(12.0).reshape(4, 3))
    tables, pictures = _files(folder)
    return {
        binary: tables,
        picture: pictures,
        text: [TABLE, b"sep=;\n1;2\n3", b"a b\n1 2\n", TABLE.decode().encode("utf-16")],
        table: [TABLE, TABLE.replace(b",", b";"), b"1 2\n3 4\n"],
        cell: [b"(1'234.5e3 kg)", b"<2 mg/L", b"31st January, 2024 10:00", b"1/2/24", b"20240131"],
        document: [SCHEMA, b'decimal = ","\nencoding = "cp1251"\ncolumns.age = { name = "a", scale = 2 }'],
        sheet: [SHEET],
        array: [npy.getvalue()],
        layout: [b"train/a/1\ntest/b/2", b"imagesTr/c_0000\nimagesTr/c_0001\nlabelsTr/c", b"c/c_t1\nc/c_seg"],
        message: [pack({"x": np.eye(2)})],
    }


TARGETS = {
    target.__name__: target
    for target in (text, table, cell, document, sheet, array, binary, picture, layout, message)
}


def attempt(target, folder, data):
    from kinscore.errors import KinscoreError

    with suppress(KinscoreError):
        target(folder, data)


def _fuzz(name, seconds):
    import atheris

    corpus = Path("build/fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        run = partial(attempt, TARGETS[name], Path(folder))
        # The seeds import all that the target uses.
        with atheris.instrument_imports(include=["kinscore", "kinscore_wire"]):
            seeds = _seeds(Path(folder))[TARGETS[name]]
            for at, seed in enumerate(seeds):
                (corpus / f"seed-{at}").write_bytes(seed)
                run(seed)
        limits = [
            f"-max_total_time={seconds}",
            "-timeout=20",
            "-rss_limit_mb=1000",
            f"-max_len={max(500, *map(len, seeds))}",
        ]
        atheris.Setup(
            [sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", "-len_control=0", *limits], run
        )
        atheris.Fuzz()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {', '.join(unknown)}")
    if len(options.targets) == 1:
        _fuzz(options.targets[0], options.seconds)
    # libFuzzer ends its process, so each target has its own.
    command = [sys.executable, "-m", "tests.fuzzing", f"--seconds={options.seconds}"]
    failed = [name for name in options.targets or TARGETS if subprocess.call([*command, name])]
    sys.exit(f"Findings in: {', '.join(failed)}" if failed else 0)
