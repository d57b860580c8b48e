"""The parts of a schema: columns, labels, images and their embedding."""

import datetime
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from kinscore.data.schema.documents import Entry, Part, Text
from kinscore.data.schema.spelling import Codebook, code_key, listed, name_key
from kinscore.limits import MAX_CLASSES, MAX_FEATURES
from kinscore.rows import Feature

LARGEST = 1e100
"""Beyond it, a sum of squares could overflow."""
MAX_IMAGE_VALUES = 2**22
EPOCH = datetime.date(1970, 1, 1)

# Adding 0 turns -0.0 into 0.0, so that equal schemas have equal digests.
Bound = Annotated[float, Field(ge=-LARGEST, le=LARGEST), AfterValidator(lambda bound: bound + 0.0)]


def _check_bounds(low: float, high: float) -> None:
    if not high - low > 1 / LARGEST:
        raise ValueError("low must be below high")


def _check_names(names: Sequence[str], targets: Iterable[str]) -> None:
    keys = Counter(map(code_key, names))
    if repeated := [name for name in names if keys[code_key(name)] > 1]:
        raise ValueError(f"{listed(repeated)} are one value in several spellings")
    known = Codebook((name, at) for at, name in enumerate(names))
    if strays := [target for target in targets if known.get(target, -1) < 0]:
        raise ValueError(f"values lead to {listed(strays)}, which is not among {listed(names)}")


def _number_features(name: str, low: float, high: float, optional: bool) -> list[Feature]:
    flag = [Feature(f"{name} (missing)", name, "missing")] if optional else []
    return [Feature(name, name, "number", low, high), *flag]


class NumberColumn(Entry):
    kind: Literal["number"] = "number"
    low: Bound
    high: Bound
    unit: str = ""
    """What cells may carry beside the number, such as $, % or kg."""
    optional: bool = False
    """Whether being missing is a feature of its own."""
    missing: tuple[Text, ...] = ()
    values: dict[str, float] = Field(default={})
    """Words that stand for a number."""

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        _check_bounds(self.low, self.high)
        return self

    def features(self, name: str) -> list[Feature]:
        return _number_features(name, self.low, self.high, self.optional)


class DateColumn(Entry):
    """Encoded as days since 1970."""

    kind: Literal["date"] = "date"
    low: datetime.date
    high: datetime.date
    optional: bool = False
    missing: tuple[Text, ...] = ()

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        _check_bounds(*self.days)
        return self

    @property
    def days(self) -> tuple[float, float]:
        return float((self.low - EPOCH).days), float((self.high - EPOCH).days)

    def features(self, name: str) -> list[Feature]:
        return _number_features(name, *self.days, self.optional)


ANY_NUMBER = NumberColumn(low=-LARGEST, high=LARGEST)
ANY_DATE = DateColumn(low=datetime.date(1900, 1, 1), high=datetime.date(2049, 12, 31))


class CategoryColumn(Entry):
    kind: Literal["category"] = "category"
    categories: tuple[Text, ...] = Field(min_length=1, max_length=MAX_FEATURES)
    other: bool = False
    """Whether "other" is a feature of its own. If not, it is 0 in every category."""
    optional: bool = False
    missing: tuple[Text, ...] = ()
    values: dict[str, Text] = Field(default={})
    """Further spellings or codes of the categories."""

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        _check_names(self.categories, self.values.values())
        return self

    def features(self, name: str) -> list[Feature]:
        names = [f"{name}={category}" for category in self.categories]
        names += [f"{name} (other)"] * self.other + [f"{name} (missing)"] * self.optional
        return [Feature(feature, name, "category") for feature in names]


class ClassLabel(Entry):
    kind: Literal["classes"] = "classes"
    name: Text
    classes: tuple[Text, ...] = Field(min_length=1, max_length=MAX_CLASSES)
    missing: tuple[Text, ...] = ()
    values: dict[str, Text] = Field(default={})

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        _check_names(self.classes, self.values.values())
        return self


class ContinuousLabel(Entry):
    """Binned at `edges`, or else into `bins` pooled quantiles, which are sought between `low` and `high`."""

    kind: Literal["continuous", "mask"] = "continuous"
    """For "mask", the number is the share of an image's mask that is not 0."""
    name: Text
    edges: tuple[Bound, ...] = Field(default=(), max_length=MAX_CLASSES - 1)
    low: Bound | None = None
    high: Bound | None = None
    bins: int = Field(default=4, ge=2, le=20)
    unit: str = ""
    missing: tuple[Text, ...] = ()
    values: dict[str, float] = Field(default={})

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if any(left >= right for left, right in pairwise(self.edges)):
            raise ValueError("edges must ascend")
        if not self.edges:
            if self.low is None or self.high is None:
                raise ValueError("a continuous label needs edges, or low and high")
            _check_bounds(self.low, self.high)
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        """`low` and `high`. Where edges stand without them, the edges' extent again on either side."""
        if self.low is not None and self.high is not None and self.high - self.low > 1 / LARGEST:
            return self.low, self.high
        if self.kind == "mask":
            return 0.0, 1.0
        first, last = self.edges[0], self.edges[-1]
        margin = last - first or max(abs(first), 1.0)
        low = self.low if self.low is not None and self.low <= first else first - margin
        return low, self.high if self.high is not None and self.high > last else last + margin

    @property
    def classes(self) -> tuple[str, ...]:
        if not self.edges:
            return tuple(f"Q{number + 1}" for number in range(self.bins))
        edges = [repr(edge).removesuffix(".0") for edge in self.edges]
        between = (f"{left} to {right}" for left, right in pairwise(edges))
        return (f"under {edges[0]}", *between, f"{edges[-1]} and over")


