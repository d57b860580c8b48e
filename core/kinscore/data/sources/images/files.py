"""Decoding the files of one image or volume."""

import gzip
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kinscore.data.sources.images.pictures import Picture, bits_of, drawn, towards_ras
from kinscore.data.sources.images.scans import VOLUMES, Scan, decoding, is_picture
from kinscore.data.sources.limits import MAX_PIXELS, check_picture
from kinscore.errors import InputError

_BITS, _PHOTOMETRIC, _PLANAR = 258, 262, 284
"""TIFF tags."""
_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16([BLN])")


def decode(scan: Scan, read: Callable[[Path], bytes], *, is_mask: bool = False) -> tuple[Picture, int | None]:
    """With the bits of its values, if they are whole and in no physical unit."""
    pictures, depths = [], []
    for files in scan.channels:
        path = files[0]
        with decoding(path):
            if path.name.lower().endswith(VOLUMES):
                picture, bits = _nifti(path, read(path)), None
            elif is_picture(path.name):
                picture = _flat(path, read(path), is_mask)
                bits = bits_of(picture)
            else:
                from kinscore.data.sources.images.dicom import decode_series

                picture, bits = decode_series(files, read)
        if not picture.size:
            raise InputError(f"{path} has no pixels. Replace it or remove it.")
        pictures.append(picture)
        depths.append(bits)
        if (picture.shape, bits == 8) != (pictures[0].shape, depths[0] == 8):
            raise InputError(
                f"{path} and {scan.path} are channels of one image, but differ in size or bit depth. "
                "Resample them onto one grid."
            )
    return np.concatenate(pictures) if len(pictures) > 1 else pictures[0], depths[0]


def _flat(path: Path, content: bytes, is_mask: bool) -> Picture:
    from PIL import Image, ImageOps

    def opened() -> Any:
        return Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "BMP", "TIFF"))

    try:
        file = opened()
    except Image.DecompressionBombError:
        raise InputError(
            f"{path} has more pixels than the limit of {MAX_PIXELS:,}. Save it at a lower resolution."
        ) from None
    check_picture(path, file.size)
    tags = dict(file.tag_v2) if file.format == "TIFF" else {}
    if tags and file.n_frames > 1:
        raise InputError(f"{path} has several pages. Save a volume as NIfTI, or each page as a file.")
    bits = max(np.atleast_1d(tags.get(_BITS, 8)))
    if bits > 8 and (
        (tags.get(_PLANAR) == 2 and "RGB" in file.mode) or (tags.get(_PHOTOMETRIC), file.mode) == (0, "F")
    ):
        raise InputError(f"{path} is a kind of TIFF that is not read. Save it as PNG or NIfTI.")
    if deep := _DEEP_COLOUR.fullmatch(_raw_mode(file.tile[0])):
        colour, alpha = _deep_colour(opened, deep[1])
    else:
        colour, alpha = _planes(ImageOps.exif_transpose(file), is_mask)
    if bits > 8 and tags.get(_PHOTOMETRIC) == 0:
        # White is zero. Pillow turns that round only up to 8 bits.
        colour = (2 ** int(bits) - 1 - colour).astype(colour.dtype)
    if alpha is None:
        return colour
    if is_mask:
        return drawn(colour, alpha)
    is_in_alpha = alpha.min() < alpha.max() and (colour == colour[:, :1, :1]).all()
    return alpha[None] if is_in_alpha else colour


def _planes(image: Any, is_mask: bool) -> tuple[Picture, Picture | None]:
    """The colour, and the opacity if there is one."""
    # A mask's palette only colours it: its indices are its classes.
    is_plain = image.mode in ("L", "F") or image.mode.startswith("I") or (is_mask and image.mode == "P")
    has_alpha = image.has_transparency_data and not image.mode.startswith("I")
    alpha = np.asarray(image.convert("RGBA").getchannel("A")) if has_alpha else None
    pixels = np.asarray(image if is_plain else image.convert("L" if image.mode in ("1", "LA") else "RGB"))
    return pixels[None] if pixels.ndim == 2 else np.moveaxis(pixels, -1, 0), alpha


def _raw_mode(tile: Any) -> str:
    return str(tile[3] if isinstance(tile[3], str) else tile[3][0])


def _deep_colour(opened: Callable[[], Any], bands: str) -> tuple[Picture, Picture | None]:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it gives the low one."""
    from PIL import ImageOps

    def pixels(mode: Callable[[str], str]) -> Picture:
        file = opened()
        raw = mode(_raw_mode(file.tile[0]))
        file.tile = [
            tile._replace(args=raw if isinstance(tile.args, str) else (raw, *tile.args[1:]))
            for tile in file.tile
        ]
        return np.moveaxis(np.asarray(ImageOps.exif_transpose(file)), -1, 0).astype(np.uint16)

    if bands == "LA":
        four_bytes = pixels(lambda _: "RGBA")
        planes = four_bytes[::2] << 8 | four_bytes[1::2]
    else:
        planes = pixels(str) << 8 | pixels(lambda raw: raw[:-1] + ("L" if raw.endswith("B") else "B"))
    return (planes[:-1], planes[-1]) if bands.endswith("A") else (planes[:3], None)


def _nifti(path: Path, content: bytes) -> Picture:
    import nibabel

    stream: Any = io.BytesIO(content)
    stream = gzip.open(stream) if content.startswith(b"\x1f\x8b") else stream  # noqa: SIM115 (it is in memory)
    kind = (
        nibabel.Nifti2Image
        if nibabel.Nifti2Header.may_contain_header(stream.read(540))
        else nibabel.Nifti1Image
    )
    stream.seek(0)
    image = kind.from_stream(stream)
    check_picture(path, image.shape)
    voxels = np.asarray(image.get_fdata(dtype=np.float32))
    sides = (*voxels.shape, 1, 1)[:3]
    turned = towards_ras(np.moveaxis(voxels.reshape(*sides, -1), -1, 0), image.affine)
    if voxels.ndim > 3 or sides[2] > 1:
        return turned
    return turned.squeeze(max(axis for axis in (1, 2, 3) if turned.shape[axis] == 1))
