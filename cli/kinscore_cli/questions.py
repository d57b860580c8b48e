"""Asking a person the open questions of a mapping."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import typer

from kinscore.data.mapping import SiteMapping
from kinscore.errors import InputError
from kinscore_cli.output import say
from kinscore_wire.program import files

_CHOICES = "[y] the guess is right  [e] edit the mapping  [l] settle it later"


def settle(path: Path) -> None:
    """Ask each open question, if there is a terminal to ask in."""
    put_off: set[str | None] = set()
    while sys.stdin.isatty():
        question = next(
            (each for each in SiteMapping.load(path).questions if each.entry not in put_off), None
        )
        if question is None:
            break
        say(f"Question: {question}")
        answer = ""
        while answer not in ("y", "e", "l"):
            answer = typer.prompt(_CHOICES).strip().lower()[:1]
        if answer == "y":
            confirm(path, question.entry)
        elif answer == "e":
            _edit(path)
        else:
            put_off.add(question.entry)


def confirm(path: Path, entry: str | None) -> None:
    """Delete an entry's `check` line, and leave the rest of the file as its owner wrote it."""
    text = path.read_text(encoding="utf-8-sig")
    before = SiteMapping.from_toml(text, str(path))
    wanted = before.settled().asking(each for each in before.questions if each.entry != entry)
    for line in re.finditer(r"(?m)^[ \t]*check[ \t]*=.*\n?", text):
        shorter = text[: line.start()] + text[line.end() :]
        try:
            is_it = SiteMapping.from_toml(shorter, str(path)) == wanted
        except InputError:
            continue
        if is_it:
            files.write_private(path, shorter.encode())
            return
    raise InputError(f'{path}: this "check" does not stand on a line of its own. Delete it in an editor.')


def _edit(path: Path) -> None:
    editor = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR", ""), posix=os.name != "nt")
    while True:
        if editor:
            subprocess.run([*editor, str(path.absolute())], check=False)
        else:
            typer.prompt(f"Edit and save {path}, then press Enter", default="", show_default=False)
        try:
            SiteMapping.load(path)
            return
        except InputError as error:
            say(str(error))
            typer.confirm("Edit it again?", default=True, abort=True)
