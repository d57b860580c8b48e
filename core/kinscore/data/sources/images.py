"""One image or volume: decoded, and brought to the schema's size and channels."""

import io
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kinscore.data.schema.columns import Images
from kinscore.errors import InputError

Picture: TypeAlias = NDArray[Any]
"""Channels first, then two or three axes of space."""

_VOLUMES = (".nii", ".nii.gz")
EXTENSIONS = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", *_VOLUMES)
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


def is_picture(name: str) -> bool:
    return name.strip().lower().endswith(EXTENSIONS)


def decode(path: Path, *, is_mask: bool = False) -> Picture:
    try:
        return _volume(path) if path.name.lower().endswith(_VOLUMES) else _image(path, is_mask)
    except InputError:
        raise
    except Exception as error:  # Decoders raise errors of many unrelated types on a damaged file.
        cause = getattr(error, "strerror", None) or "it is damaged, or is not an image"
        raise InputError(f"{path} cannot be read: {cause}. Replace it or remove it.") from None


def _image(path: Path, is_mask: bool) -> Picture:
    from PIL import Image, ImageOps

    with Image.open(io.BytesIO(path.read_bytes()), formats=("PNG", "JPEG", "BMP", "TIFF")) as file:
        if file.format == "TIFF" and getattr(file, "n_frames", 1) > 1:
            raise InputError(f"{path} has several pages. Save a volume as NIfTI, or each page as a file.")
        image = ImageOps.exif_transpose(file)
    # A mask's palette only colours it: its indices are its classes.
    if (
        image.mode not in ("L", "F")
        and not image.mode.startswith("I")
        and not (is_mask and image.mode == "P")
    ):
        image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
    pixels = np.asarray(image)
    return pixels[None] if pixels.ndim == 2 else np.moveaxis(pixels, -1, 0)


def _volume(path: Path) -> Picture:
    import nibabel

    path.stat()
    # Scanners store axes in different orders and directions; the header says which.
    voxels = np.asarray(nibabel.as_closest_canonical(nibabel.load(path)).get_fdata(dtype=np.float32))
    if voxels.ndim > 3:
        return np.moveaxis(voxels.reshape(*voxels.shape[:3], -1), -1, 0)
    return (voxels[..., 0] if voxels.ndim == 3 and voxels.shape[2] == 1 else voxels)[None]


def channels_first(stack: NDArray[Any]) -> NDArray[Any]:
    """An array of images as pictures. An axis of at most 4, first or last, holds channels."""
    first, last = stack.shape[1], stack.shape[-1]
    if stack.ndim == 3 or (stack.ndim == 4 and min(first, last) > 4):
        return stack[:, None]
    stack = np.moveaxis(stack, -1, 1) if last <= first else stack
    is_rgba = stack.ndim == 4 and stack.shape[1] == 4 and stack.dtype == np.uint8
    return stack[:, :3] if is_rgba else stack


def fit(picture: Picture, images: Images, place: str) -> Picture:
    """The picture with the schema's channels and size."""
    if picture.ndim - 1 != len(images.size):
        raise InputError(
            f"{place} has {picture.ndim - 1} axes, where the schema's size has {len(images.size)}. "
            "Images and volumes cannot be scored together."
        )
    if (len(picture), images.channels) == (3, 1):
        picture = np.tensordot(_LUMA, picture, 1)[None]
    if len(picture) not in (1, images.channels):
        raise InputError(f"{place} has {len(picture)} channels, where the schema has {images.channels}.")
    for axis, length in enumerate(images.size, 1):
        if picture.shape[axis] != length:
            picture = _resized(picture, axis, length)
    return np.broadcast_to(picture, (images.channels, *images.size))


def _resized(picture: Picture, axis: int, length: int) -> Picture:
    """Pillow's antialiased resampling along one axis, which serves volumes too."""
    from PIL import Image

    moved = np.moveaxis(picture, axis, -1)
    lines = np.ascontiguousarray(moved, dtype=np.float32).reshape(-1, moved.shape[-1])
    resized = Image.fromarray(lines).resize((length, len(lines)), Image.Resampling.BILINEAR)
    return np.moveaxis(np.asarray(resized).reshape(*moved.shape[:-1], length), -1, axis)


def foreground_share(mask: Picture) -> float:
    """The share of a mask's pixels that are not 0 in any channel."""
    return float((np.nan_to_num(mask) != 0).any(axis=0).mean())
