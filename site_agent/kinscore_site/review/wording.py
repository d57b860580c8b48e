"""What both pages say, in the same words. What leaves a site comes from `kinscore.study.disclosures`."""

import math
from collections.abc import Collection

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.privacy import accounting
from kinscore.report import disclosure
from kinscore.rows import Layout
from kinscore.study.disclosures import leaving
from kinscore.text import listing, percent
from kinscore_site.config import Policy
from kinscore_site.policy.approval import Cohort
from kinscore_wire.pki.roster import Member, Roster

Page = list[tuple[str, list[str]]]
"""Headings, each with its points."""
ANNEX = "Technical annex"
"""The heading at which the plain words end."""


def budget(rho: float) -> str:
    if math.isinf(rho):
        return "rho inf (no noise, and no privacy)"
    if rho == 0:
        return "rho 0"
    epsilon = disclosure.rounded_up(accounting.epsilon(rho))
    return f"rho {rho:g} (epsilon {epsilon} at delta {accounting.DELTA:g})"


def odds(rho: float) -> str:
    if math.isinf(rho):
        return "there is no limit on what others can learn"
    found = math.ceil(round(100 * accounting.members_found(rho), 6))
    return (
        f"{disclosure.odds(rho)}. If they wrongly name only 1 in 100 of those who are not in it, they find "
        f"at most {found} in 100 of those who are"
    )


def describe(member: Member) -> str:
    run_by = f", run by {member.run_by}" if member.run_by else ""
    return f"{member.name} ({member.role}{run_by}), key {member.key[:16]}"


def source(cohort: Cohort) -> list[str]:
    query = [f"The query is: {' '.join(cohort.query.split())}"] if cohort.query else []
    return [f"The source is {cohort.source}.", *query]


def size(schema: Schema, reading: SiteMapping, rows: int) -> str:
    chosen = f" Only rows take part where {schema.cohort_in_words}." * bool(schema.cohort)
    if named_by := reading.counted_by(schema):
        return (
            f"The cohort is {rows:,} people.{chosen} One row is kept for each {listing(named_by, 3)}. "
            "No identifier leaves."
        )
    return (
        f"The cohort is {rows:,} rows.{chosen} Neither the schema nor the mapping names an identifier, so "
        "each row is taken to be one person. The protection is weaker for a person who has several."
    )


def share(schema: Schema, sampled: int, rows: int) -> str:
    sampled = min(sampled, rows)
    return (
        f"{sampled:,} of the {rows:,} {'people' if schema.identifier else 'rows'} ({percent(sampled / rows)})"
    )


def columns(schema: Schema, layout: Layout) -> list[str]:
    names = dict.fromkeys(feature.column for feature in layout.features)
    label = f"The label is {schema.label_name}, in {len(layout.classes)} classes."
    if layout.horizon:
        label = f"The label is whether {schema.label_name} came by {layout.horizon:g} in {schema.time_name}."
    return [f"The columns used are: {', '.join(names)}. {label if layout.labelled else 'There is no label.'}"]


def outcomes(schema: Schema) -> list[str]:
    names = listing([outcome.name for outcome in schema.outcomes])
    return [f"A study may take another of these as its label: {names}."] * bool(schema.outcomes)


def mapping(reading: SiteMapping) -> list[str]:
    """Names no code of the site's, since a rare one can be a person's cell."""
    entries = reading.columns.items()
    listed = {
        "reads": [f'{name} from "{its.name}"' for name, its in entries if its.name not in (None, name)],
        "recodes": [
            name
            for name, its in entries
            if its.values or its.other_units or (its.scale, its.offset) != (1, 0)
        ],
        "declares absent": [name for name, its in entries if its.absent],
    }
    return [f"The site's mapping {verb}: {', '.join(names)}." for verb, names in listed.items() if names]


def coordinator(roster: Roster | None, samples: Collection[str]) -> list[str]:
    points = [
        f"The coordinator, named {member.name}, is run by "
        f"{member.run_by or 'a party that the roster does not name'}."
        + (" THAT IS A MEMBER SITE." if member.run_by in roster.names("site") else "")
        for member in (roster.members if roster else ())
        if roster and member.role == "coordinator"
    ]
    learns = (
        "can recover the real sample of each site that it is paired with, in either mode"
        if "real" in samples
        else "can read the stand-in rows of each site that it is paired with. They show a site's profile, "
        "and no more of any person than the noised statistics do"
    )
    return [
        *(points or ["The coordinator is not on a roster yet."]),
        f"A member that also runs the coordinator, or colludes with it, {learns}.",
    ]


def what_leaves(modes: Collection[str], samples: Collection[str], policy: Policy) -> list[str]:
    def allowed(flag: bool) -> str:
        return "may" if flag else "may not"

    return [
        '"Noised" means that random noise hides each person\'s part. "Masked" means that it looks random to '
        'the one who receives it. "Exact" means neither. The "frame" is the common scale on which the '
        'sites put their columns, and a "cosine" says how alike two rows are.',
        *(f"To {who}: {'; '.join(what)}." for who, what in disclosure.by_reader(leaving(modes, samples))),
        f"Under this site's policy, the operator {allowed(policy.show_columns)} see which columns differ.",
        "The coordinator and every other site of a study learn this site's noised class mix, such as its "
        "death rate, whatever the policy says. "
        + (
            "The operator's result prints it too."
            if policy.show_class_mix
            else "No result prints it, but the operator can estimate from the other figures how far it lies "
            "from another site's."
        ),
    ]


def limits_of_each(modes: Collection[str], samples: Collection[str]) -> list[str]:
    return [
        f"{entry.what[0].upper()}{entry.what[1:]}: {entry.protection}, for "
        f"{disclosure.readers(entry.readers)}{', sealed' * entry.sealed}. Limit: {entry.limit.rstrip('.')}."
        for entry in leaving(modes, samples)
    ]


def outside_rho(modes: Collection[str], samples: Collection[str]) -> list[str]:
    return list(disclosure.real_row_limits(modes)) if "real" in samples else [disclosure.PUBLIC_FACTS]
