"""A text file's bytes: unpacked, digested as they are read, and decoded."""

import bz2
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
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_ENCODINGS = (*_MARKED, "utf-8", "utf-16-le", "utf-16-be", "cp1252", "latin-1")
"""Among all that it knows, a detector goes by the language, of which a table has too little."""
_SAMPLE_BLOCK, _MOST_SAMPLED = 2**16, 2**24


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
        ends = [at for at in (block.find(b"\n"), block.find(b"\r")) if at >= 0]
        self._length += min(ends, default=len(block))
        if self._length > MAX_LINE_BYTES:
            raise InputError(
                f"{self._path}, row {self.lines + 1}: the line is longer than the limit of "
                f"{MAX_LINE_BYTES:,} bytes. Export a table with one row on each line."
            )
        if ends:
            self._length = len(block) - 1 - max(block.rfind(b"\n"), block.rfind(b"\r"))
        self.digest.update(block)
        self.lines += block.count(b"\n")
        buffer[: len(block)] = block
        return len(block)


class TextFile:
    """A file that is read more than once, and must be the same each time."""

    def __init__(self, path: Path, stated: str | None) -> None:
        self._path = path
        sample, start = bytearray(), b""
        with self._bytes() as file:
            # Plain ASCII says nothing of the encoding, and the first accent may stand in the last row.
            while block := file.read(_SAMPLE_BLOCK):
                start = start or block[:4]
                if len(sample) < _MOST_SAMPLED and (not block.isascii() or 0 in block):
                    # Only the file's own start can be a byte-order mark.
                    sample += block if sample or block.startswith(start) else start + block
        self.digest, self.lines, self.is_ascii = file.digest.hexdigest(), file.lines, sample.isascii()
        found = _detected(sample) if sample else "utf-8"
        self.encoding = stated if stated and found not in _MARKED else found
        self._errors = "strict" if stated else "backslashreplace"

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
            yield io.TextIOWrapper(io.BufferedReader(file, _BLOCK), self.encoding, self._errors)
            if whole and file.digest.hexdigest() != self.digest:
                raise changed(self._path)


def _detected(sample: bytearray) -> str:
    import chardet  # It takes a tenth of a second to load, which a file of ASCII is spared.

    padding = (len(sample) - len(sample.rstrip(b"\0"))) // 4 * 4  # It would pass for UTF-16.
    found = chardet.detect(
        sample[: len(sample) - padding],
        max_bytes=_MOST_SAMPLED,
        include_encodings=_ENCODINGS,
        prefer_superset=True,
        compat_names=False,
    )
    return found["encoding"] or "cp1252"
