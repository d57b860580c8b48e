"""A site's private account of how its own data meets the public schema. It never leaves the site."""

import codecs
import math
from collections.abc import Iterable
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import tomli_w
from pydantic import Field, field_validator, model_validator

from kinscore.data.parse.numerals import Mark
from kinscore.data.questions import Question, by_entry
from kinscore.data.schema import Schema
from kinscore.data.schema.documents import Document, Part, Text
from kinscore.data.schema.spelling import name_key

IMAGE = "image"
"""The name under which a mapping rescales the intensities of images."""
MaskLayout = Literal["none", "folder", "folders", "beside"]
"""Masks lie in the site's masks/, in a masks/ beside each images/ further down, or beside their images."""
_Value = TypeVar("_Value")


class OtherUnit(Part):
    """The cells of a column that are in a second unit, and how they come to the column's main one."""

    unit: str = ""
    """As the cells, or the `unit_column`, name it."""
    above: float | None = None
    below: float | None = None
    """Where nothing names it: the numbers, as written, that are in it."""
    scale: float = 1.0
    offset: float = 0.0

    @model_validator(mode="after")
    def _says_which_cells(self) -> Self:
        if bool(self.unit) == (self.above is not None or self.below is not None):
            raise ValueError('say which cells are meant, either by "unit" or by "above" and "below"')
        return self

    @property
    def ends(self) -> tuple[float, float]:
        return -math.inf if self.above is None else self.above, math.inf if self.below is None else self.below


