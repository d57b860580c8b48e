"""A site's mapping, drafted from its data and the agreed schema. Nothing leaves the site."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import tomli_w

from kinscore.data.draft.tally import Tally, tally_rows
from kinscore.data.encode.coding import Rule
from kinscore.data.encode.encoding import name_columns
from kinscore.data.encode.findings import Findings
from kinscore.data.encode.unit_columns import with_units
from kinscore.data.form.guessing import Form, guess_form
from kinscore.data.mapping import ColumnMapping, SiteMapping
from kinscore.data.match import outcomes
from kinscore.data.match.categories import meanings
from kinscore.data.match.guess import Guess, SiteColumn
from kinscore.data.match.leftovers import settle_leftovers
from kinscore.data.match.pairing import guess_values, pair_off
from kinscore.data.questions import Question
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import CategoryColumn, EventLabel
from kinscore.data.schema.documents import comment
from kinscore.data.schema.spelling import find, listed, name_key
from kinscore.data.source import Source
from kinscore.data.sources.images.gallery import Gallery
from kinscore.data.sources.readers import open_source
from kinscore.data.sources.table import Table
from kinscore.data.survey.endpoints import code_at_the_end
from kinscore.data.survey.head import Head
from kinscore.data.survey.repeats import MOST_COLUMNS
from kinscore.data.survey.second_units import SecondUnit, find_second_units
from kinscore.data.survey.settling import repeats_of, roles_under
from kinscore.errors import InputError

_SAMPLE = 200
_MOST_NAMES = 0.75
_PREFACE = (
    'DRAFT of this site\'s private mapping. It quotes the data, so keep it at the site. Settle each "check" '
    "line and delete it, then run `kinscore schema check`. A column that needs no entry has none."
)


@dataclass(frozen=True)
class Proposal:
    options: Mapping[str, Any]
    """How the source is read."""
    guesses: Mapping[str, Guess]
    """By the schema's names."""
    unused: list[str]

    @property
    def mapping(self) -> SiteMapping:
        entries = {name: keys for name in self.guesses if (keys := self._entry(name))}
        return SiteMapping.checked({**self.options, "columns": entries}, "The drafted mapping")

    @property
    def questions(self) -> list[Question]:
        return self.mapping.questions

    def _entry(self, name: str) -> dict[str, Any]:
        guess = self.guesses[name]
        keys = guess.keys | ({"check": " ".join(guess.doubts)} if guess.doubts else {})
        return ColumnMapping.model_validate(keys).model_dump(exclude_defaults=True)

    def to_toml(self) -> str:
        blocks = [comment(_PREFACE) + tomli_w.dumps({"format": 1, **self.options})]
        for name, guess in self.guesses.items():
            if keys := self._entry(name):
                values = keys.pop("values", None)
                table = tomli_w.dumps({"columns": {name: keys}})
                codes = tomli_w.dumps({"columns": {name: {"values": values}}}) if values else ""
                blocks.append(comment(" ".join(guess.reasons)) + table + codes)
        if self.unused:
            blocks.append(comment(f"Not used: {listed(self.unused, 100)}."))
        return "\n".join(blocks)


def propose_mapping(
    name: str, source: Source, schema: Schema, reading: SiteMapping | None = None
) -> Proposal:
    """Guess how a source meets the schema. What `reading` already states is kept."""
    reading = reading or SiteMapping()
    table, form = _open(name, source, schema, reading)
    head = Head(table, lambda: _open(name, source, schema, form.mapping)[0])
    if not head.rows:
        raise InputError(f"{table.origin} has no rows.")
    rules = _rules(schema)
    guesses = {
        entry: Guess(keys.model_dump(), ["As the given mapping has it."])
        for entry, keys in reading.columns.items()
    }
    taken = {name_key(keys.name or entry) for entry, keys in reading.columns.items() if not keys.absent}
    counts = Counter(table.names)
    free = [
        at for at, own in enumerate(table.names) if own and counts[own] == 1 and name_key(own) not in taken
    ]
    seconds = find_second_units(head, free) if len(free) <= MOST_COLUMNS else {}
    unit_columns = {second.unit_at for second in seconds.values()}
    free = [at for at in free if at not in unit_columns or find(table.names[at], schema.names)]
    columns = _profiles(head, free, seconds)
    profiles, agreed = dict(columns), set(map(name_key, schema.names))
    if len(agreed & set(map(name_key, table.names))) >= _MOST_NAMES * len(agreed):
        for own, column in columns.items():
            column.is_native = name_key(own) in agreed
    if table.label and schema.label_name and schema.label_name not in guesses:
        guesses[schema.label_name] = guess_values(
            columns.pop(table.label), schema.label_name, rules[schema.label_name]
        )
    wanted = {entry: rule for entry, rule in rules.items() if entry not in guesses}
    for entry, (own, guess) in pair_off(wanted, columns, schema).items():
        guesses[entry] = guess
        if not guess.may_be_another:
            del columns[own]
    guesses |= settle_leftovers(rules, guesses, columns, schema)
    used = {guess.keys.get("name") for guess in guesses.values()}
    places = _places(table, schema, guesses)
    for entry, at in places.items():
        if entry not in reading.columns and table.names[at] in profiles:
            _add_second_unit(guesses[entry], seconds.get(at))
            outcomes.examine(guesses[entry], profiles[table.names[at]], entry, schema)
    head.entries = {at: ColumnMapping.model_validate(guesses[entry].keys) for entry, at in places.items()}
    roles = roles_under(schema, places)
    if schema.label_name not in reading.columns and isinstance(schema.label, EventLabel):
        outcomes.examine_end(guesses[schema.label.name], code_at_the_end(head, roles), schema.label)
    repeats = repeats_of(
        head, roles, reading, time=schema.time_name, schema=schema, at=places.get(schema.identifier or "")
    )
    asked = form.questions(guess.keys.get("name") or entry for entry, guess in guesses.items())
    asked += repeats.questions
    options = form.mapping.asking(asked).model_dump(mode="json", exclude={"columns"}, exclude_defaults=True)
    in_order = {entry: guesses[entry] for entry in rules | guesses}
    return Proposal(options | repeats.keys, in_order, [own for own in columns if own not in used])


