"""Writing a source's form into a mapping that lacks it, so that the agent has nothing to guess."""

import re
import tomllib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import tomli_w

from kinscore.data.form.guessing import guess_under
from kinscore.data.questions import by_entry
from kinscore.data.survey.settling import Under
from kinscore.errors import InputError
from kinscore_cli.output import say
from kinscore_cli.questions import settle
from kinscore_site.config import CONFIG, Offer, SiteConfig
from kinscore_site.policy.catalogue import Catalogue
from kinscore_wire.program import files

_NAME = "this site"
_PREFACE = "# How the data is written. This was guessed once, and the agent reads by it alone.\n"


def complete_site(folder: Path) -> None:
    """A mapping that lacks nothing stays as it is, and so does the snapshot that it is part of."""
    for name, offer in SiteConfig.load(folder).datasets.items():
        if complete(folder, name, offer):
            say("The data counts as a new snapshot. A study that has paid for the old one cannot go on.")
        else:
            say(f"{name}: the mapping lacks nothing.")
    settle_all(folder)


def settle_all(folder: Path) -> None:
    for offer in SiteConfig.load(folder).datasets.values():
        if offer.mapping:
            settle(folder / offer.mapping)


def complete(folder: Path, name: str, offer: Offer) -> bool:
    """Says whether anything was added. What the mapping states is kept, with its comments."""
    catalogue = Catalogue(folder, _NAME)
    path = folder / (offer.mapping or f"mapping-{re.sub(r'[^A-Za-z0-9]', '_', name)}.toml")
    if offer.mapping is None and path.exists():
        raise InputError(f'{path} exists. Name it under "mapping" in {folder / CONFIG}, or delete it.')
    given = catalogue.mapping(offer)
    form, questions = guess_under(_NAME, catalogue.source(offer), catalogue.schema(offer), given)
    repeats = Under(_NAME, catalogue.source(offer), catalogue.schema(offer), form.mapping).repeats()
    form, questions = (
        replace(form, mapping=form.mapping.completed(**repeats.keys)),
        questions + repeats.questions,
    )
    if not (form.needed or questions):
        return False
    if given.check is not None:
        raise InputError(
            f'{path} has an open question. Settle it, delete its "check" line, and run this again.'
        )
    added = form.added | ({"check": by_entry(questions)[None]} if questions else {})
    old = files.read(path).decode("utf-8-sig") if offer.mapping else "format = 1\n"
    # A table must follow all of a file's plain keys.
    tables = {key: added.pop(key) for key in list(added) if isinstance(added[key], dict)}
    text = f"{_PREFACE}{tomli_w.dumps(added)}\n{old}" + f"\n{tomli_w.dumps(tables)}" * bool(tables)
    type(given).from_toml(text, f"{path}, once completed,")
    config = None if offer.mapping else _naming(folder / CONFIG, name, path.name)
    files.write_private(path.resolve(), text.encode())
    if config:
        files.write_private(folder / CONFIG, config.encode())
    say(f"{name}: added {', '.join(form.added)} to {path}. It never leaves the site.")
    return True


def _naming(path: Path, dataset: str, mapping: str) -> str:
    """The config with a mapping for the data set, and otherwise as its owner wrote it."""
    text = files.read(path).decode("utf-8-sig")
    wanted = tomllib.loads(text)
    wanted["datasets"][dataset]["mapping"] = mapping
    for header in re.finditer(r"(?m)^[ \t]*\[datasets\..*\n", text):
        longer = f'{text[: header.end()]}mapping = "{mapping}"\n{text[header.end() :]}'
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(longer) == wanted:
                return longer
    raise InputError(f"{path}: give the data set {dataset} a section of its own, [datasets.{dataset}].")


def complete_new(folder: Path) -> None:
    """For a site that is being set up. If its data cannot be read yet, `site check` says why."""
    for name, offer in SiteConfig.load(folder).datasets.items():
        if offer.path:
            with suppress(InputError):
                complete(folder, name, offer)
