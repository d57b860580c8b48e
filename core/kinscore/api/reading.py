"""From a caller's sources to data sets under one schema."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import TypeAlias

from kinscore.data.dataset import open_dataset
from kinscore.data.draft.drafting import draft, profile
from kinscore.data.draft.notes import Notes
from kinscore.data.draft.profiles import Profile
from kinscore.data.form.guessing import guess_under
from kinscore.data.mapping import SiteMapping
from kinscore.data.pace import Pace, refuse_other_units
from kinscore.data.questions import Question, from_checks
from kinscore.data.schema import Schema
from kinscore.data.source import Source, site_name
from kinscore.data.survey.settling import Under
from kinscore.errors import InputError
from kinscore.limits import MAX_SITES
from kinscore.result import StudyWarning
from kinscore.rows import Dataset

FilePath: TypeAlias = str | os.PathLike[str]
DRAFTED = StudyWarning(
    code="drafted-schema",
    text="The schema was drafted from the files, which rho does not cover. A real federation agrees on one "
    "beforehand (--schema).",
)
_CANNOT_ASK = (
    "A wrong guess here would change the result. Correct the data, or say what holds in a schema (--schema) "
    "or a mapping (--mapping): `kinscore schema draft` and `kinscore schema map` draft them."
)


def read_sites(
    sites: Mapping[str, Source] | Iterable[FilePath],
    label: str | None,
    schema: Schema | FilePath | None,
    mappings: Mapping[str, SiteMapping | FilePath] | None,
    drop: str | Iterable[str],
    no_label: bool,
    time: str | None,
    horizon: float | None,
    *,
    as_given: bool = False,
    private: bool = False,
) -> tuple[Schema, list[Dataset], list[StudyWarning]]:
    """For a `private` study, neither the schema nor a warning holds anything of one person."""
    sources = _named(sites)
    site_mappings = _mappings(mappings or {}, sources)
    drop = (drop,) if isinstance(drop, str) else tuple(drop)
    warnings: list[StudyWarning] = []
    if schema is None:
        profiles = [
            profile(
                name,
                source,
                label=label,
                drop=drop,
                no_label=no_label,
                time=time,
                horizon=horizon,
                mapping=site_mappings.get(name),
                as_given=as_given,
            )
            for name, source in sources.items()
        ]
        schema, notes = draft(profiles, as_given=as_given, shared=private)
        warnings += taken_guesses(profiles, notes)
        site_mappings = {site.name: notes.mapping(site) for site in profiles}
    else:
        given = schema if isinstance(schema, Schema) else Schema.load(schema)
        schema = given.narrowed(label, drop, no_label, time, horizon)
        warnings += taken_checks(schema, sources)
        for name, source in sources.items():
            site_mappings[name], taken = taken_form(
                name, source, schema, site_mappings.get(name), private=private, as_given=as_given
            )
            warnings += taken
    datasets = [
        open_dataset(name, source, schema, site_mappings[name], private=private)
        for name, source in sources.items()
    ]
    refuse_other_units([Pace.of(each, schema, site_mappings[each.name]) for each in datasets], schema)
    warnings += (
        StudyWarning(code="data", sites=(dataset.name,), text=text)
        for dataset in datasets
        for text in dataset.warnings
    )
    return schema, datasets, [*warnings, *_copies(datasets)]


def taken_guesses(profiles: Sequence[Profile], notes: Notes) -> list[StudyWarning]:
    """What a command that cannot ask says of its draft. It refuses if any guess is not safe to take."""
    everyone = tuple(site.name for site in profiles)
    asked = [(everyone, "", each) for each in notes.questions]
    asked += [
        ((site.name,), f"{site.origin}: ", each) for site in profiles for each in notes.questions_of(site)
    ]
    private = notes.fewest > 1
    texts = (notes.without_cells.get(text, text) if private else text for text in notes.warnings)
    return [
        *_taken(asked, private),
        *(StudyWarning(code="draft", sites=everyone, text=text) for text in texts),
    ]


def taken_checks(schema: Schema, sites: Iterable[str]) -> list[StudyWarning]:
    """The same for a draft that is given as the schema, with its questions still open."""
    return _taken(
        [(tuple(sites), "The schema: ", each) for each in from_checks(schema.checks)], private=False
    )


def taken_form(
    name: str,
    source: Source,
    schema: Schema,
    given: SiteMapping | None,
    *,
    private: bool = False,
    as_given: bool = False,
) -> tuple[SiteMapping, list[StudyWarning]]:
    """For a command that is given a schema and cannot ask. What a given mapping states is kept."""
    form, questions = guess_under(name, source, schema, given or SiteMapping())
    mapping = form.mapping
    if not (as_given or mapping.questions) and all(question.safe for question in questions):
        rows = Under(name, source, schema, mapping)
        repeats = rows.repeats()
        mapping = mapping.completed(**repeats.keys)
        questions += repeats.questions + (rows.second_units() if given is None else [])
    origin = os.fspath(source) if isinstance(source, str | os.PathLike) else name
    return mapping, _taken([((name,), f"{origin}: ", each) for each in questions], private)


def _taken(asked: Sequence[tuple[tuple[str, ...], str, Question]], private: bool) -> list[StudyWarning]:
    """Each question comes with its sites, and with how a message names them."""
    if unsafe := [f"{where}{question}" for _, where, question in asked if not question.safe]:
        raise InputError("\n".join([*unsafe, _CANNOT_ASK]))
    return [
        StudyWarning(code="guess", sites=sites, text=f"{where}{each.without_cells() if private else each}")
        for sites, where, each in asked
    ]


def _named(sites: Mapping[str, Source] | Iterable[FilePath]) -> dict[str, Source]:
    usage = 'Give the sites as {"name": data, ...}, or as a list of paths.'
    sources: dict[str, Source] = {}
    if isinstance(sites, Mapping):
        sources = {str(name): source for name, source in sites.items()}
        if len(sources) < len(sites) or not all(name.strip() for name in sources):
            raise InputError("Every site needs a name of its own.")
    elif isinstance(sites, str | bytes) or hasattr(sites, "columns") or not isinstance(sites, Iterable):
        raise InputError(usage)
    else:
        for path in sites:
            if not isinstance(path, str | os.PathLike):
                raise InputError(usage)
            name = site_name(path)
            if name in sources:
                raise InputError(
                    f'{sources[name]} and {path} would both be the site "{name}". '
                    "A site is named after its file: rename one, or compare it with a copy."
                )
            sources[name] = path
    if not 2 <= len(sources) <= MAX_SITES:
        raise InputError(f"A comparison takes 2 to {MAX_SITES} sites, not {len(sources)}.")
    return sources


def _mappings(
    given: Mapping[str, SiteMapping | FilePath], sites: Mapping[str, Source]
) -> dict[str, SiteMapping]:
    for name in given:
        if name not in sites:
            raise InputError(f'There is a mapping for "{name}", but the sites are: {", ".join(sites)}.')
    return {name: m if isinstance(m, SiteMapping) else SiteMapping.load(m) for name, m in given.items()}


def _copies(datasets: Sequence[Dataset]) -> list[StudyWarning]:
    return [
        StudyWarning(
            code="copies",
            sites=(a.name, b.name),
            text=f"{a.name} and {b.name} hold the same data, "
            "so they score below the floor of two separate samples.",
        )
        for a, b in combinations(datasets, 2)
        if a.fingerprint == b.fingerprint
    ]
