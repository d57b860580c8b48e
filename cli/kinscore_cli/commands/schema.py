"""`kinscore schema`: draft a schema at a site, merge drafts, map a source onto a schema, and check it."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinscore.text import plain
from kinscore_cli import options

if TYPE_CHECKING:
    from kinscore.data.mapping import SiteMapping
    from kinscore.data.source import Source

app = typer.Typer(help="Agree on a study's schema, and bring your data onto it.", no_args_is_help=True)

Out = Annotated[Path | None, typer.Option("--out", "-o", help="Write the schema here, not to stdout.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
MappingFile = Annotated[Path | None, typer.Option("--mapping", help="The site's private mapping.")]
Files = Annotated[list[Path] | None, typer.Argument(help="Tables, .npz files, manifests or image folders.")]
Query = Annotated[str | None, typer.Option(help="Read this SQL query in place of a file.")]
Url = Annotated[str | None, typer.Option(envvar="KINSCORE_SQL_URL", help="The SQLAlchemy URL for --query.")]

_REVIEW = (
    "DRAFT: a person must review this file before it is shared. It was made from the data, and no privacy "
    "budget covers it, though five rows or more stand behind each bound, category and word. Read them all, "
    'settle and delete each "check" line, and then delete the line "draft = true".'
)
_COMMENTS = {
    "label": (
        'To join classes, list the new ones under "classes" and map to them under [label.values]. '
        'A continuous label is cut at pooled quantiles, unless you give "edges". For an event, '
        'check that "event" and "censored" name the right codes, and give the time its "unit".'
    ),
    "outcomes": "A study may take one of these as its label, with --label. None is ever a feature.",
    "images": "Every image is brought to this size and these channels, and clipped to low and high.",
    "embedding": "Every site applies this same encoder. `kinscore embed` pins a learned one.",
    "columns": (
        "A number is clipped to low and high. Noise grows with their distance, so tighten them where you "
        'know better. Rare categories are not listed, and count as "other". With optional = true, being '
        'missing is a feature. Codes for "not measured" go under missing = [...]. Delete a table to leave '
        "its column out."
    ),
}


@app.command()
def draft(
    files: Files = None,
    label: Annotated[
        str | None, typer.Option(help="The label column; its number if there is no header.")
    ] = None,
    no_label: Annotated[bool, typer.Option("--no-label", help="Describe features alone.")] = False,
    time: options.Time = None,
    horizon: options.Horizon = None,
    drop: Annotated[list[str] | None, typer.Option(help="Leave this column out. Repeatable.")] = None,
    mapping: MappingFile = None,
    query: Query = None,
    url: Url = None,
    out: Out = None,
    force: Force = False,
) -> None:
    """Write a commented schema from your data, for a person to review."""
    from kinscore.data.draft import drafting
    from kinscore.data.match.proposal import propose_mapping
    from kinscore.data.questions import as_checks

    refuse_to_replace([out], force)
    site = load_mapping(mapping)
    found = sources(files, query, url)
    profiles = [
        drafting.profile(
            name,
            source,
            label=label,
            drop=drop or (),
            no_label=no_label,
            mapping=site,
            time=time,
            horizon=horizon,
        )
        for name, source in found.items()
    ]
    schema, notes = drafting.draft(profiles, shared=True)
    schema = schema.asking(as_checks(notes.questions)).model_copy(update={"draft": True})
    needy = [each for each in profiles if notes.questions_of(each) or notes.has_private(each)]
    names = (f".{at}" * (len(profiles) > 1) for at in range(1, len(profiles) + 1))
    paths = (
        {
            each.name: out.with_suffix(f"{name}.mapping.toml")
            for each, name in zip(profiles, names, strict=True)
        }
        if out
        else {}
    )
    refuse_to_replace((paths.get(each.name) for each in needy), force)
    # The warnings name paths, so they stay out of a file that is meant to be shared.
    write(out, schema.to_toml([_REVIEW], _COMMENTS).encode(), private=True)
    tell("Question", notes.questions)
    for each in needy:
        tell("Question", (f"{each.origin}: {question}" for question in notes.questions_of(each)))
        if path := paths.get(each.name):
            write(
                path,
                propose_mapping(each.name, found[each.name], schema, site).to_toml().encode(),
                private=True,
            )
            typer.echo(
                plain(f"{each.origin} needs the private mapping {path}. Keep it at the site."), err=True
            )
        else:
            typer.echo(
                plain(f"{each.origin} needs a private mapping. `kinscore schema map` drafts it."), err=True
            )
    tell("Warning", notes.warnings)
    typer.echo(
        'This draft was made from the data. Review it, and then delete its line "draft = true".', err=True
    )


@app.command()
def merge(
    drafts: Annotated[list[Path], typer.Argument(help="The sites' reviewed drafts.")],
    out: Out = None,
    force: Force = False,
) -> None:
    """Combine the sites' drafts into one schema, and list their conflicts."""
    from kinscore.data.draft import merge as merging
    from kinscore.data.schema import Schema
    from kinscore.data.schema.spelling import counted

    refuse_to_replace([out], force)
    schema, conflicts = merging.merge({str(path): Schema.load(path) for path in drafts})
    preface = [
        f"Merged from {counted(len(drafts), 'draft')}.",
        *[_REVIEW] * schema.draft,
        *(f"CONFLICT: {text}" for text in conflicts),
    ]
    write(out, schema.to_toml(preface, _COMMENTS).encode(), private=schema.draft)
    tell("Conflict", conflicts)
    typer.echo(f"{counted(len(conflicts), 'conflict')}. Schema digest: {schema.digest()}", err=True)


