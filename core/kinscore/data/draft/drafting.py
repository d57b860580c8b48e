"""A schema drafted from the sites' profiles. It comes from the data, so no privacy budget covers it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from kinscore.data.draft import inference, labels, outcomes, people, wide
from kinscore.data.draft.notes import Notes
from kinscore.data.draft.profiles import Profile, Seen, profile
from kinscore.data.draft.tally import FEWEST_ROWS, ColumnProfile
from kinscore.data.embed.embedding import WIDE
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import CategoryColumn, Column
from kinscore.data.schema.spelling import listed, name_key, quoted, suggestion
from kinscore.errors import InputError
from kinscore.limits import MAX_FEATURES

__all__ = ["Profile", "draft", "profile"]
_BY_VALUES = ("identifiers", "free text")


def draft(
    profiles: Sequence[Profile], *, as_given: bool = False, shared: bool = False
) -> tuple[Schema, Notes]:
    """A schema that fits every profile, and what a person should know about it.

    With `as_given`, features stay untouched: nothing is clipped, merged into "other", flagged or embedded.
    A `shared` draft is one that others will see, so it holds nothing that rests on a few rows.
    """
    if not profiles:
        raise InputError("A schema is drafted from at least one source.")
    _check_drops(profiles)
    notes = Notes(FEWEST_ROWS if shared else 1, [warning for site in profiles for warning in site.left_out])
    galleries = {site.origin: site.gallery for site in profiles if site.gallery}
    if galleries and (tables := [site.origin for site in profiles if not site.gallery]):
        raise InputError(
            f"{next(iter(galleries))} holds images, but {tables[0]} is a table. Score one kind at a time."
        )
    parts: dict[str, Any] = {"label": labels.label_part(profiles, notes)}
    if galleries:
        parts["images"] = wide.images_part(galleries, as_given, notes)
        moments = wide.image_moments(parts["images"], galleries)
    else:
        matched = _matched(profiles)
        if parts["label"] and not as_given:
            everywhere = {seen[0][1].name: seen for seen in matched if len(seen) == len(profiles)}
            parts["outcomes"], taken = outcomes.further_outcomes(profiles, everywhere, parts["label"], notes)
            matched = [seen for seen in matched if seen[0][1].name not in taken]
        parts["columns"], parts["order"] = _columns(profiles, matched, as_given, notes), _order(profiles)
        moments = wide.column_moments(parts["columns"], {seen[0][1].name: seen for seen in matched}, profiles)
    schema = Schema.checked(parts | _identifier(profiles, notes), "The drafted schema")
    ends = {key: each for site in reversed(profiles) for key, each in site.scale_ends.items()}
    scales = {name: ends[name_key(name)] for name in schema.rules() if name_key(name) in ends}
    schema = schema.model_copy(update={"scale_ends": scales})
    if not as_given:
        schema = schema.model_copy(update={"embedding": wide.projection(schema.width, moments, notes)})
    elif schema.width > MAX_FEATURES:
        raise InputError(
            f"{profiles[0].origin} has {schema.width:,} values a row, and --as-given takes {MAX_FEATURES:,}. "
            "Without it, wide rows are embedded."
        )
    schema.layout()
    return schema, notes


def _identifier(profiles: Sequence[Profile], notes: Notes) -> dict[str, Any]:
    """The schema names the identifier if its name is sure, and the same at every site."""
    found = [site.repeats for site in profiles]
    is_agreed = all(each.is_named and each.keys == found[0].keys for each in found)
    for site, repeats in zip(profiles, found, strict=True):
        if repeats.who and is_agreed:
            notes.warn(f"{site.origin}: {repeats.who}")
        for question in repeats.questions:
            if not (is_agreed and question is repeats.who and question.safe):
                notes.ask(None, question.text, safe=question.safe, site=None if is_agreed else site)
    return found[0].keys if is_agreed else {}


def _order(profiles: Sequence[Profile]) -> tuple[str, ...]:
    """The header, if all share it, so that the schema also reads a file that has lost it."""
    orders = {tuple(map(name_key, site.order)) for site in profiles}
    return profiles[0].order if len(orders) == 1 and len(profiles[0].order) < WIDE else ()


def _check_drops(profiles: Sequence[Profile]) -> None:
    for name in profiles[0].not_dropped:
        if not any(name in site.dropped for site in profiles):
            names = (column.name for column in profiles[0].columns)
            raise InputError(
                f"{profiles[0].origin} has no column {quoted(name)} to drop. {suggestion(name, names)}"
            )


def _matched(profiles: Sequence[Profile]) -> list[Seen]:
    """Each column at the sites that have it. Names that a site tells apart by spelling must match exactly."""
    exact: set[str] = set()
    for site in profiles:
        keys = Counter(name_key(column.name) for column in site.columns)
        exact.update(key for key, count in keys.items() if count > 1)
    matched: dict[str, list[tuple[Profile, ColumnProfile]]] = defaultdict(list)
    for site in profiles:
        for column in site.columns:
            key = name_key(column.name)
            matched[f" {column.name}" if key in exact else key].append((site, column))
    return [inference.as_measurements(seen[0][1].name, seen) for seen in matched.values()]


def _columns(
    profiles: Sequence[Profile], matched: Sequence[Seen], as_given: bool, notes: Notes
) -> dict[str, Column]:
    if len({len(site.columns) for site in profiles if not site.headed}) > 1:
        widths = ", ".join(f"{site.origin} has {len(site.columns)}" for site in profiles)
        raise InputError(f"Files without a header must be equally wide. Besides the label, {widths}.")
    columns: dict[str, Column] = {}
    left_out: dict[str, list[str]] = defaultdict(list)
    constant, telling = [], []
    for seen in matched:
        name = seen[0][1].name
        reason = inference.reason_to_leave_out(name, seen, as_given)
        if reason is None and len(seen) < len(profiles):
            having = {id(site) for site, _ in seen}
            reason = "absent from " + ", ".join(site.origin for site in profiles if id(site) not in having)
        if reason is None and not as_given and inference.names_the_site(name, seen):
            reason = "the site's own name"
        if reason is None and (column := inference.column_part(name, seen, as_given, notes)):
            columns[name] = column
            constant += [name] * (len(seen) > 1 and not as_given and inference.is_constant(seen))
            telling += [name] * (2 * sum(found.gives_label_away for _, found in seen) >= len(seen))
            if inference.differs_only_by_site(seen):
                notes.warn(
                    f"Column {quoted(name)} has one value at each site. If it names the site, drop it."
                )
            continue
        reason = reason or "too few rows share a value"
        if reason.startswith("too few") or (reason in _BY_VALUES and inference.may_be_amounts(name, seen)):
            way_out = "If it should count, correct its cells, or describe it in a schema."
            notes.ask(name, f"It is left out of the score: {reason}. {way_out}", safe=True)
        if reason == "identifiers" and not as_given and people.may_repeat_people(name, seen):
            way_out = 'If it names a person, make it the "identifier", so that each person counts once.'
            notes.ask(
                None, f"Some values of {quoted(name)} repeat, and each row counts. {way_out}", safe=True
            )
        left_out[reason].append(name)
    if constant and len(constant) < len(columns):
        left_out["the same in every row"] = constant
        for name in constant:
            del columns[name]
    told = [f"Left out {listed(names, 12)}: {reason}." for reason, names in left_out.items()]
    if not columns:
        origins = ", ".join(site.origin for site in profiles)
        raise InputError(" ".join([f"{origins}: no column is left to score.", *told]))
    if rare := [
        name for name, column in columns.items() if isinstance(column, CategoryColumn) and column.other
    ]:
        told.append(f'Rare categories of {listed(rare)} count as "other".')
    if telling:
        told.append(
            f"The label can all but be read off {listed(telling)}. If a model could not use "
            f"{'them' if len(telling) > 1 else 'it'}, use --drop."
        )
    notes.warnings[:0] = told
    return columns
