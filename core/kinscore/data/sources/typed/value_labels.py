"""Codes that a SAS, Stata or SPSS file labels, such as 1 for "male", as what they stand for."""

from collections.abc import Iterator, Mapping

import polars as pl

from kinscore.data.mapping import ColumnMapping, SiteMapping
from kinscore.data.parse.cells import Distinct
from kinscore.data.parse.numerals import readings
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import CategoryColumn, ClassLabel, Column, EventLabel, Label
from kinscore.data.schema.spelling import BLANKS, code_key
from kinscore.data.sources.table import Batch, Table

_NO_NUMBER = BLANKS - {""} | {"missing", "unknown"}
"""Not "none", which labels the 0 of many a scale."""


def apply_value_labels(table: Table, schema: Schema | None, mapping: SiteMapping) -> None:
    """Under a schema, a code's meaning depends on the file's labels alone, and on no other row."""
    if not table.value_labels:
        return
    first, batches = table.peek(), table.batches
    assert first is not None
    rules: dict[str, Column | Label | None] = dict.fromkeys(mapping.columns)
    if schema is not None:
        label = schema.label.as_classes if isinstance(schema.label, EventLabel) else schema.label
        rules |= {**schema.columns, **({label.name: label} if label else {})}
    aliases = schema.aliases if schema else {}
    bound = {
        at: name
        for name in rules
        for own in (mapping.of(name).name or name, *aliases.get(name, ()))
        for at in table.find_all(own)
    }
    words: dict[int, dict[str, str]] = {}
    for at, labels in table.value_labels.items():
        labels = {_key(code): label for code, label in labels.items() if label.strip()}
        rule, site = rules.get(bound.get(at, "")), mapping.of(bound.get(at, ""))
        if schema is not None:
            words[at] = _meant(labels, rule, site) if rule else {}
        elif BLANKS.union(labels).issuperset(map(_key, Distinct.of(first.columns[at]).texts)):
            stated = _stated(None, site)
            words[at] = {code: label for code, label in labels.items() if code not in stated}
        else:
            words[at] = _meant(labels, None, site)

    def relabelled() -> Iterator[Batch]:
        for batch in batches:
            columns = [
                _replaced(column, words[at]) if words.get(at) else column
                for at, column in enumerate(batch.columns)
            ]
            yield Batch(columns, batch.lines)

    table.marks = ["." if words.get(at) else mark for at, mark in enumerate(table.marks)]
    table.batches = relabelled()


def _key(code: str) -> str:
    return code_key(code.removesuffix(".0"))


def _stated(rule: Column | Label | None, site: ColumnMapping) -> set[str]:
    """The cells to which the schema or the mapping gives a meaning by name."""
    own = (*rule.missing, *getattr(rule, "values", ())) if rule else ()
    return set(map(code_key, (*own, *site.missing, *site.values)))


def _meant(labels: Mapping[str, str], rule: Column | Label | None, site: ColumnMapping) -> dict[str, str]:
    """The codes that give way to their labels."""
    stated = _stated(rule, site)
    mapped = _stated(None, site)
    if isinstance(rule, CategoryColumn | ClassLabel):
        known = stated | set(map(code_key, rule.classes if isinstance(rule, ClassLabel) else rule.categories))
        return {
            code: label
            for code, label in labels.items()
            if code not in mapped and (code_key(label) in known or code not in known)
        }
    # Stata's `encode` numbers the distinct texts of a column, even where those are numbers themselves.
    are_numbers = all(readings(label) or code_key(label) in BLANKS for label in labels.values())
    return {
        code: label
        for code, label in labels.items()
        if code not in stated and (are_numbers or code_key(label) in stated | _NO_NUMBER)
    }


def _replaced(column: pl.Series, words: Mapping[str, str]) -> pl.Series:
    distinct = Distinct.of(column)
    texts = [words.get(_key(text), text) for text in distinct.texts]
    return pl.Series(texts, dtype=pl.String).gather(distinct.index)
