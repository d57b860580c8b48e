"""The schema by which a model reads a source: its study's, or one that follows from its coefficients."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from kinscore.api.reading import taken_form
from kinscore.data.dataset import examine
from kinscore.data.encode.encoding import name_columns
from kinscore.data.encode.findings import Findings
from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.cells import Distinct, recoded
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import LARGEST, ContinuousLabel
from kinscore.data.schema.spelling import BLANK_NUMBERS, display, find, in_order, quoted, value_key
from kinscore.data.source import Source
from kinscore.data.sources.images.gallery import Gallery
from kinscore.data.sources.readers import open_source
from kinscore.errors import InputError
from kinscore.model import Model
from kinscore.rows import Dataset

_UNBOUNDED = {"low": -LARGEST, "high": LARGEST}
_YES_NO = {"yes": 1, "no": 0, "y": 1, "n": 0}
_CHOOSING_ROWS = ("identifier", "keep", "dated_by", "cohort")


@dataclass(frozen=True)
class ModelSource:
    """A source, with all that it takes to read it for a model."""

    name: str
    source: Source
    mapping: SiteMapping
    model: Model
    guesses: tuple[str, ...] = ()
    """What is said of the guessed form."""

    def with_form(self) -> ModelSource:
        """With the source's form in its mapping."""
        mapping, taken = taken_form(self.name, self.source, self._schema(), self.mapping)
        return replace(self, mapping=mapping, guesses=tuple(warning.text for warning in taken))

    def every_row(self) -> tuple[Dataset, list[str]]:
        """Whatever its label, its person or the cohort."""
        schema = self._schema()
        unused = {*schema.names, *schema.order} - schema.columns.keys()
        parts = schema.model_dump(exclude={"label", "outcomes", *_CHOOSING_ROWS})
        parts["aliases"] = {name: each for name, each in schema.aliases.items() if name in schema.columns}
        columns = {name: entry for name, entry in self.mapping.columns.items() if name not in unused}
        cleared = dict.fromkeys(SiteMapping.model_fields.keys() & _CHOOSING_ROWS)
        mapping = self.mapping.model_copy(update={"columns": columns, **cleared})
        return self._read(Schema.checked(parts, "The model's schema"), mapping)

    def labelled_rows(self) -> tuple[Dataset, list[str]]:
        """The rows that a study would read, but with a continuous label as it stands, not clipped."""
        schema = self._schema()
        if not isinstance(schema.label, ContinuousLabel):
            return self._read(schema, self.mapping)
        label = schema.label.model_copy(update={"edges": (), **_UNBOUNDED})
        dataset, warnings = self._read(schema.model_copy(update={"label": label}), self.mapping)
        return dataset, [text for text in warnings if f"column {quoted(label.name)}:" not in text]

    def cells(self, column: str) -> Distinct:
        """Any column of the source, by the schema's name for it or by its own, as text."""
        schema, entry = self._schema(), self.mapping.of(column)
        names = [entry.name] if entry.name else [column, *schema.aliases.get(column, ())]
        expected = [*names, *(self.mapping.of(name).name or name for name in schema.names)]
        opened = open_source(self.name, self.source, expected, self.mapping, schema=schema)
        table = opened.table if isinstance(opened, Gallery) else opened
        name_columns(table, self.mapping.order or schema.order, Findings(table.origin))
        at = next((at for at in map(table.find, names) if at is not None), None)
        if at is None:
            raise InputError(table.lacks(names[0]))
        parts = [recoded(batch.columns[at], entry).cast(pl.String) for batch in table.batches]
        return Distinct.of(pl.concat(parts) if parts else pl.Series(dtype=pl.String))

    def two_classes(self) -> tuple[str, ...] | None:
        """The label's values in order, if it has just two."""
        texts = {value_key(text): display(text) for text in self.cells(str(self.model.label)).texts}
        keys = in_order(texts.keys() - BLANK_NUMBERS)
        return tuple(texts[key] for key in keys) if len(keys) == 2 else None

    def _schema(self) -> Schema:
        model = self.model
        if model.data_schema is None:
            parts = {"columns": {name: _column(term) for name, term in model.coefficients.items()}}
            return Schema.checked({**parts, "label": _label(model)}, "The model")
        schema = Schema.checked(model.data_schema, 'The model\'s "data_schema"')
        kinds = {feature.column: feature.kind == "category" for feature in schema.layout().features}
        for name, term in model.coefficients.items():
            if kinds.get(name) != isinstance(term, dict):
                raise InputError(
                    f'The model\'s coefficient for {quoted(name)} suits no column of its "data_schema". '
                    'Correct it, or delete "data_schema" to have the coefficients name the columns.'
                )
        return schema

    def _read(self, schema: Schema, mapping: SiteMapping) -> tuple[Dataset, list[str]]:
        dataset, findings = examine(self.name, self.source, schema, mapping)
        findings.raise_problems()
        # The fixes hold columns against their bounds, and a model written by hand has none.
        fixes = findings.fixes * (self.model.data_schema is not None)
        return dataset, [*self.guesses, *fixes, *findings.warnings]


def with_outcome(model: Model, label: str | None, time: str | None, horizon: float | None) -> Model:
    """The model with the outcome that the caller names, where its file names none."""
    asked = {key: value for key, value in (("label", label), ("time", time), ("horizon", horizon)) if value}
    for key, value in asked.items():
        own = getattr(model, key)
        if (own or model.data_schema) and not (own == value or find(str(value), [str(own)])):
            has = f"the {key} {quoted(str(own))}" if own else f"no {key}"
            raise InputError(
                f"The model has {has}, not {quoted(str(value))}. Leave out --{key}. "
                "If the data has another name for a column, give it in a mapping."
            )
    given = model.model_dump(exclude_none=True)
    if model.link == "identity" and horizon:
        del given["link"]
    model = Model.checked(asked | given, "The model")
    if model.label is None:
        raise InputError('The model does not name its outcome. Give --label, or add "label" to the model.')
    if model.horizon and model.time is None:
        raise InputError('The model has a horizon. Give --time, or add "time" to the model.')
    return model


def _column(term: object) -> dict[str, Any]:
    if isinstance(term, dict):
        return {"categories": list(term), "other": True, "optional": True}
    return {**_UNBOUNDED, "optional": True, "values": _YES_NO}


def _label(model: Model) -> dict[str, Any] | None:
    if model.label is None:
        return None
    if model.classes is None:
        return {"name": model.label, **_UNBOUNDED}
    values = _YES_NO if model.classes == ("0", "1") else {}
    if model.time is None:
        return {"name": model.label, "classes": model.classes, "values": values}
    codes = {"censored": model.classes[0], "event": model.classes[-1], "values": values}
    return {"name": model.label, "time": model.time, "horizon": model.horizon, **codes}
