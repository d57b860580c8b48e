"""A text file's bytes: unpacked, digested as they are read, and decoded."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from kinscore.data.sources.limits import MAX_LINE_BYTES
from kinscore.data.sources.table import changed
from kinscore.errors import InputError

_BLOCK = 2**20
_PACKINGS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh.1AY&SY": bz2.open, rb"\xfd7zXZ": lzma.open}
_STARTS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xef\xbb\xbf": "utf-8-sig",
    rb"\xff\xfe|\xfe\xff": "utf-16",
}
_ENCODINGS = ("utf-8", "cp1252", "latin-1")
"""The first that fits is taken. Statistical detectors misread tables: see docs/evidence/sources.md."""


def decoded(cell: bytes, stated: str | None) -> str:
    """A cell that a typed source holds as bytes."""
    if stated:
        return cell.decode(stated, errors="replace")
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.decode("cp1252", errors="replace")


class _Watched(io.RawIOBase):
    """Digests the bytes that pass, and refuses a line that would not fit in memory."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file = path, file
        self.digest, self.lines, self._length = hashlib.sha256(), 0, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._file.read(min(len(buffer), _BLOCK))
        end = re.search(rb"[\r\n]", block)
        self._length += end.start() if end else len(block)
        if self._length > MAX_LINE_BYTES:
            raise InputError(
                f"{self._path}, row {self.lines + 1}: the line is longer than the limit of "
                f"{MAX_LINE_BYTES:,} bytes. Export a table with one row on each line."
            )
        if end:
            self._length = len(block) - 1 - max(block.rfind(b"\n"), block.rfind(b"\r"))
        self.digest.update(block)
        self.lines += block.count(b"\n")
        buffer[: len(block)] = block
        return len(block)


class TextFile:
    """A file that is read more than once, and must be the same each time."""

    def __init__(self, path: Path, stated: str | None) -> None:
        self._path = path
        with self._bytes() as file:
            block = file.read(4096)
            known = next((name for mark, name in _STARTS.items() if re.match(mark, block)), stated)
            if known is None and block.count(0) > len(block) / 3 and b"\0\0\0" not in block:
                known = "utf-16-le" if block[1::2].count(0) > block[::2].count(0) else "utf-16-be"
            self.is_text = bool(known) or len(re.findall(rb"[\x01-\x08\x0e-\x19]", block)) <= len(block) / 50
            decoders = {} if known else {name: codecs.getincrementaldecoder(name)() for name in _ENCODINGS}
            while self.is_text:
                decoders = {name: decoder for name, decoder in decoders.items() if _fits(decoder, block)}
                if not block:
                    break
                block = file.read(_BLOCK)
        self.encoding = known or next(iter(decoders))
        self.digest, self.lines = file.digest.hexdigest(), file.lines

    @contextmanager
    def _bytes(self) -> Iterator[_Watched]:
        try:
            with self._path.open("rb") as file:
                start = file.peek(10)
                unpack = next((way for mark, way in _PACKINGS.items() if re.match(mark, start)), None)
                yield _Watched(self._path, unpack(file) if unpack else file)
        except UnicodeError:
            raise InputError(
                f'{self._path} is not text in the encoding tried. Set "encoding" in the mapping.'
            ) from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{self._path} cannot be read: {cause}.") from None

    @contextmanager
    def open(self, *, whole: bool) -> Iterator[IO[str]]:
        """A caller that reads it `whole` has read the very bytes of `digest`, or gets an error."""
        with self._bytes() as file:
            yield io.TextIOWrapper(io.BufferedReader(file, _BLOCK), self.encoding)
            if whole and file.digest.hexdigest() != self.digest:
                raise changed(self._path)


def _fits(decoder: codecs.IncrementalDecoder, block: bytes) -> bool:
    try:
        decoder.decode(block, final=not block)
    except UnicodeDecodeError:
        return False
    return True
