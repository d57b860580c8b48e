"""Which rows a study is about: a range or a list of values for each of some columns."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_serializer, model_validator

from kinscore.data.schema.columns import (
    ANY_DATE,
    ANY_NUMBER,
    EPOCH,
    Bound,
    CategoryColumn,
    ClassLabel,
    ContinuousLabel,
    DateColumn,
    NumberColumn,
    Rule,
)
from kinscore.data.schema.documents import Part, Text
from kinscore.data.schema.spelling import Codebook, is_numeral, listed, quoted, value_key


class Range(Part):
    """Both ends count."""

    low: Bound | datetime.date | None = Field(default=None, alias="from")
    high: Bound | datetime.date | None = Field(default=None, alias="to")

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if len({isinstance(end, float) for end in self.written().values()}) != 1:
            raise ValueError('a range needs "from", "to" or both, as two numbers or as two dates')
        if self.ends[0] > self.ends[1]:
            raise ValueError('"from" must not be above "to"')
        return self

    @model_serializer
    def written(self) -> dict[str, Any]:
        return {key: end for key, end in (("from", self.low), ("to", self.high)) if end is not None}

    @property
    def is_of_dates(self) -> bool:
        return isinstance(self.low or self.high, datetime.date)

    @property
    def ends(self) -> tuple[float, float]:
        """Dates are days since 1970, and an open end is infinite."""

        def number(end: float | datetime.date | None, open_end: str) -> float:
            if isinstance(end, datetime.date):
                return (end - EPOCH).days
            return float(open_end) if end is None else end

        return number(self.low, "-inf"), number(self.high, "inf")


_Values = Annotated[
    tuple[Text, ...],
    Field(min_length=1),
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
]
Criterion = Annotated[
    Annotated[Range, Tag("range")] | Annotated[_Values, Tag("values")],
    Discriminator(lambda given: "range" if isinstance(given, dict | Range) else "values"),
]


def implied_rule(criterion: Criterion) -> Rule:
    """How a column is read that the schema describes nowhere else."""
    if isinstance(criterion, Range):
        return ANY_DATE if criterion.is_of_dates else ANY_NUMBER
    return CategoryColumn(categories=criterion, other=True)


def accepted(name: str, criterion: Criterion, rule: Rule) -> list[tuple[float, float]]:
    """The stretches of a column's coded values that lie in the cohort. A category's code is its index."""
    place = f"cohort: {quoted(name)}"
    if isinstance(rule, CategoryColumn | ClassLabel):
        names = rule.classes if isinstance(rule, ClassLabel) else rule.categories
        if isinstance(criterion, Range):
            raise ValueError(f"{place} holds categories, so list those that count, from {listed(names)}")
        index_of = Codebook((each, at) for at, each in enumerate(names))
        if strays := [each for each in criterion if index_of.get(each, -1) < 0]:
            raise ValueError(f"{place} has no category {listed(strays)}; it has {listed(names, 30)}")
        return [(index_of.get(each, -1),) * 2 for each in criterion]
    is_number = isinstance(rule, NumberColumn | ContinuousLabel)
    if isinstance(criterion, Range) and criterion.is_of_dates != is_number:
        return [criterion.ends]
    if is_number and not isinstance(criterion, Range) and all(map(is_numeral, map(value_key, criterion))):
        return [(float(value_key(each)),) * 2 for each in criterion]
    example = "2020-01-01" if isinstance(rule, DateColumn) else "70"
    raise ValueError(f"{place} holds {'numbers' if is_number else 'dates'}: write {{ from = {example} }}")


def in_words(cohort: Mapping[str, Criterion]) -> str:
    """Such as `age is 70 or more and sex is female`."""
    return " and ".join(f"{name} is {_condition(criterion)}" for name, criterion in cohort.items())


def _condition(criterion: Criterion) -> str:
    if not isinstance(criterion, Range):
        return criterion[0] if len(criterion) == 1 else f"one of {', '.join(criterion)}"
    low, high = (str(end).removesuffix(".0") for end in (criterion.low, criterion.high))
    if criterion.high is None:
        return f"{low} or {'later' if criterion.is_of_dates else 'more'}"
    if criterion.low is None:
        return f"{high} or {'earlier' if criterion.is_of_dates else 'less'}"
    return f"from {low} to {high}"
