"""The public agreement on what a study's rows hold. It names no file and imports no reader."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

import tomli_w
from pydantic import Field, model_validator

from kinscore.data.schema.columns import (
    CategoryColumn,
    Column,
    ContinuousLabel,
    Embedding,
    EventLabel,
    Images,
    Label,
)
from kinscore.data.schema.documents import Document, Part, Text, comment
from kinscore.data.schema.spelling import find, listed, quoted, suggestion
from kinscore.errors import InputError
from kinscore.limits import MAX_FEATURES
from kinscore.rows import Feature, Layout

LABEL_CELLS = 64
"""The equal steps of a continuous label, among which its quantiles are sought."""
MAX_INPUTS = 100_000
"""Encoded columns of a table before it is embedded."""
_MAX_PROJECTION_ENTRIES = 2**26


class Schema(Document):
    """Columns with their bounds and categories, or images; the label; and the embedding, if any."""

    identifier: Text | None = None
    """The column that names a person. One usable row of each is kept."""
    keep: Literal["first", "latest"] = "first"
    dated_by: Text | None = None
    """The column of dates or numbers that orders a person's rows. Without it, the source's order does."""
    aliases: dict[str, tuple[Text, ...]] = Field(default={})
    """Other names of a column, for a site that has none of the schema's name."""
    may_be_absent: tuple[Text, ...] = ()
    """Columns that a site may lack without saying so in its mapping."""
    order: tuple[Text, ...] = ()
    """The columns of a file that has no header."""
    label: Label | None = None
    images: Images | None = None
    embedding: Embedding | None = None
    columns: dict[str, Column] = Field(default={}, max_length=MAX_INPUTS)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if bool(self.columns) == (self.images is not None):
            raise ValueError("a schema needs either [columns.NAME] tables or an [images] table")
        for name in (self.label_name, self.identifier):
            if name in self.columns:
                raise ValueError(
                    f'"{name}" is the label or the identifier, so it cannot be among the columns'
                )
        if self.time_name is not None and find(self.time_name, list(self.columns)):
            raise ValueError(f'"{self.time_name}" is the label\'s time, so it cannot be among the columns')
        if self.identifier is None and (self.dated_by or self.keep != "first"):
            raise ValueError(
                '"keep" and "dated_by" choose among a person\'s rows, so they need an "identifier"'
            )
        strays = (self.aliases.keys() - set(self.names)) | (set(self.may_be_absent) - self.columns.keys())
        if strays:
            raise ValueError(f'{listed(sorted(strays))} under "aliases" or "may_be_absent" is no column')
        kind = self.embedding.kind if self.embedding else None
        if self.images is None and (kind == "timm" or (self.label and self.label.kind == "mask")):
            raise ValueError("a timm embedding and a mask label need an [images] table")
        if (
            self.images is not None
            and kind == "timm"
            and (len(self.images.size) > 2 or self.images.channels not in (1, 3))
        ):
            raise ValueError("a timm embedding takes flat images of 1 or 3 channels; train an autoencoder")
        if self.images is not None and kind == "given":
            raise ValueError("given embeddings are columns of numbers, not images")
        return self

    @property
    def label_name(self) -> str | None:
        return self.label.name if self.label else None

    @property
    def time_name(self) -> str | None:
        return self.label.time.name if isinstance(self.label, EventLabel) else None

    @property
    def names(self) -> list[str]:
        """Every column that is read: the features', the label's and the identifier."""
        return [*self.columns, *filter(None, (self.label_name, self.time_name, self.identifier))]

    @property
    def encoder(self) -> Embedding | None:
        """The embedding, if a site has to compute it."""
        return self.embedding if self.embedding and self.embedding.kind != "given" else None

    @property
    def width(self) -> int:
        """How many values a row has before any embedding."""
        if self.images:
            return self.images.width
        return sum(
            column.optional
            + (len(column.categories) + column.other if isinstance(column, CategoryColumn) else 1)
            for column in self.columns.values()
        )

    def column_features(self) -> tuple[Feature, ...]:
        """A table's features before any embedding."""
        return tuple(feature for name, column in self.columns.items() for feature in column.features(name))

    def layout(self) -> Layout:
        label = self.label
        if label is None:
            return Layout(self._features(), ("all",), labelled=False)
        if isinstance(label, ContinuousLabel):
            cells = 0 if label.edges else LABEL_CELLS
            return Layout(self._features(), label.classes, label_cells=cells, label_bounds=label.bounds)
        horizon = label.horizon if isinstance(label, EventLabel) else None
        return Layout(self._features(), label.classes, horizon=horizon)

    def _features(self) -> tuple[Feature, ...]:
        width, encoder = self.width, self.encoder
        if encoder:
            too_wide = self.images is None and width > MAX_INPUTS
            projected = encoder.kind == "projection"
            if too_wide or (projected and width * encoder.dimensions > _MAX_PROJECTION_ENTRIES):
                raise InputError(
                    f"The schema has {width:,} values a row, too many to embed in {encoder.dimensions} "
                    "dimensions. Lower the image size, the number of columns or the dimensions."
                )
            return _numbered("embedding", encoder.dimensions, -encoder.reach, encoder.reach)
        if width > MAX_FEATURES:
            raise InputError(
                f"The schema has {width:,} features, and the limit is {MAX_FEATURES:,}. Leave out columns "
                'or categories, or add an [embedding] table with kind = "projection".'
            )
        if self.images:
            return _numbered("pixel", width, self.images.low, self.images.high)
        return self.column_features()

    def narrowed(
        self,
        label: str | None,
        drop: Sequence[str],
        no_label: bool,
        time: str | None = None,
        horizon: float | None = None,
    ) -> "Schema":
        """As `--label`, `--drop`, `--no-label`, `--time` and `--horizon` ask, beside `--schema`."""
        if label is not None and not no_label and label != self.label_name:
            has = f'the label "{self.label_name}"' if self.label_name else "no label"
            raise InputError(
                f'The schema has {has}, not "{label}". Leave the label out, or change the schema.'
            )
        schema = self.without(drop) if drop else self
        if no_label:
            return schema.unlabelled()
        if time is None and horizon is None:
            return schema
        if not isinstance(self.label, EventLabel):
            raise InputError(
                "The schema's label has no time. Leave out --time and --horizon, or draft a schema with them."
            )
        if time is not None and not find(str(time), [self.label.time.name]):
            raise InputError(
                f'The schema has the time "{self.time_name}", not "{time}". Leave --time out, or change the '
                "schema."
            )
        moved = self.label.model_dump() | ({} if horizon is None else {"horizon": horizon})
        return schema.model_copy(update={"label": EventLabel.checked(moved, "The label")})

    def without(self, columns: Iterable[str]) -> Self:
        """The schema less these columns."""
        names, dropped = list(self.columns), set()
        for name in columns:
            if self.time_name is not None and find(name, [self.time_name]):
                raise InputError(f"{quoted(name)} is the label's time. It is no feature, so do not drop it.")
            if self.label_name is not None and find(name, [self.label_name]):
                raise InputError(f"{quoted(name)} is the label. To score features alone, use --no-label.")
            if not (found := find(name, names)):
                raise InputError(
                    f"The schema has no column {quoted(name)} to drop. {suggestion(name, names)}"
                )
            dropped.update(found)
        kept = {name: self.columns[name] for index, name in enumerate(names) if index not in dropped}
        if names and not kept:
            raise InputError("No column is left to score. Drop fewer.")
        return self._changed(columns=kept)

    def unlabelled(self) -> Self:
        """The schema for scoring features alone."""
        return self._changed(label=None)

    def _changed(self, **parts: Any) -> Self:
        """With these parts replaced, and nothing left that speaks of a column that is gone."""
        schema = self.model_copy(update=parts)
        names = set(schema.names)
        aliases = {name: others for name, others in self.aliases.items() if name in names}
        absent = tuple(name for name in self.may_be_absent if name in names)
        return schema.model_copy(update={"aliases": aliases, "may_be_absent": absent})

    def digest(self) -> str:
        """The same for any two files that mean the same. Defaults are left out, so new keys keep it."""
        meaning = self.model_dump(mode="json", exclude_defaults=True)
        meaning["columns"] = list(meaning.get("columns", {}).items())
        return hashlib.sha256(json.dumps([self.format, meaning], sort_keys=True).encode()).hexdigest()

    def to_toml(self, preface: Sequence[str] = (), comments: Mapping[str, str] | None = None) -> str:
        """The schema as a file, with paragraphs of comment at its head, and above the tables named."""
        comments = comments or {}
        top = self.model_dump(exclude={"label", "images", "embedding", "columns"}, exclude_defaults=True)
        blocks = ["#\n".join(map(comment, preface)), tomli_w.dumps({"format": self.format, **top})]
        for key, part in (("label", self.label), ("images", self.images), ("embedding", self.embedding)):
            if part is not None:
                blocks.append(comment(comments.get(key, "")) + tomli_w.dumps({key: _written(part)}))
        lead = comment(comments.get("columns", ""))
        for name, column in self.columns.items():
            blocks.append(lead + tomli_w.dumps({"columns": {name: _written(column)}}))
            lead = ""
        return "\n".join(block for block in blocks if block)


def _numbered(stem: str, count: int, low: float, high: float) -> tuple[Feature, ...]:
    names = (f"{stem} {number + 1}" for number in range(count))
    return tuple(Feature(name, name, "number", low, high) for name in names)


def _written(part: Part) -> dict[str, Any]:
    """The part's keys as a person would write them: the kind first, and 5 for 5.0."""
    values = part.model_dump(exclude_defaults=not isinstance(part, Images))
    if kind := getattr(part, "kind", None):
        values = {"kind": kind, **values}
    return {
        key: int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value
        for key, value in values.items()
    }