class ColumnMapping(Part):
    """How the site keeps one of the schema's columns, its label or its identifier."""

    check: str | None = None
    """An open question. Until a person deletes it, the source is not read."""
    name: Text | None = None
    """The column's name in the site's data."""
    missing: tuple[Text, ...] = ()
    values: dict[str, Text] = Field(default={})
    """The site's codes, each with what the schema calls it."""
    unit: str = ""
    """What cells may carry beside the number, such as $, % or kg."""
    unit_column: Text | None = None
    """The site's column that names each row's unit."""
    other_units: tuple[OtherUnit, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    """The schema's number is the site's times `scale`, plus `offset`."""
    absent: bool = False
    """The site does not record the column, so every cell is missing."""


class SiteMapping(Document):
    """With every default, the data is read as it is."""

    check: str | None = None
    """An open question about the source as a whole."""
    columns: dict[str, ColumnMapping] = Field(default={})
    """Keyed by the schema's names."""
    identifier: Text | tuple[Text, ...] | None = None
    """The site's own column that names a person, or several that do so together. With [], each row is one."""
    keep: Literal["first", "latest"] | None = None
    dated_by: Text | None = None
    """These three replace the schema's."""

    encoding: str | None = None
    """This and the keys below it are the source's form. One that is not stated has a fixed meaning."""
    separator: str | None = Field(default=None, pattern=r"^[\t -!#-~]$")
    stray_quotes: bool = False
    """Whether a quote may stand inside a cell that is not quoted. No cell then holds a line break."""
    skip_rows: int | None = Field(default=None, ge=0)
    """Rows above the header, or above the data where there is no header."""
    header: bool | None = None
    header_rows: int | None = Field(default=None, ge=1, le=20)
    """Rows that the header takes. The first holds the names, and the others units or questions."""
    row_names: bool = False
    """Whether each row starts with a cell that the header has no place for, as R writes them."""
    trailing_separator: bool = False
    """Whether the rows of a file without a header end in an empty cell, which gets no number."""
    footer: bool | None = None
    """If false, every row to the last is data, even one that seems to hold totals."""
    footer_rows: tuple[Text, ...] | None = None
    """How each of the rows below the table starts."""
    decimal: Mark | dict[str, Mark] | None = None
    day_first: bool | dict[str, bool] | None = None
    """These two hold for all columns, or are given by the source's own names of its columns."""
    order: tuple[Text, ...] = ()
    """The columns of a file that has no header."""
    sheet: str | None = None
    table: str | None = None
    """A table or a view of a SQLite file."""

    image_column: str | None = None
    mask_column: str | None = None
    class_level: int | None = Field(default=None, ge=0)
    """Which of the folders above an image names its class: 1 for the first inside the site's, 0 for none."""
    masks: MaskLayout | None = None
    channels: tuple[Text, ...] = ()
    """Where an image has a file for each channel, the last words of their names."""
    dicom: Literal["volumes", "images"] | None = None
    """Whether a folder's DICOM files are the slices of series, or each an image."""
    screen_captures: bool = False
    """Whether secondary captures count as images of CT, MR and PET. Dose screens are such captures."""
    bit_depth: int | None = Field(default=None, ge=8, le=16)
    """Images of another depth are brought to this one."""
    weights: Path | None = None
    embedded_with: str | None = None
    """For embeddings that the site already has: the digest of the weights that made them."""
    cache: Path | None = None
    """A folder for the rows and the embeddings that do not fit in memory."""

    @field_validator("encoding")
    @classmethod
    def _encoding_exists(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f'"{encoding}" is no known text encoding') from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a mapping file. The paths in it are relative to it."""
        mapping = super().load(path)
        paths = {"weights": mapping.weights, "cache": mapping.cache}
        folder = Path(path).absolute().parent
        return mapping.model_copy(
            update={key: folder / value.expanduser() for key, value in paths.items() if value is not None}
        )

    def to_toml(self) -> str:
        return tomli_w.dumps({"format": 1} | self.model_dump(mode="json", exclude_defaults=True))

    def of(self, name: str) -> ColumnMapping:
        return self.columns.get(name, _AS_IT_IS)

    def counted_by(self, schema: Schema | None = None) -> tuple[str, ...]:
        """The site's columns by which one row of each person is kept. With none, each row is a person."""
        if self.identifier is not None:
            return (self.identifier,) if isinstance(self.identifier, str) else self.identifier
        if schema is None or schema.identifier is None or self.of(schema.identifier).absent:
            return ()
        return (self.of(schema.identifier).name or schema.identifier,)

    def completed(self, **keys: Any) -> Self:
        """With those of the keys that it does not state."""
        fields = type(self).model_fields
        new = {key: value for key, value in keys.items() if getattr(self, key) == fields[key].default}
        checked = self.checked(new, "The guessed form")
        return self.model_copy(update={key: getattr(checked, key) for key in new})

    def mark_of(self, own: str) -> Mark | None:
        """A column's decimal mark. Between semicolons none is usual, so 1.234 cannot be read without one."""
        return for_column(self.decimal, own) or (None if self.separator == ";" else ".")

    def names_of(self, name: str, schema: Schema) -> list[str]:
        """What the site may call one of the schema's columns."""
        own = self.of(name).name
        return [own] if own else [name, *schema.aliases.get(name, ())]

    def own_names(self, schema: Schema) -> list[str]:
        """Every name under which the source may have a column that is read."""
        public = [*schema.names, *filter(None, [self.dated_by or schema.dated_by])]
        units = (entry.unit_column for entry in self.columns.values() if entry.unit_column)
        names = [self.of(name).name or name for name in public]
        return [*names, *self.counted_by(), *units, *chain.from_iterable(schema.aliases.values())]

    @property
    def questions(self) -> list[Question]:
        """Those that are open."""
        checks = {None: self.check} | {name: entry.check for name, entry in self.columns.items()}
        return [Question(name, text) for name, text in checks.items() if text is not None]

    def asking(self, questions: Iterable[Question]) -> Self:
        """With these questions open too."""
        return self._checked(by_entry([*self.questions, *questions]))

    def settled(self) -> Self:
        """With every guess taken."""
        return self._checked({})

    def _checked(self, checks: dict[str | None, str]) -> Self:
        names = [*self.columns, *(name for name in checks if name is not None)]
        columns = {name: self.of(name).model_copy(update={"check": checks.get(name)}) for name in names}
        return self.model_copy(update={"check": checks.get(None), "columns": columns})


_AS_IT_IS = ColumnMapping()


def for_column(stated: _Value | dict[str, _Value] | None, own: str) -> _Value | None:
    """What a key says of one column, if it is stated for all or for that one."""
    if not isinstance(stated, dict):
        return stated
    if own in stated:
        return stated[own]
    return next((value for name, value in stated.items() if name_key(name) == name_key(own)), None)