class TimeColumn(Entry):
    """How long each row was followed."""

    name: Text
    unit: str = ""
    """Of the times and the horizon. If it is a unit of time, cells that carry another are converted."""
    median: float | None = Field(default=None, gt=1 / LARGEST, le=LARGEST)
    """The usual time, roughly. It tells a site whose times are in another unit."""
    missing: tuple[Text, ...] = ()
    values: dict[str, Annotated[float, Field(ge=0)]] = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str | int) else given

    @property
    def as_number(self) -> NumberColumn:
        return NumberColumn(low=0, high=LARGEST, **self.model_dump(exclude={"name", "median"}))


class EventLabel(Entry):
    """Whether an event came by the `horizon`. The column `name` says how follow-up ended, and `time` when."""

    kind: Literal["event"] = "event"
    name: Text
    event: Text
    censored: Text
    """The column's two codes."""
    horizon: float = Field(gt=1 / LARGEST, le=LARGEST)
    """In the units of `time`."""
    time: TimeColumn
    missing: tuple[Text, ...] = ()
    values: dict[str, Text] = Field(default={})

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        _check_names((self.censored, self.event), self.values.values())
        if name_key(self.name) == name_key(self.time.name):
            raise ValueError("the event and the time must be two columns")
        return self

    @property
    def as_classes(self) -> ClassLabel:
        codes = (self.censored, self.event)
        return ClassLabel(name=self.name, classes=codes, missing=self.missing, values=self.values)

    @property
    def classes(self) -> tuple[str, str]:
        horizon = repr(self.horizon).removesuffix(".0")
        return f"no event by {horizon}", f"event by {horizon}"


class Images(Part):
    """What every image or volume is brought to."""

    size: tuple[Annotated[int, Field(ge=1)], ...] = Field(min_length=2, max_length=3)
    channels: int = Field(default=1, ge=1, le=16)
    low: Bound = 0
    high: Bound = 255

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        _check_bounds(self.low, self.high)
        if self.width > MAX_IMAGE_VALUES:
            raise ValueError(f"an image may have at most {MAX_IMAGE_VALUES:,} values: lower its size")
        return self

    @property
    def width(self) -> int:
        return self.channels * math.prod(self.size)


class Embedding(Part):
    """The one encoder that every site applies."""

    kind: Literal["projection", "timm", "autoencoder", "given"]
    dimensions: int = Field(default=128, ge=2, le=MAX_FEATURES)
    digest: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")
    """The SHA-256 of the weights file."""
    model: str | None = Field(default=None, pattern=r"^[a-z0-9_]+(\.[a-z0-9_]+)?$")
    """A timm architecture. The pattern admits neither a path nor a hub address."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    centre: float = Field(default=0.5, ge=0, le=1)
    """What a projection takes from its inputs, which run from 0 to 1."""
    bound: float | None = Field(default=None, gt=1e-9, le=1e9)

    @model_validator(mode="after")
    def _is_pinned(self) -> Self:
        if self.kind != "projection" and self.digest is None:
            raise ValueError(f'an embedding of kind "{self.kind}" needs the digest of its weights')
        if self.kind == "timm" and self.model is None:
            raise ValueError('an embedding of kind "timm" needs a model')
        return self

    @property
    def reach(self) -> float:
        """Outputs are clipped to this on either side of 0."""
        return self.bound or {"timm": 4.0, "projection": 1.5}.get(self.kind, 1.0)


Rule = NumberColumn | DateColumn | CategoryColumn | ClassLabel | ContinuousLabel
"""How one column's cells are read."""


def label_rules(label: ClassLabel | ContinuousLabel | EventLabel) -> dict[str, Rule]:
    """The label's one column, or its two."""
    if isinstance(label, EventLabel):
        return {label.name: label.as_classes, label.time.name: label.time.as_number}
    return {label.name: label}


def _column_kind(part: Any) -> Any:
    if isinstance(part, dict):
        return part.get("kind", "category" if "categories" in part else "number")
    return getattr(part, "kind", None)


def _label_kind(part: Any) -> Any:
    if isinstance(part, dict):
        implied = "event" if {"time", "horizon"} & part.keys() else "continuous"
        kind = part.get("kind", "classes" if "classes" in part else implied)
    else:
        kind = getattr(part, "kind", None)
    return "continuous" if kind == "mask" else kind


Column = Annotated[
    Annotated[NumberColumn, Tag("number")]
    | Annotated[CategoryColumn, Tag("category")]
    | Annotated[DateColumn, Tag("date")],
    Discriminator(
        _column_kind,
        custom_error_type="kind",
        custom_error_message='must be a table whose kind is "number", "category" or "date"',
    ),
]
Label = Annotated[
    Annotated[ClassLabel, Tag("classes")]
    | Annotated[ContinuousLabel, Tag("continuous")]
    | Annotated[EventLabel, Tag("event")],
    Discriminator(
        _label_kind,
        custom_error_type="kind",
        custom_error_message='must be a table whose kind is "classes", "continuous", "event" or "mask"',
    ),
]
