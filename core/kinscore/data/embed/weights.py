"""Encoder weights at a site. A schema gives only their digest: it never names a file or starts a download."""

import hashlib
import os
import tempfile
from pathlib import Path

from kinscore.data.mapping import SiteMapping
from kinscore.errors import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kinscore"


def _stored(digest: str) -> Path:
    return cache_folder() / "weights" / f"{digest}.safetensors"


def read(path: Path) -> bytes:
    try:
        weights = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if weights[8:9] != b"{":
        raise InputError(f"{path} is not a safetensors file. Other formats can run code, so none is read.")
    return weights


def add(weights: bytes) -> str:
    """Keep weights where every schema that pins them finds them. Returns their digest."""
    digest = hashlib.sha256(weights).hexdigest()
    path = _stored(digest)
    try:
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(weights)
        Path(file.name).replace(path)
    except OSError as error:
        raise InputError(
            f"{path.parent}: {error.strerror}. Set XDG_CACHE_HOME to a writable folder."
        ) from None
    return digest


def find(digest: str, mapping: SiteMapping) -> bytes:
    path = mapping.weights or _stored(digest)
    if mapping.weights is None and not path.is_file():
        raise InputError(
            f"The schema pins encoder weights with the digest {digest}, which this site does not have. "
            "Get the file from the schema's author. Then run `kinscore embed add FILE`, "
            'or name it under "weights" in the mapping.'
        )
    weights = read(path)
    if (found := hashlib.sha256(weights).hexdigest()) != digest:
        raise InputError(
            f"{path} has the digest {found}, but the schema pins {digest}. "
            "Scores mean nothing unless all sites use the same weights: get the agreed file."
        )
    return weights
