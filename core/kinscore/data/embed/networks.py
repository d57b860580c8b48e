"""The encoders that need PyTorch: a pretrained timm backbone, and the autoencoder."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from kinscore.data.embed.projection import Encode, Matrix, signs
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import Embedding
from kinscore.errors import InputError

_BATCH = 64
_HIDDEN = 256
_FILTERS = (16, 32, 64)
_GRID = 4
"""The side of the last feature map."""


def _device() -> Any:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def _shape(schema: Schema) -> tuple[int, ...]:
    return (schema.images.channels, *schema.images.size) if schema.images else (schema.width,)


def load(schema: Schema, embedding: Embedding, weights: bytes) -> Encode:
    shape, device = _shape(schema), _device()
    if embedding.kind == "timm":
        network = backbone(embedding.model or "")
        forward = _backbone_forward(network, embedding, device)
    else:
        network = forward = _encoder(shape, embedding.dimensions)
    try:
        # A backbone's file also holds its classifier, which is not used.
        absent = network.load_state_dict(safetensors.torch.load(weights), strict=False).missing_keys
    except (RuntimeError, SafetensorError):
        absent = ["all"]
    if absent:
        raise InputError(
            f"The pinned weights do not fit the schema's {embedding.model or embedding.kind}. "
            "Its columns, image size, channels and dimensions must stay as they were when it was pinned."
        )
    # In evaluation mode a row's embedding depends on no other row of its batch.
    network.to(device).eval()

    def encode(inputs: Matrix) -> Matrix:
        try:
            with torch.inference_mode():
                parts = torch.tensor(inputs).reshape(-1, *shape).split(_BATCH)
                outputs: Matrix = torch.cat([forward(part.to(device)).cpu() for part in parts]).numpy()
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"The encoder cannot take inputs of shape {shape}: {str(error).splitlines()[0]}"
            ) from None
        return outputs

    return encode


def backbone(model: str) -> Any:
    """The architecture, with no weights and no download."""
    import timm

    try:
        return timm.create_model(model, pretrained=False, num_classes=0)
    except RuntimeError:
        raise InputError(
            f'This version of timm has no model "{model}". Check the name, or upgrade timm.'
        ) from None


def _backbone_forward(network: Any, embedding: Embedding, device: Any) -> Callable[[Any], Any]:
    mean, deviation = (
        torch.tensor(network.pretrained_cfg[key], device=device)[:, None, None] for key in ("mean", "std")
    )
    width = getattr(network, "head_hidden_size", None) or network.num_features
    # Random signs turn a unit vector into values of variance 1, so one public bound fits every backbone.
    matrix = torch.tensor(signs([str(index) for index in range(width)], embedding.dimensions, embedding.seed))
    matrix = matrix.to(device)
    return lambda images: nn.functional.normalize(network((images - mean) / deviation)) @ matrix


def _encoder(shape: tuple[int, ...], dimensions: int) -> Any:
    if len(shape) == 1:
        layers, width = [nn.Linear(shape[0], _HIDDEN), nn.GELU()], _HIDDEN
    else:
        axes = len(shape) - 1
        convolution, pool = (
            (nn.Conv2d, nn.AdaptiveAvgPool2d) if axes == 2 else (nn.Conv3d, nn.AdaptiveAvgPool3d)
        )
        layers = []
        for before, after in zip((shape[0], *_FILTERS), _FILTERS, strict=False):
            layers += [convolution(before, after, 3, stride=2, padding=1), nn.GELU()]
        layers += [pool(_GRID), nn.Flatten()]
        width = _FILTERS[-1] * _GRID**axes
    # The last two layers spread every dimension over the public bounds, -1 to 1, so no noise is wasted.
    return nn.Sequential(
        *layers, nn.Linear(width, dimensions), nn.BatchNorm1d(dimensions, affine=False), nn.Tanh()
    )


def _decoder(shape: tuple[int, ...], dimensions: int) -> Any:
    if len(shape) == 1:
        return nn.Sequential(nn.Linear(dimensions, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, shape[0]))
    axes = len(shape) - 1
    convolution = nn.Conv2d if axes == 2 else nn.Conv3d
    start = (_FILTERS[-1], *[_GRID] * axes)
    layers = [nn.Linear(dimensions, math.prod(start)), nn.Unflatten(1, start)]
    for before, after, shrink in zip(_FILTERS[::-1], (*_FILTERS[-2::-1], shape[0]), (4, 2, 1), strict=True):
        size = tuple(math.ceil(side / shrink) for side in shape[1:])
        layers += [nn.GELU(), nn.Upsample(size), convolution(before, after, 3, padding=1)]
    return nn.Sequential(*layers)


def train_autoencoder(
    inputs: Matrix,
    schema: Schema,
    dimensions: int,
    epochs: int,
    seed: int,
    progress: Callable[[int, int], None],
) -> tuple[bytes, float]:
    """The encoder's weights, and the share of the inputs' variance that it reconstructs."""
    shape, device = _shape(schema), _device()
    rows = torch.from_numpy(inputs).reshape(-1, *shape)
    steps = math.ceil(len(rows) / _BATCH)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        encoder = _encoder(shape, dimensions)
        network = nn.Sequential(encoder, _decoder(shape, dimensions)).to(device)
        # The decoder learns what differs from the mean row, which is all that an embedding must carry.
        mean = rows.mean(0).to(device)
        optimiser = torch.optim.AdamW(network.parameters(), lr=2e-3)
        for epoch in range(epochs):
            for step, chosen in enumerate(torch.randperm(len(rows)).tensor_split(steps), 1):
                batch = rows[chosen].to(device)
                optimiser.zero_grad()
                nn.functional.mse_loss(network(batch), batch - mean).backward()
                optimiser.step()
                progress(epoch * steps + step, epochs * steps)
    with torch.no_grad():
        parts = rows.tensor_split(steps)
        # Running averages lag behind the weights after a short training, so measure them afresh.
        torch.optim.swa_utils.update_bn(
            rows[torch.argsort(torch.arange(len(rows)) % steps)].tensor_split(steps), encoder, device
        )
        network.eval()
        error = sum(
            float((network(part.to(device)) + mean - part.to(device)).square().sum()) for part in parts
        )
    variance = float(np.var(inputs, axis=0).sum(dtype=np.float64)) * len(inputs)
    weights: bytes = safetensors.torch.save(
        {name: tensor.cpu() for name, tensor in encoder.state_dict().items()}
    )
    return weights, 1 - error / variance