def _open(name: str, source: Source, schema: Schema, reading: SiteMapping) -> tuple[Table, Form]:
    # The header may have none of the schema's names, so a cell such as "Y" must not pass for one.
    categories = (each.categories for each in schema.columns.values() if isinstance(each, CategoryColumn))
    cells = set(map(name_key, chain.from_iterable(categories)))
    expected = [
        reading.of(entry).name or entry
        for entry in schema.names
        if reading.of(entry).name or not (name_key(entry) in cells or meanings(entry))
    ]
    form = guess_form(name, source, expected, reading, schema=schema)
    # Without the schema, a file's value labels arrive as words, which say more than their codes.
    table = open_source(name, source, expected, form.mapping, schema=schema if schema.images else None)
    if isinstance(table, Gallery):
        table = table.labelled_by_masks() if schema.label and schema.label.kind == "mask" else table.table
    findings = Findings(table.origin)
    name_columns(table, reading.order or schema.order * (len(schema.order) == len(table.names)), findings)
    if not table.headed and table.label and len(table.names) == len(schema.columns) + 1:
        table.names = [*schema.columns, table.label]
    return table, form


def _profiles(head: Head, places: Sequence[int], seconds: Mapping[int, SecondUnit]) -> dict[str, SiteColumn]:
    """Each in its main unit."""
    table, entries = head.table, {head.table.names[at]: second.keys for at, second in seconds.items()}
    mapping = SiteMapping.checked({"columns": entries}, "The drafted mapping")
    tallies = {
        at: Tally(table.names[at], table.marks[at], mapping.of(table.names[at]), table.origin)
        for at in places
    }
    tally_rows(with_units(replace(table, batches=head.batches()), mapping), tallies)
    return {table.names[at]: _with_sample(tally) for at, tally in tallies.items()}


def _places(table: Table, schema: Schema, guesses: Mapping[str, Guess]) -> dict[str, int]:
    """Where the table has each entry, by the guesses."""
    places = {}
    for entry, guess in guesses.items():
        names = [guess.keys["name"]] if guess.keys.get("name") else [entry, *schema.aliases.get(entry, ())]
        names += [table.label] if table.label and entry == schema.label_name else []
        if not guess.keys.get("absent") and (found := [at for own in names for at in table.find_all(own)]):
            places[entry] = found[0]
    return places


def _add_second_unit(guess: Guess, second: SecondUnit | None) -> None:
    if second:
        guess.keys |= second.keys
        guess.doubts[:0] = [second.question.text] if second.question else []


def _with_sample(tally: Tally) -> SiteColumn:
    column = SiteColumn(**vars(tally.finish()))
    if column.spread and column.numbers > column.words:
        numbers = tally.sampled()[0]
        distinct = np.setdiff1d(numbers[np.isfinite(numbers)], [each.value for each in column.far])
        column.sample = distinct[:: 1 + len(distinct) // _SAMPLE].copy()
    return column


def _rules(schema: Schema) -> dict[str, Rule | None]:
    """All that the schema reads. The identifier, and the column that orders a person's rows, have no rule."""
    rules = dict[str, Rule | None](schema.rules())
    return rules | {name: None for name in (schema.identifier, schema.dated_by) if name and name not in rules}