@app.command("map")
def map_(
    schema: Annotated[Path, typer.Option(help="The study's schema.")],
    data: Annotated[Path | None, typer.Argument(help="The site's table, manifest or image folder.")] = None,
    mapping: Annotated[
        Path | None, typer.Option(help="Reading options and settled entries to start from.")
    ] = None,
    query: Query = None,
    url: Url = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Write the mapping here, not to stdout.")
    ] = None,
    force: Force = False,
) -> None:
    """Draft the private mapping of your names, codes and units onto a schema. Nothing is sent."""
    from kinscore.data.match.proposal import propose_mapping
    from kinscore.data.schema import Schema
    from kinscore.data.schema.spelling import counted
    from kinscore.errors import InputError

    refuse_to_replace([out], force)
    (name, source), *more = sources([data] if data else None, query, url).items()
    if more:
        raise InputError("A mapping is for one source. Give a file or --query, not both.")
    proposal = propose_mapping(name, source, Schema.load(schema), load_mapping(mapping))
    write(out, proposal.to_toml().encode(), private=True)
    tell("Question", proposal.questions)
    typer.echo(
        f"Matched {counted(sum(not each.doubts for each in proposal.guesses.values()), 'column')}, and left "
        f"{len(proposal.questions)} for a person to settle. Then run `kinscore schema check` with --mapping.",
        err=True,
    )


@app.command()
def check(
    schema: Annotated[Path, typer.Option(help="The study's schema.")],
    files: Files = None,
    mapping: MappingFile = None,
    query: Query = None,
    url: Url = None,
) -> None:
    """List all that is wrong with your data under a schema. Nothing is sent and no budget is spent."""
    from kinscore.data import check as checking
    from kinscore.data.questions import from_checks
    from kinscore.data.schema import Schema
    from kinscore.data.schema.spelling import counted

    agreed, site = Schema.load(schema), load_mapping(mapping)
    layout = agreed.layout()
    typer.echo(f"Schema digest: {agreed.digest()} ({counted(len(layout.features), 'feature')})")
    if agreed.cohort:
        typer.echo(plain(f"Only rows take part where {agreed.cohort_in_words}."))
    tell("Question", from_checks(agreed.checks), err=False)
    failed = False
    for name, source in sources(files, query, url).items():
        checkup = checking.check(name, source, agreed, site)
        tell("Problem", checkup.problems, err=False)
        tell("Fix", checkup.fixes, err=False)
        tell("Warning", checkup.warnings, err=False)
        if checkup.problems:
            failed = True
            typer.echo(f"{name} cannot be scored: {counted(len(checkup.problems), 'problem')}.")
        else:
            typer.echo(
                f"{name} can be scored: {counted(checkup.rows, 'row')}. At most {checkup.altered_share:.1%} "
                'of a column is clipped or "other".'
                + (f" To fix before a study: {len(checkup.fixes)}." if checkup.fixes else "")
            )
    if failed:
        raise typer.Exit(2)


def sources(files: list[Path] | None, query: str | None, url: str | None) -> "dict[str, Source]":
    from kinscore.data.source import SqlSource
    from kinscore.errors import InputError

    found: dict[str, Source] = {str(file): file for file in files or ()}
    if query is not None:
        if not url:
            raise InputError("--query needs a database. Give --url, or set KINSCORE_SQL_URL.")
        found["The database"] = SqlSource(url, query)
    if not found:
        raise InputError("Name a file, or give --query.")
    return found


def load_mapping(path: Path | None) -> "SiteMapping":
    from kinscore.data.mapping import SiteMapping

    return SiteMapping.load(path) if path else SiteMapping()


def refuse_to_replace(paths: Iterable[Path | None], force: bool) -> None:
    """Before the work, so that neither a reviewed file nor a long run is lost."""
    from kinscore.errors import InputError

    for path in filter(None, paths):
        if path.exists() and not force:
            raise InputError(f"{path} exists. Choose another name, or add --force.")
        if not path.absolute().parent.is_dir():
            raise InputError(f"{path}: there is no folder {path.parent}.")


def write(path: Path | None, content: bytes, *, private: bool = False) -> None:
    """What follows from a site's exact rows is `private`: for its owner alone, whatever its mode was."""
    from kinscore.errors import InputError

    if path is None:
        # Such a character can only stand in a string, where TOML reads its escape as the same.
        text = "".join(c if c.isprintable() or c == "\n" else f"\\U{ord(c):08X}" for c in content.decode())
        typer.echo(text.encode(), nl=False)
        return
    try:
        path.touch(0o600 if private else 0o666)
        if private and path.is_file():
            path.chmod(0o600)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def tell(sort: str, messages: Iterable[object], *, err: bool = True) -> None:
    for message in messages:
        typer.echo(f"{sort}: {plain(str(message))}", err=err)
