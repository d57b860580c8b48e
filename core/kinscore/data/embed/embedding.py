"""The schema's encoder, applied to rows whose values run from 0 to 1."""

import hashlib
import math
import sqlite3
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from kinscore.data.embed import weights
from kinscore.data.embed.projection import Encode, Matrix, signs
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


def encoder_for(schema: Schema, embedding: Embedding, mapping: SiteMapping, notes: list[str]) -> Encode:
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

    encode = networks.load(schema, embedding, pinned)
    recipe = f"1 {embedding.model_dump_json()} {schema.images and schema.images.model_dump_json()}"
    file = f"embeddings-{hashlib.sha256(recipe.encode()).hexdigest()[:32]}.sqlite"
    return _Cached(encode, (mapping.cache or weights.cache_folder()) / file, notes)


class _Cached:
    """An encoder that remembers each row's embedding under the digest of the row."""

    def __init__(self, encode: Encode, path: Path, notes: list[str]) -> None:
        self._encode, self._path, self._notes = encode, path, notes
        self._usable = True

    def __call__(self, inputs: Matrix) -> Matrix:
        if self._usable:
            try:
                return self._through_cache(inputs)
            except (OSError, sqlite3.Error) as error:
                self._usable = False
                self._notes.append(
                    f'Embeddings are not cached in {self._path}: {error}. Set "cache" in the mapping.'
                )
        return self._encode(inputs)

    def _through_cache(self, inputs: Matrix) -> Matrix:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch(mode=0o600)
        keys = [hashlib.sha256(row.tobytes()).digest() for row in inputs]
        with closing(sqlite3.connect(self._path, timeout=60)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS rows (key BLOB PRIMARY KEY, embedding BLOB)")
            known: dict[bytes, bytes] = {}
            for key in keys:
                known.update(database.execute("SELECT key, embedding FROM rows WHERE key = ?", [key]))
            if new := [index for index, key in enumerate(keys) if key not in known]:
                fresh = {
                    keys[index]: row.tobytes()
                    for index, row in zip(new, self._encode(inputs[new]), strict=True)
                }
                with database:
                    database.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?)", fresh.items())
                known |= fresh
        return np.stack([np.frombuffer(known[key], np.float32) for key in keys])
