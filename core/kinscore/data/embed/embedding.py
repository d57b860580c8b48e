"""The schema's encoder, applied to rows whose values run from 0 to 1."""

import hashlib
import math
import threading
from contextlib import suppress
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from kinscore.data.embed import weights
from kinscore.data.embed.projection import Encode, Matrix, signs
from kinscore.data.encode.spool import Spool
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import Embedding
from kinscore.data.schema.spelling import name_key
from kinscore.errors import InputError

WIDE = 1000
"""From this many values a row, a draft embeds."""


def require_extra() -> None:
    if not all(map(find_spec, ("torch", "timm", "safetensors"))):
        raise InputError(
            "This encoder needs PyTorch. Install kinscore with its embed extra, or agree on a schema whose "
            'embedding has kind = "projection".'
        )


def encoder_for(schema: Schema, embedding: Embedding, mapping: SiteMapping) -> Encode:
    if embedding.kind == "projection":
        # Keyed by name, so that the order of a schema's columns does not matter.
        names = [name_key(feature.name) for feature in schema.column_features()]
        keys = names if len(set(names)) == schema.width else [str(index) for index in range(schema.width)]
        matrix = signs(keys, embedding.dimensions, embedding.seed) / np.float32(math.sqrt(schema.width))
        return lambda inputs: (inputs - np.float32(embedding.centre)) @ matrix
    assert embedding.digest is not None
    pinned = weights.find(embedding.digest, mapping)
    require_extra()
    from kinscore.data.embed import networks

    recipe = f"{embedding.model_dump_json()} {schema.images and schema.images.model_dump_json()}"
    _delete_readable_caches(mapping.cache or weights.cache_folder())
    return partial(_cache(recipe, mapping.cache).through, networks.load(schema, embedding, pinned))


def _delete_readable_caches(folder: Path) -> None:
    """Earlier versions kept embeddings in such files, unencrypted."""
    with suppress(OSError):
        for path in folder.glob(f"embeddings-{'[0-9a-f]' * 32}.sqlite*"):
            path.unlink()


@lru_cache(maxsize=4)
def _cache(recipe: str, folder: Path | None) -> "_Cache":
    return _Cache(folder)


class _Cache:
    """Each row's embedding under the digest of the row, for as long as the process lives.

    An embedding can reveal its row, so what does not fit in memory is kept as spilled rows are.
    """

    def __init__(self, folder: Path | None) -> None:
        self._spool, self._lock = Spool(folder), threading.Lock()
        self._places: dict[bytes, tuple[int, int]] = {}
        """A matrix of the spool, and a row of that."""

    def through(self, encode: Encode, inputs: Matrix) -> Matrix:
        keys = [hashlib.sha256(row.tobytes()).digest() for row in inputs]
        with self._lock:
            if new := [index for index, key in enumerate(keys) if key not in self._places]:
                self._spool.append(encode(inputs[new]).astype(np.float64))
                self._places |= {keys[index]: (len(self._spool) - 1, row) for row, index in enumerate(new)}
            places = [self._places[key] for key in keys]
            matrices = {number: self._spool[number] for number in {number for number, _ in places}}
        return np.array([matrices[number][row] for number, row in places], dtype=np.float32)
