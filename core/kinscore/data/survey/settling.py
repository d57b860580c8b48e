"""What a site's rows show about its mapping, for a schema's draft or beside a schema that is given."""

from collections.abc import Sequence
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
    stated = None if mapping.identifier is None else mapping.counted_by()
    measured = [*roles.features, *[at for at in [roles.label] if at is not None]]
    seconds = find_second_units(head, measured) if len(measured) <= MOST_COLUMNS else {}
    unit_columns = [second.unit_at for second in seconds.values()]
    unit_columns += [
        head.table.find(entry.unit_column) for entry in mapping.columns.values() if entry.unit_column
    ]
    roles = replace(roles, features=[at for at in roles.features if at not in unit_columns])
    repeats = find_repeats(head, roles, stated, has_order=bool(mapping.keep or mapping.dated_by))
    if "dated_by" in repeats.keys and roles.time is not None:
        repeats.keys["dated_by"] = names[roles.time]
    keys = mapping.model_dump() | repeats.keys
    for at, second in seconds.items():
        keys["columns"][names[at]] = keys["columns"].get(names[at], {}) | second.keys
    return Settled(
        SiteMapping.checked(keys, "The drafted mapping"),
        repeats,
        [replace(second.question, entry=names[at]) for at, second in seconds.items() if second.question],
        repeats.no_features | {at: "the units of another column" for at in unit_columns if at is not None},
    )


def settle_under(
    name: str, source: Source, schema: Schema, mapping: SiteMapping
) -> tuple[SiteMapping, list[Question]]:
    """For a source that has no mapping but its form. Which of two units the schema means is for a person."""
    opened = partial(_table, name, source, schema, mapping)
    head = Head(table := opened(), opened)
    places = {
        entry: at
        for entry in schema.names
        for own in (*schema.aliases.get(entry, ()), entry)
        for at in table.find_all(own)[:1]
    }
    public = {at: entry for entry, at in places.items()}
    names = [public.get(at, own) for at, own in enumerate(table.names)]
    features = [places[entry] for entry in schema.columns if entry in places]
    roles = Roles(features, places.get(schema.label_name or ""), places.get(schema.time_name or ""))
    given = mapping
    if schema.identifier in places:
        keep = schema.keep if schema.dated_by or schema.keep != "first" else None
        given = mapping.model_copy(
            update={"identifier": table.names[places[schema.identifier]], "keep": keep}
        )
    settled = settle(head, names, roles, given)
    units = [replace(question, safe=False) for question in settled.questions]
    keys = SiteMapping.checked(mapping.model_dump() | settled.repeats.keys, "The drafted mapping")
    return keys, [*settled.repeats.questions, *units]


def _table(name: str, source: Source, schema: Schema, mapping: SiteMapping) -> Table:
    opened = open_source(name, source, mapping.own_names(schema), mapping, schema=schema)
    table = opened.table if isinstance(opened, Gallery) else opened
    name_columns(table, mapping.order or schema.order, Findings(table.origin))
    return table
