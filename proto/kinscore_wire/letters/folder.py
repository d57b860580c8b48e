"""The files of a folder that is carried between a site and an operator. Each holds one letter.

A site has one file each way, and a new one replaces the last: whatever is still due is in it again. Several
sites can share a folder.
"""

import hashlib
import os
import re
import struct
import time
from pathlib import Path
from typing import Literal

from kinscore.errors import InputError, ProtocolError
from kinscore_wire.letters.letter import MAX_LETTER, parse
from kinscore_wire.link import tls
from kinscore_wire.v1.letters_pb2 import Letter

Way = Literal["to-site", "from-site"]
FULL = MAX_LETTER // 2
"""A folder that holds this many bytes takes no further letter. What is left stays due for the next trip."""
_MAGIC = b"kinscore letters"
_HEAD = struct.Struct(f">{len(_MAGIC)}sI32s")
"""The protocol, and the SHA-256 of what follows. That tells a bad copy from a forgery."""
_WAY_OUT: dict[Way, str] = {
    "to-site": "Copy it again, or ask the operator to run `kinscore operator carry` again.",
    "from-site": "Copy it again, or ask the site to run `kinscore site exchange` again.",
}


def stamp(after: int = 0) -> int:
    """For a folder's `written`."""
    return max(time.time_ns() // 1000, after + 1)


def path_of(folder: Path, site: str, way: Way) -> Path:
    """In lower-case ASCII, which every file system keeps as it is. The digest tells similar names apart."""
    readable = "-".join(re.findall("[a-z0-9]+", site.lower()))[:40] or "site"
    return folder / f"{readable}-{hashlib.sha256(site.encode()).hexdigest()[:8]}.{way}"


def paths(folder: Path, way: Way) -> list[Path]:
    """Without hidden files, such as those that macOS adds on a memory stick."""
    return sorted(path for path in folder.glob(f"*.{way}") if not path.name.startswith("."))


def read(path: Path, way: Way) -> Letter:
    way_out = f"Nothing in it was used, and nothing is paid twice. {_WAY_OUT[way]}"
    with path.open("rb") as file:
        head, content = file.read(_HEAD.size), file.read(MAX_LETTER + 1)
    damaged = InputError(f"{path} is incomplete or damaged, as after a copy that was cut short. {way_out}")
    if len(head) < _HEAD.size:
        raise damaged
    magic, protocol, digest = _HEAD.unpack(head)
    if magic != _MAGIC or hashlib.sha256(content).digest() != digest:
        raise damaged
    if protocol != tls.PROTOCOL:
        behind = "here" if protocol > tls.PROTOCOL else "where it was written"
        raise InputError(
            f"{path} is in protocol {protocol} and this program speaks {tls.PROTOCOL}, "
            f"so kinscore must be upgraded {behind}."
        )
    try:
        return parse(Letter, content)
    except ProtocolError:
        raise damaged from None


def write(folder: Path, site: str, way: Way, letter: Letter) -> Path:
    """Whole or not at all. The carrier is another user, so the file is not private: its seal guards it."""
    path, content = path_of(folder, site, way), letter.SerializeToString()
    scratch = path.with_name(f".{path.name}.part")
    try:
        with scratch.open("wb") as file:
            file.write(_HEAD.pack(_MAGIC, tls.PROTOCOL, hashlib.sha256(content).digest()))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
    return path
