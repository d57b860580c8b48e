"""A site's private account of how its own data meets the public schema. It never leaves the site."""

import codecs
import math
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from kinscore.data.questions import Question, by_entry
from kinscore.data.schema import Schema
from kinscore.data.schema.documents import Document, Part, Text

IMAGE = "image"
"""The name under which a mapping rescales the intensities of images."""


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
    """The site's own column that names a person, or several that do so together."""
    keep: Literal["first", "latest"] | None = None
    dated_by: Text | None = None
    """These three replace the schema's."""

    separator: str | None = Field(default=None, pattern=r"^[\t -!#-~]$")
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = Field(default=None, ge=0, le=100)
    """Rows above the header, or above the data where there is no header."""
    header_rows: int | None = Field(default=None, ge=1, le=20)
    """Rows that the header takes. The first holds the names, and the others units or questions."""
    footer: bool | None = None
    """If false, every row to the last is data."""
    order: tuple[Text, ...] = ()
    """The columns of a file that has no header."""
    day_first: bool | None = None
    sheet: str | None = None
    table: str | None = None
    """A table or a view of a SQLite file."""

    image_column: str | None = None
    mask_column: str | None = None
    bit_depth: Literal[8, 16] | None = None
    """Images of the other depth are brought to this one."""
    weights: Path | None = None
    embedded_with: str | None = None
    """For embeddings that the site already has: the digest of the weights that made them."""
    cache: Path | None = None
    """A folder for embeddings and for the rows of a source too large for memory."""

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

    def of(self, name: str) -> ColumnMapping:
        return self.columns.get(name, _AS_IT_IS)

    def counted_by(self, schema: Schema | None = None) -> tuple[str, ...]:
        """The site's columns by which one row of each person is kept. With none, each row is a person."""
        if self.identifier:
            return (self.identifier,) if isinstance(self.identifier, str) else self.identifier
        if schema is None or schema.identifier is None or self.of(schema.identifier).absent:
            return ()
        return (self.of(schema.identifier).name or schema.identifier,)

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
