"""A text file's bytes: unpacked, digested as they are read, and decoded as the mapping states."""

import bz2
import codecs
import gzip
import hashlib
import io
import json
import lzma
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kinscore.data.mapping import SiteMapping
from kinscore.data.sources.limits import MAX_LINE_LENGTH
from kinscore.errors import InputError

BLOCK = 2**20
MARKED = ("utf-8-sig", "utf-16", "utf-32")
"""The encodings that a file declares by a byte-order mark."""
_PACKINGS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh.1AY&SY": bz2.open, rb"\xfd7zXZ": lzma.open}
_UNDECODED = "\udfff"
"""Half of a surrogate pair, which no decoded text holds. It stands for bytes at fault, to find their row."""
codecs.register_error(__name__, lambda error: (_UNDECODED, error.end))


class UndecodableError(InputError):
    """Bytes that are no text in the encoding by which they are read."""


def blocks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            start = file.peek(10)
            unpack = next((way for mark, way in _PACKINGS.items() if re.match(mark, start)), None)
            content = unpack(file) if unpack else file
            while block := content.read(BLOCK):
                yield block
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def unicode_form(path: Path) -> str:
    """What a file's byte-order mark, or else the zeros among its first bytes, make of it. UTF-8 has none."""
    return json.detect_encoding(next(blocks(path), b"")[:4])


class TextFile:
    """It is read once."""

    def __init__(self, path: Path, mapping: SiteMapping) -> None:
        self._path, self._encoding = path, mapping.encoding or "utf-8"
        self.digest = hashlib.sha256()
        self.is_ended = True
        """Whether the last line has its line end."""
        if (marked := unicode_form(path)) in MARKED:
            # Where the file begins with a person's row, that row must not choose the encoding of the rest.
            is_data = mapping.header is False and not mapping.skip_rows
            if is_data and not self._encoding.startswith(marked.removesuffix("-sig")):
                raise InputError(f'{path} is marked as {marked}. Set encoding = "{marked}" in the mapping.')
            self._encoding = marked

    def pieces(self) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first."""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self._encoding)(__name__), True)
        line, rest = 1, ""
        for block in blocks(self._path):
            self.digest.update(block)
            text = self._checked(line, rest, decoder, block)
            end = text.rfind("\n") + 1
            if end:
                yield line, text[:end]
            line, rest = line + text.count("\n"), text[end:]
        if text := self._checked(line, rest, decoder, b""):
            self.is_ended = text.endswith("\n")
            yield line, text.removesuffix("\n") + "\n"

    def _checked(self, line: int, rest: str, decoder: io.IncrementalNewlineDecoder, block: bytes) -> str:
        try:
            text = rest + decoder.decode(block, final=not block)
        except UnicodeError:  # UTF-16 without the mark that tells its byte order.
            text = _UNDECODED
        if (at := text.find(_UNDECODED)) >= 0:
            row = line + text.count("\n", 0, at)
            raise UndecodableError(
                f"{self._path}, row {row} is not text in {self._encoding}. Correct the row, or if the whole "
                'file is in another encoding, set "encoding" in the mapping.'
            )
        if len(text) > MAX_LINE_LENGTH and "\n" not in text[:MAX_LINE_LENGTH]:
            raise InputError(
                f"{self._path}, row {line}: the line is longer than the limit of {MAX_LINE_LENGTH:,} "
                "characters. Export a table with one row on each line."
            )
        return text
