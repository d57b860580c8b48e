"""The public agreement on what a study's rows hold. It names no file and imports no reader."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeVar

import tomli_w
from pydantic import Field, model_validator

from kinscore.data.schema.cohort import Criterion, accepted, implied_rule, in_words
from kinscore.data.schema.columns import (
    CategoryColumn,
    Column,
    ContinuousLabel,
    Embedding,
    EventLabel,
    Images,
    Label,
    Rule,
    label_rules,
)
from kinscore.data.schema.documents import Document, Entry, Part, Text, comment
from kinscore.data.schema.scale_ends import Ends
from kinscore.data.schema.spelling import find, listed, name_key, quoted, suggestion
from kinscore.errors import InputError
from kinscore.limits import MAX_FEATURES
from kinscore.rows import Feature, Layout

LABEL_CELLS = 64
"""The equal steps of a continuous label, among which its quantiles are sought."""
MAX_INPUTS = 100_000
"""Encoded columns of a table before it is embedded."""
_MAX_PROJECTION_ENTRIES = 2**26
_MOST_OUTCOMES = 100
_Entry = TypeVar("_Entry", bound=Entry)


class Schema(Document, Entry):
    """Columns with their bounds and categories, or images; the label; and the embedding, if any."""

    draft: bool = False
    """Whether the schema was made from data, and no person has reviewed it yet."""
    identifier: Text | None = None
    """The column that names a person. One usable row of each is kept."""
    keep: Literal["first", "latest"] = "first"
    dated_by: Text | None = None
    """The column of dates or numbers that orders a person's rows. Without it, the source's order does."""
    aliases: dict[str, tuple[Text, ...]] = Field(default={})
    """Other names of a column, for a site that has none of the schema's name."""
    may_be_absent: tuple[Text, ...] = ()
    """Columns that a site may lack without saying so in its mapping."""
    scale_ends: dict[str, Annotated[Ends, Field(min_length=2, max_length=2)]] = Field(default={})
    """For a column that is a scale, the words at its two ends. A file's value labels must agree with them."""
    order: tuple[Text, ...] = ()
    """The columns of a file that has no header."""
    label: Label | None = None
    outcomes: tuple[Label, ...] = Field(default=(), max_length=_MOST_OUTCOMES)
    """Further labels, of which a study may pick one. None is ever a feature."""
    cohort: dict[str, Criterion] = Field(default={})
    """A row takes part if it meets all of these, after its site's mapping."""
    cohort_columns: dict[str, Column] = Field(default={})
    """How to read columns that only the cohort uses."""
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
        self._check_outcomes()
        self._check_cohort()
        if self.identifier is None and (self.dated_by or self.keep != "first"):
            raise ValueError(
                '"keep" and "dated_by" choose among a person\'s rows, so they need an "identifier"'
            )
        strays = (self.aliases.keys() - set(self.names)) | (set(self.may_be_absent) - self.columns.keys())
        if strays:
            raise ValueError(f'{listed(sorted(strays))} under "aliases" or "may_be_absent" is no column')
        kind = self.embedding.kind if self.embedding else None
        if self.images is None and (kind == "timm" or any(each.kind == "mask" for each in self.labels)):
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

    def _check_outcomes(self) -> None:
        keys = [name_key(label.name) for label in self.labels]
        if repeated := [label.name for label in self.labels if keys.count(name_key(label.name)) > 1]:
            raise ValueError(f'{quoted(repeated[0])} stands twice among the label and the "outcomes"')
        for name in (name for outcome in self.outcomes for name in label_rules(outcome)):
            if find(name, list(self.columns)):
                raise ValueError(f'{quoted(name)} is among the "outcomes", so it cannot be among the columns')

    def _check_cohort(self) -> None:
        if strays := [
            name for name in self.cohort_columns if name not in self.cohort or name in self.columns
        ]:
            raise ValueError(f'{listed(strays)} under "cohort_columns" must be in the cohort, and no feature')
        rules = self.rules()
        described = [name for name in rules if name not in self.cohort]
        for name, criterion in self.cohort.items():
            if name not in self.columns and (found := find(name, described)):
                raise ValueError(f"cohort: write {quoted(name)} as {quoted(described[found[0]])}")
            accepted(name, criterion, rules[name])

    @property
    def labels(self) -> tuple[Label, ...]:
        """The label, and the further outcomes."""
        return (self.label, *self.outcomes) if self.label else self.outcomes

    def rules(self) -> dict[str, Rule]:
        """How each column of the outcomes, the features and the cohort is read."""
        rules: dict[str, Rule] = {}
        parts: list[Mapping[str, Rule]] = [*map(label_rules, self.labels), self.columns, self.cohort_columns]
        for described in parts:
            rules |= {name: rule for name, rule in described.items() if name not in rules}
        return rules | {name: implied_rule(each) for name, each in self.cohort.items() if name not in rules}

    @property
    def cohort_in_words(self) -> str:
        """Such as `age is 70 or more and sex is female`. Empty where every row takes part."""
        return in_words(self.cohort)

    @property
    def label_name(self) -> str | None:
        return self.label.name if self.label else None

    @property
    def time_name(self) -> str | None:
        return self.label.time.name if isinstance(self.label, EventLabel) else None

    @property
    def names(self) -> list[str]:
        """Every column that a study may read: the features', the outcomes', the cohort's, the identifier."""
        return list(dict.fromkeys([*self.columns, *self.rules(), *filter(None, [self.identifier])]))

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
        label: str | None = None,
        drop: Sequence[str] = (),
        no_label: bool = False,
        time: str | None = None,
        horizon: float | None = None,
    ) -> "Schema":
        """As `--label`, `--drop`, `--no-label`, `--time` and `--horizon` ask, beside `--schema`.

        The cohort stays as it is, and no column is read that the schema does not already read.
        """
        schema = self._about(label) if label and not no_label else self
        schema = schema.without(drop) if drop else schema
        return schema.unlabelled() if no_label else schema._timed(time, horizon)

    def _about(self, name: str) -> Self:
        """With this outcome as the label."""
        names = [label.name for label in self.labels]
        if not (found := find(str(name), names)):
            has = f'the label "{self.label_name}"' if self.label_name else "no label"
            if self.outcomes:
                has += f" and the outcomes {listed((outcome.name for outcome in self.outcomes), 30)}"
            raise InputError(
                f"The schema has {has}, not {quoted(str(name))}. Name one that it has, or add this one under "
                '"outcomes" in the schema.'
            )
        others = tuple(label for at, label in enumerate(self.labels) if at != found[0])
        return self._changed(label=self.labels[found[0]], outcomes=others)

    def _timed(self, time: str | None, horizon: float | None) -> Self:
        if time is None and horizon is None:
            return self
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
        return self.model_copy(update={"label": EventLabel.checked(moved, "The label")})

    def without(self, columns: Iterable[str]) -> Self:
        """The schema less these columns."""
        names, dropped = list(self.columns), set()
        for name in columns:
            if self.time_name is not None and find(name, [self.time_name]):
                raise InputError(f"{quoted(name)} is the label's time. It is no feature, so do not drop it.")
            if self.label_name is not None and find(name, [self.label_name]):
                raise InputError(f"{quoted(name)} is the label. To score features alone, use --no-label.")
            found = find(name, names)
            if not found and not find(name, list(self.rules())):
                raise InputError(
                    f"The schema has no column {quoted(name)} to drop. {suggestion(name, names)}"
                )
            dropped.update(found)
        kept = {name: self.columns[name] for index, name in enumerate(names) if index not in dropped}
        if names and not kept:
            raise InputError("No column is left to score. Drop fewer.")
        selecting = {name: self.columns[name] for name in self.cohort if name in self.columns.keys() - kept}
        return self._changed(columns=kept, cohort_columns=self.cohort_columns | selecting)

    def unlabelled(self) -> Self:
        """The schema for scoring features alone."""
        selects = self.label is not None and bool(label_rules(self.label).keys() & self.cohort.keys())
        return self._changed(label=None, outcomes=self.labels if selects else self.outcomes)

    def _changed(self, **parts: Any) -> Self:
        """With these parts replaced, and nothing left that speaks of a column that is gone."""
        schema = self.model_copy(update=parts)
        names = set(schema.names)
        aliases = {name: others for name, others in self.aliases.items() if name in names}
        absent = tuple(name for name in self.may_be_absent if name in schema.columns)
        return schema.model_copy(update={"aliases": aliases, "may_be_absent": absent})

    def asking(self, questions: Mapping[str | None, str]) -> Self:
        """With each question as the `check` of the entry that it names, or else of the whole schema."""
        left = dict(questions)

        def asked(name: str, entry: _Entry) -> _Entry:
            if isinstance(entry, EventLabel):
                entry = entry.model_copy(update={"time": asked(entry.time.name, entry.time)})
            return entry.model_copy(update={"check": left.pop(name, entry.check)})

        parts = {
            "label": self.label and asked(self.label.name, self.label),
            "outcomes": tuple(asked(outcome.name, outcome) for outcome in self.outcomes),
            "columns": {name: asked(name, column) for name, column in self.columns.items()},
        }
        rest = [text if name is None else f"Column {quoted(name)}: {text}" for name, text in left.items()]
        return self.model_copy(update=parts | {"check": " ".join(rest) or self.check})

    def as_reviewed(self) -> Self:
        """With no question, and no mark of a draft. A dump has no `check`."""
        return self.model_validate(self.model_dump(exclude={"draft"}))

    @property
    def checks(self) -> dict[str | None, str]:
        """The open questions, as `asking` takes them."""
        times = [label.time for label in self.labels if isinstance(label, EventLabel)]
        entries: list[tuple[str | None, Entry]] = [(None, self), *self.columns.items()]
        entries += [(label.name, label) for label in self.labels] + [(time.name, time) for time in times]
        return {name: entry.check for name, entry in entries if entry.check}

    def refuse_draft(self, origin: str) -> None:
        """Raise `InputError` unless a person has reviewed the schema and settled its questions."""
        lines = [f"{quoted(name)}: {text}" if name else text for name, text in self.checks.items()]
        if lines:
            lines.insert(0, f"{origin} has open questions. Settle each, and delete its `check` line.")
        if self.draft:
            lines.append(
                f"{origin} is a draft, made from a site's data. Read every name, bound and word in it, "
                "remove what tells of one person, and then delete the line `draft = true`."
            )
        if lines:
            raise InputError("\n".join(lines))

    def digest(self) -> str:
        """The same for any two files that mean the same. Defaults are left out, so new keys keep it."""
        meaning = self.model_dump(mode="json", exclude={"draft"}, exclude_defaults=True)
        meaning["columns"] = list(meaning.get("columns", {}).items())
        return hashlib.sha256(json.dumps([self.format, meaning], sort_keys=True).encode()).hexdigest()

    def to_toml(self, preface: Sequence[str] = (), comments: Mapping[str, str] | None = None) -> str:
        """The schema as a file, with paragraphs of comment at its head, and above the tables named."""
        comments = comments or {}
        tables = {"label", "outcomes", "cohort", "cohort_columns", "images", "embedding", "columns"}
        top = self.model_dump(exclude=tables, exclude_defaults=True)
        if self.scale_ends:
            top["scale_ends"] = {
                name: {f"{at:g}": ends[at] for at in ends} for name, ends in self.scale_ends.items()
            }
        top = ({"check": self.check} if self.check else {}) | top
        blocks = ["#\n".join(map(comment, preface)), tomli_w.dumps({"format": self.format, **top})]
        for key, part in (("label", self.label), ("images", self.images), ("embedding", self.embedding)):
            if part is not None:
                blocks.append(comment(comments.get(key, "")) + tomli_w.dumps({key: _written(part)}))
        lead = comment(comments.get("outcomes", ""))
        for outcome in self.outcomes:
            table = tomli_w.dumps({"outcomes": _written(outcome)})
            blocks.append(lead + table.replace("[outcomes]", "[[outcomes]]", 1))
            lead = ""
        if self.cohort:
            cohort = {
                key: _written(each) if isinstance(each, Part) else each for key, each in self.cohort.items()
            }
            blocks.append(comment(comments.get("cohort", "")) + tomli_w.dumps({"cohort": cohort}))
        for name, column in self.cohort_columns.items():
            blocks.append(tomli_w.dumps({"cohort_columns": {name: _written(column)}}))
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
    if isinstance(part, Entry) and part.check:
        values = {"check": part.check, **values}
    if isinstance(part, EventLabel):
        values["time"] = _written(part.time)
    return {
        key: int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value
        for key, value in values.items()
    }
