"""The table of file formats. A new format is a row here and a module that reads it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from kinscore.data.mapping import SiteMapping
from kinscore.data.source import extension
from kinscore.data.sources.images.scans import has_dicom_name, is_picture
from kinscore.errors import InputError

if TYPE_CHECKING:
    from kinscore.data.sources.images.gallery import Gallery
    from kinscore.data.sources.table import Table

Reader: TypeAlias = Callable[[Path, SiteMapping], "Table | Gallery"]


@dataclass(frozen=True)
class Format:
    name: str
    reader: str
    """A module of this package and its function. It is imported, with its library, on first use."""
    start: bytes = b"(?!)"
    """A pattern for the first bytes."""
    extensions: tuple[str, ...] = ()
    """Only those under which nobody saves text, as some systems do under .xls, .dta or .db."""

    def load(self) -> Reader:
        module, function = self.reader.rsplit(".", 1)
        reader: Reader = getattr(import_module(f"{__package__}.{module}"), function)
        return reader


PARQUET = Format("Parquet", "typed.parquet.read_parquet", b"PAR1", (".parquet", ".pq"))
SQLITE = Format("SQLite", "databases.sql.read_sqlite", rb"SQLite format 3\0")
EXCEL = Format(
    "Excel", "grids.excel.read_excel", rb"PK\x03\x04|\xd0\xcf\x11\xe0", (".xlsx", ".xlsm", ".xlsb", ".ods")
)
CSV = Format("CSV", "grids.delimited.read_delimited", b"")
FORMATS = (
    PARQUET,
    Format(".npz", "typed.arrays.read_npz", extensions=(".npz",)),
    EXCEL,
    SQLITE,
    Format("SAS", "typed.statistical.read_sas", rb"\0{12}\xc2\xea\x81\x60", (".sas7bdat",)),
    Format("SAS transport", "typed.statistical.read_xport", rb"HEADER RECORD\*{7}LIB"),
    Format("Stata", "typed.statistical.read_stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    Format("SPSS", "typed.statistical.read_spss", rb"\$FL[23]@"),
    Format("SPSS portable", "typed.statistical.read_portable", rb"(?s).{40}ASCII SPSS PORT FILE"),
    CSV,
)
"""The first that fits is taken."""
_UNREAD = (".pkl", ".pickle", ".npy", ".zip")


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(132)


def is_dicom(path: Path) -> bool:
    return has_dicom_name(path.name) or (path.is_file() and first_bytes(path)[128:] == b"DICM")


def format_of(path: Path) -> Format:
    if is_picture(path.name) or is_dicom(path):
        raise InputError(f"{path} is one image. Give a site's folder of images, or a table that lists them.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the data to one first.")
    start, ending = first_bytes(path), extension(path)
    if not start:
        raise InputError(f"{path} is empty. Export it again.")
    if ending in _UNREAD:
        raise InputError(f"{path}: kinscore reads no {ending} file. Save the data as CSV, Parquet or .npz.")
    return next(kind for kind in FORMATS if ending in kind.extensions or re.match(kind.start, start))
