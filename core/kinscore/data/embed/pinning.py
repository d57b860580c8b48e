"""Making an encoder, and pinning it in a schema. Only a person's command leads here, never a study."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kinscore.data.embed import weights
from kinscore.data.embed.embedding import require_extra
from kinscore.data.encode.reading import Reading
from kinscore.data.form.guessing import guess_under
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.source import Source
from kinscore.errors import InputError

_MOST_VALUES = 2**29
"""Training holds its rows in memory, at four bytes a value."""
_FEWEST_ROWS = 16


def _with(schema: Schema, **parts: Any) -> Schema:
    pinned = Schema.checked(schema.model_dump() | parts, "The schema with this encoder")
    pinned.layout()
    return pinned


def train(
    sources: Mapping[str, Source],
    schema: Schema,
    mapping: SiteMapping,
    *,
    dimensions: int,
    epochs: int,
    seed: int,
    progress: Callable[[int, int], None],
) -> tuple[Schema, bytes, float]:
    """The schema with a new autoencoder pinned, its weights, and the share of variance that it keeps."""
    require_extra()
    from kinscore.data.embed.networks import train_autoencoder

    embedding = {"kind": "autoencoder", "dimensions": dimensions}
    bare = _with(schema, label=None, identifier=None, embedding=embedding | {"digest": "0" * 64})
    parts, values = [], 0
    for name, source in sources.items():
        form, questions = guess_under(name, source, bare, mapping)
        if unsafe := [question for question in questions if not question.safe]:
            raise InputError(f"{name}: {unsafe[0]}")
        reading = Reading(name, source, bare, form.mapping)
        for part in reading:
            parts.append(reading.unit_inputs(part.values))
            if (values := values + parts[-1].size) > _MOST_VALUES:
                raise InputError(
                    f"Training takes at most {_MOST_VALUES // schema.width:,} rows of this size. "
                    "Give it fewer, or lower the schema's image size."
                )
        reading.findings.raise_problems()
    inputs = np.concatenate(parts)
    if len(inputs) < _FEWEST_ROWS or not np.ptp(inputs, axis=0).any():
        raise InputError(f"Training needs at least {_FEWEST_ROWS} rows that differ, and has {len(inputs)}.")
    trained, kept = train_autoencoder(inputs, bare, dimensions, epochs, seed, progress)
    return _with(schema, embedding=embedding | {"digest": weights.add(trained)}), trained, kept


def pretrained(
    model: str, schema: Schema, *, file: Path | None, dimensions: int, size: int | None
) -> tuple[Schema, bytes]:
    """The schema with a timm backbone pinned, and its weights: from `file`, or else from the model hub."""
    require_extra()
    from kinscore.data.embed import networks

    if schema.images is None:
        raise InputError("A pretrained backbone takes images, and the schema has columns. Use `embed train`.")
    embedding = {"kind": "timm", "model": model.removeprefix("timm/"), "dimensions": dimensions}
    _with(schema, embedding=embedding | {"digest": "0" * 64})
    settings = networks.backbone(model.removeprefix("timm/")).pretrained_cfg
    pinned = weights.read(file or _download(model, settings.get("hf_hub_id")))
    images = schema.images.model_dump() | {"size": (size, size) if size else settings["input_size"][1:]}
    schema = _with(schema, images=images, embedding=embedding | {"digest": weights.add(pinned)})
    assert schema.embedding is not None
    # Weights or a size that do not fit should fail here, not at every site.
    networks.load(schema, schema.embedding, pinned)(np.zeros((1, schema.width), np.float32))
    return schema, pinned


def _download(model: str, repository: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    way_out = "Fetch its model.safetensors elsewhere, and name it with --from."
    if not repository:
        raise InputError(f"timm knows no published weights for {model}. {way_out}")
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # The hub's client raises its own errors and those of its HTTP library.
        raise InputError(f"{repository} cannot be downloaded ({type(error).__name__}). {way_out}") from None
