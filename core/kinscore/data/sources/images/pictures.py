"""One image or volume, brought to the schema's size and channels."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats
from kinscore.data.mapping import ColumnMapping
from kinscore.data.schema.columns import Images
from kinscore.errors import InputError

Picture: TypeAlias = NDArray[Any]
"""Channels first, then two or three axes of space."""

_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_SLAB = 2**22
"""Values of one picture that are held in double precision at a time."""


def bits_of(picture: Picture) -> int | None:
    """The depth of a picture that declares none."""
    return 8 if picture.dtype == np.uint8 else 16 if picture.dtype.kind in "iu" else None


def channels_first(stack: NDArray[Any], *, are_masks: bool = False) -> NDArray[Any]:
    """An array of images as pictures. An axis of at most 4, first or last, holds channels."""
    first, last = stack.shape[1], stack.shape[-1]
    if stack.ndim == 3 or (stack.ndim == 4 and min(first, last) > 4):
        return stack[:, None]
    stack = np.moveaxis(stack, -1, 1) if last <= first else stack
    if not (stack.ndim == 4 and stack.shape[1] == 4 and stack.dtype == np.uint8):
        return stack
    return np.stack([*map(_marks, stack)]) if are_masks else stack[:, :3]


def _marks(mask: Picture) -> Picture:
    """Four planes of 0 and 1 are classes, not a colour and its opacity. No mask decides that for another."""
    return np.broadcast_to(drawn(mask[:3], mask[3]), mask[:3].shape) if mask.max() > 1 else mask[:3]


def drawn(colour: Picture, alpha: NDArray[Any]) -> Picture:
    """The marks of a mask that has transparency. Where colour does not tell them, opacity does."""
    if alpha.min() == alpha.max():
        is_blank_sheet = not alpha.any() and (colour == colour[:, :1, :1]).all()
        return np.zeros_like(colour) if is_blank_sheet else colour
    visible: Picture = alpha > alpha.min()
    coloured = colour[:, visible].any(axis=0)
    if coloured.any() and not coloured.all():
        return np.where(visible, colour, 0)
    return visible[None].astype(colour.dtype)


def fit(picture: Picture, images: Images, site: ColumnMapping, place: str) -> tuple[Floats, float]:
    """The picture's values under the schema's bounds, channels and size, and the share that was clipped."""
    if picture.ndim == len(images.size) == 3 and 1 in images.size:
        picture = np.expand_dims(picture, 1 + images.size.index(1))
    if picture.ndim - 1 != len(images.size):
        raise InputError(
            f"{place} has {picture.ndim - 1} axes, where the schema's size has {len(images.size)}. "
            "Images and volumes cannot be scored together."
        )
    to_grey = (len(picture), images.channels) == (3, 1)
    if not to_grey and len(picture) not in (1, images.channels):
        raise InputError(f"{place} has {len(picture)} channels, where the schema has {images.channels}.")
    slabs, clipped = [], 0
    step = max(1, _SLAB * picture.shape[-1] // picture.size)
    for start in range(0, picture.shape[-1], step):
        values = picture[..., start : start + step].astype(np.float64) * site.scale + site.offset
        # Before resampling, which would spread a NaN and hide what was out of bounds.
        slab = np.fmin(np.fmax(values, images.low), images.high)
        clipped += int(np.count_nonzero(slab != values))
        slab = np.tensordot(_LUMA, slab, 1)[None] if to_grey else slab
        for axis, length in enumerate(images.size[:-1], 1):
            slab = _resized(slab, axis, length)
        slabs.append(slab)
    fitted = _resized(np.concatenate(slabs, axis=-1), len(images.size), images.size[-1])
    values = np.broadcast_to(fitted, (images.channels, *images.size)).ravel().astype(np.float64)
    return np.clip(values, images.low, images.high), clipped / picture.size


def _resized(picture: Picture, axis: int, length: int) -> Picture:
    """Pillow's antialiased resampling along one axis, which serves volumes too."""
    from PIL import Image

    if picture.shape[axis] == length:
        return picture
    moved = np.moveaxis(picture, axis, -1)
    lines = np.ascontiguousarray(moved, dtype=np.float32).reshape(-1, moved.shape[-1])
    resized = Image.fromarray(lines).resize((length, len(lines)), Image.Resampling.BILINEAR)
    return np.moveaxis(np.asarray(resized).reshape(*moved.shape[:-1], length), -1, axis)


def foreground_share(mask: Picture) -> float:
    """The share of a mask's pixels that are not 0 in any channel."""
    return float((np.nan_to_num(mask) != 0).any(axis=0).mean())


def towards_ras(volume: Picture, affine: Any) -> Picture:
    """Scanners store axes in different orders and directions. The affine says which."""
    from nibabel import orientations

    turned: Picture = orientations.apply_orientation(
        np.moveaxis(volume, 0, -1), orientations.io_orientation(affine)
    )
    return np.moveaxis(turned, -1, 0)
