"""What a site's rows show about its mapping, for a schema's draft or beside a schema that is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kinscore.data.encode.encoding import name_columns
from kinscore.data.encode.findings import Findings
from kinscore.data.mapping import SiteMapping
from kinscore.data.questions import Question
from kinscore.data.schema import Schema
from kinscore.data.source import Source
from kinscore.data.sources.images.gallery import Gallery
from kinscore.data.sources.readers import open_source
from kinscore.data.sources.table import Table
from kinscore.data.survey.head import Head
from kinscore.data.survey.repeats import MOST_COLUMNS, Repeats, Roles, find_repeats
from kinscore.data.survey.second_units import find_second_units


@dataclass(frozen=True)
class Settled:
    mapping: SiteMapping
    """With every guess taken."""
    repeats: Repeats
    questions: list[Question]
    """Those on units. The others are in `repeats`."""
    no_features: dict[int, str]
    """Columns that serve the reading, each with what it holds."""


def settle(head: Head, names: Sequence[str], roles: Roles, mapping: SiteMapping) -> Settled:
    """`names` are the schema's names of the table's columns."""
    measured = [*roles.features, *[at for at in [roles.label] if at is not None]]
    seconds = find_second_units(head, measured) if len(measured) <= MOST_COLUMNS else {}
    unit_columns = [second.unit_at for second in seconds.values()]
    unit_columns += [
        head.table.find(entry.unit_column) for entry in mapping.columns.values() if entry.unit_column
    ]
    roles = replace(roles, features=[at for at in roles.features if at not in unit_columns])
    repeats = repeats_of(head, roles, mapping, time=None if roles.time is None else names[roles.time])
    keys = mapping.model_dump() | repeats.keys
    for at, second in seconds.items():
        keys["columns"][names[at]] = keys["columns"].get(names[at], {}) | second.keys
    return Settled(
        SiteMapping.checked(keys, "The drafted mapping"),
        repeats,
        [replace(second.question, entry=names[at]) for at, second in seconds.items() if second.question],
        repeats.no_features | {at: "the units of another column" for at in unit_columns if at is not None},
    )


def repeats_of(
    head: Head,
    roles: Roles,
    mapping: SiteMapping,
    *,
    time: str | None,
    schema: Schema | None = None,
    at: int | None = None,
) -> Repeats:
    """What a mapping and any schema leave unsaid. `time` and `at` are the schema's time and identifier."""
    stated = None if mapping.identifier is None else mapping.counted_by()
    if stated is None and at is not None:
        stated = (head.table.names[at],)
    has_order = (
        mapping.keep
        or mapping.dated_by
        or (schema and (schema.dated_by or "keep" in schema.model_fields_set))
    )
    repeats = find_repeats(head, roles, stated, bool(has_order))
    if "dated_by" in repeats.keys:
        repeats.keys["dated_by"] = time
    return repeats


class Under:
    """A source's first rows under a schema and a mapping that states its form."""

    def __init__(self, name: str, source: Source, schema: Schema, mapping: SiteMapping) -> None:
        opened = partial(_table, name, source, schema, mapping)
        self._head, self._schema, self._mapping = Head(table := opened(), opened), schema, mapping
        self._places: dict[str, int] = {}
        for entry in (entry for entry in schema.names if not mapping.of(entry).absent):
            if found := [at for each in mapping.names_of(entry, schema) for at in table.find_all(each)]:
                self._places[entry] = found[0]
        self._head.entries = {at: mapping.of(entry) for entry, at in self._places.items()}

    def repeats(self) -> Repeats:
        schema, places = self._schema, self._places
        at = places.get(schema.identifier or "")
        return repeats_of(
            self._head,
            roles_under(schema, places),
            self._mapping,
            time=schema.time_name,
            schema=schema,
            at=at,
        )

    def second_units(self) -> list[Question]:
        """No guess is safe, as only a person knows which of the two the schema means."""
        names = {at: entry for entry, at in self._places.items() if entry in self._schema.columns}
        found = find_second_units(self._head, list(names)) if len(names) <= MOST_COLUMNS else {}
        return [
            replace(each.question, entry=names[at], safe=False) for at, each in found.items() if each.question
        ]


def roles_under(schema: Schema, places: Mapping[str, int]) -> Roles:
    features = [places[entry] for entry in schema.columns if entry in places]
    return Roles(features, places.get(schema.label_name or ""), places.get(schema.time_name or ""))


def _table(name: str, source: Source, schema: Schema, mapping: SiteMapping) -> Table:
    opened = open_source(name, source, mapping.own_names(schema), mapping, schema=schema)
    table = opened.table if isinstance(opened, Gallery) else opened
    name_columns(table, mapping.order or schema.order, Findings(table.origin))
    return table
