"""A source's form: all that a mapping must state for the source to be read without a guess."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from kinscore.data.form import layouts, pictures
from kinscore.data.form.notation import Doubt, notation
from kinscore.data.mapping import SiteMapping
from kinscore.data.questions import Question
from kinscore.data.schema import Schema
from kinscore.data.schema.spelling import name_key, quoted
from kinscore.data.source import Source, SqlSource, TimedPath
from kinscore.data.sources import formats
from kinscore.data.sources.grids.text import MARKED, blocks, unicode_form
from kinscore.data.sources.images.gallery import Gallery
from kinscore.data.sources.readers import file_errors, open_cells
from kinscore.data.sources.table import Table
from kinscore.errors import InputError

_LAYOUTS = {
    formats.CSV: layouts.text_layout,
    formats.EXCEL: layouts.sheet_layout,
    formats.SQLITE: layouts.database_layout,
}
_AS_UNSTATED: dict[str, tuple[object, ...]] = {
    "encoding": ("utf-8", "utf-8-sig"),
    "separator": (",",),
    "decimal": (".",),
    "header": (True,),
    "skip_rows": (0,),
    "header_rows": (1,),
    "footer_rows": ([],),
}
_UTF_8_LETTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
_GLANCE_SECONDS = 10.0


@dataclass(frozen=True)
class Form:
    given: SiteMapping
    mapping: SiteMapping
    """The given one, with every guess added. What it stated is kept."""
    doubts: Sequence[Doubt] = ()
    is_named: bool = True
    """Whether the source names its columns. If not, it cannot be told which are used."""

    @property
    def added(self) -> dict[str, Any]:
        before = self.given.model_dump(mode="json")
        return {
            key: value for key, value in self.mapping.model_dump(mode="json").items() if value != before[key]
        }

    @property
    def needed(self) -> dict[str, Any]:
        """The added keys without which the source would be read in another way."""
        return {key: value for key, value in self.added.items() if value not in _AS_UNSTATED.get(key, ())}

    def questions(self, used: Iterable[str]) -> list[Question]:
        """At most one for each key. `used` are the source's own names of the columns that matter."""
        names = {name_key(re.sub(r" #\d+$", "", name)) for name in used}
        worst: dict[str, Doubt] = {}
        for doubt in sorted(self.doubts, key=lambda doubt: (doubt.safe, doubt.column is None)):
            if doubt.column is None or not self.is_named or name_key(doubt.column) in names:
                worst.setdefault(doubt.key, doubt)
        return [Question(None, doubt.text, doubt.safe) for doubt in worst.values()]


def guess_form(
    name: str,
    source: Source,
    expected: Collection[str],
    given: SiteMapping,
    *,
    schema: Schema | None = None,
    drop: Collection[str] = (),
) -> Form:
    """`expected` are names of columns that matter, and help to find a sheet, a separator and a header.

    Without a `schema`, a table's columns, less those in `drop`, tell whether it is a manifest of images.
    """
    mapping, path = given, Path(source) if isinstance(source, str | PathLike) else None
    content: Iterable[bytes] | None = None
    """The bytes whose encoding was guessed."""
    if path is not None:
        with file_errors(path):
            if path.is_dir():
                mapping, doubts = pictures.folder_layout(path, mapping, schema)
                if mapping.masks is not None:
                    return Form(given, mapping, doubts)
            elif layout := _LAYOUTS.get(formats.format_of(path)):
                mapping = layout(path, expected, mapping)
                if mapping.encoding not in (given.encoding, "utf-8") and unicode_form(path) not in MARKED:
                    content = blocks(path)
    # Beside a decimal comma, a typed number is spelt without any mark, so it does not pass for evidence.
    opened = open_cells(name, source, mapping.completed(decimal=","), schema)
    table = opened.table if isinstance(opened, Gallery) else opened
    if mapping.encoding is None and (texts := _undecodable(table)):
        mapping, content = mapping.completed(encoding=layouts.detected(texts)), texts
        opened = open_cells(name, source, mapping.completed(decimal=","), schema)
        table = opened.table if isinstance(opened, Gallery) else opened
    if table is opened and (schema is None or schema.images is not None):
        folder = path.parent if path else Path()
        mapping = pictures.manifest_layout(table, folder, mapping, certain=schema is not None, drop=drop)
    keys, doubts, accented = notation(table, mapping, with_accents=content is not None)
    if content is not None:
        accented = {name: name for name in table.names if not name.isascii()} | accented
        doubts += _doubts_of_encoding(str(mapping.encoding), content, accented)
    return Form(given, mapping.completed(**keys), doubts, table.headed)


def guess_under(name: str, source: Source, schema: Schema, given: SiteMapping) -> tuple[Form, list[Question]]:
    """The form of a source that is read under a schema, and the questions that it leaves."""
    names = given.own_names(schema)
    form = guess_form(name, source, names, given, schema=schema)
    return form, form.questions(names)


def _undecodable(table: Table) -> list[bytes]:
    """The cells of the columns whose first bytes are text, but not UTF-8."""
    table.peek()
    return [cells for cells in table.undecodable.values() if not re.search(rb"[\0-\x08]", cells)]


def _doubts_of_encoding(encoding: str, content: Iterable[bytes], accented: dict[str, str]) -> list[Doubt]:
    """A table has too little language for a detector to be sure.

    So its guess is safe only where no accent matters, or where it is the usual one of Windows or a form of
    Unicode. A file with letters of UTF-8 in it is more likely damaged or mixed than in another encoding.
    """
    is_mixed, is_western = False, True
    for block in content:
        is_western = is_western and block.decode(encoding, "replace") == block.decode("cp1252", "replace")
        is_mixed = is_mixed or bool(_UTF_8_LETTER.search(block))
    is_mixed = is_mixed and is_western
    is_usual = encoding.startswith("utf") or (is_western and not is_mixed)
    seen = "Only part of the text is UTF-8" if is_mixed else "The text is not UTF-8"
    taken = f"{seen}, and it declares no encoding. It is read as {encoding}"
    way_out = f'Set "encoding" in the mapping: to "{encoding}" if that is right, and else to the true one.'
    way_out += ' With "utf-8", the error gives the first row at fault.' * is_mixed
    way_out += ' In Western languages, Windows saves "cp1252".' * (not is_usual and not is_mixed)
    doubts = [Doubt("encoding", None, f"{taken}. {way_out}", safe=True)]
    for name, cell in accented.items():
        letter = quoted(
            next(letter for letter in cell if not letter.isascii())
        )  # No report may quote a cell.
        text = f"{taken}, which gives the letter {letter} in the column {quoted(name)}. {way_out}"
        doubts.append(Doubt("encoding", name, text, is_usual))
    return doubts


@contextmanager
def naming_completion(name: str, source: Source, schema: Schema, mapping: SiteMapping) -> Iterator[None]:
    """Where a site's source is refused and its mapping lacks something, name the command that adds it."""
    try:
        yield
    except InputError as error:
        if isinstance(source, TimedPath | SqlSource):
            source = replace(source, timeout=min(source.timeout, _GLANCE_SECONDS))
        try:
            form, questions = guess_under(name, source, schema, mapping)
        except InputError:
            raise error from None
        if not (needed := form.needed or (form.added if questions else {})):
            raise
        raise InputError(
            f"{error}\nThe agent guesses nothing about how the data is written, and the mapping does not "
            f"state: {', '.join(needed)}. `kinscore site complete` adds that."
        ) from None
