"""A site's images with their labels: from folders, a manifest or arrays."""

import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema.spelling import listed, name_key
from kinscore.data.sources.images import (
    EXTENSIONS,
    Picture,
    channels_first,
    decode,
    foreground_share,
    is_picture,
)
from kinscore.data.sources.table import Batch, Table
from kinscore.data.sources.typed import read_arrays, typed_table
from kinscore.errors import InputError

MASK = "mask"
_IMAGE_FOLDERS = ("images", "image", "imgs", "imagestr", "volumes")
_MASK_FOLDERS = ("masks", "mask", "labels", "labelstr", "segmentations")
_MASK_WORD = re.compile("mask|seg|label|annot|truth")
_NAME_SUFFIX = re.compile(r"[-_.](mask|seg|segmentation|label|gt|0000)$")

Stack = Sequence[Path] | NDArray[Any]


@dataclass
class Gallery:
    """A table of labels, and for each of its rows an image and perhaps a mask."""

    table: Table
    images: Stack
    masks: Stack | None = None
    mask_column: str = MASK

    def place(self, position: int) -> str:
        image = self.images[position]
        return str(image) if isinstance(image, Path) else f"{self.table.origin}, image {position + 1}"

    def picture(self, position: int) -> Picture:
        image = self.images[position]
        return decode(image) if isinstance(image, Path) else image

    def labelled_by_masks(self) -> Table:
        """The table, with each mask's foreground share as its label."""
        table, masks = self.table, self.masks
        if masks is None:
            raise InputError(
                f'{table.origin} has no masks, which the label needs. Put them in a folder "masks" beside '
                '"images", or in a column "mask" of the manifest.'
            )

        def batches() -> Iterator[Batch]:
            done = 0
            for batch in table.batches:
                part = masks[done : done + len(batch.lines)]
                loaded = (decode(mask, is_mask=True) if isinstance(mask, Path) else mask for mask in part)
                yield Batch([*batch.columns, pl.Series(map(foreground_share, loaded))], batch.lines)
                done += len(batch.lines)

        name = "foreground share"
        return replace(
            table, names=[*table.names, name], marks=[*table.marks, "."], label=name, batches=batches()
        )

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.table.fingerprint().encode())
        for stack in (self.images, () if self.masks is None else self.masks):
            for item in stack:
                if not isinstance(item, Path):
                    digest.update(item.tobytes())
                elif item.is_file():
                    with item.open("rb") as file:
                        digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def _bare_table(origin: str, count: int, mapping: SiteMapping) -> Table:
    return typed_table(origin, [""], [[pl.int_range(count, eager=True)]], count, mapping)


def from_arrays(origin: str, x: NDArray[Any], y: NDArray[Any] | None, mapping: SiteMapping) -> Gallery:
    if x.dtype.kind not in "fiub" or x.ndim > 5:
        raise InputError(f"{origin}: x is {x.dtype} of shape {x.shape}, which is not a stack of images.")
    if y is None or y.ndim < 3:
        table = (
            _bare_table(origin, len(x), mapping)
            if y is None
            else read_arrays(origin, np.empty((len(x), 0)), y, mapping)
        )
        return Gallery(table, channels_first(x))
    if len(y) != len(x) or y.dtype.kind not in "fiub":
        raise InputError(
            f"{origin}: y has shape {y.shape}, but x has {len(x):,} images. Give one mask for each."
        )
    return Gallery(_bare_table(origin, len(x), mapping), channels_first(x), channels_first(y))


def from_folder(folder: Path, mapping: SiteMapping) -> Gallery:
    """A folder for each class, a folder of images beside one of masks, or images alone."""
    origin = str(folder)
    visible = [
        path
        for path in sorted(folder.glob("*"))
        + sorted(chain.from_iterable(part.rglob("*") for part in folder.glob("*/")))
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and not path.is_dir()
    ]
    paths = [path for path in visible if is_picture(path.name)]
    if not paths:
        raise InputError(
            f"{origin} is a folder with no PNG, JPEG or NIfTI file in it. "
            "If it holds a table for each site, name the files."
        )
    tops = [path.relative_to(folder).parts[0] if path.parent != folder else "" for path in paths]
    images = [path for path, top in zip(paths, tops, strict=True) if top.lower() in _IMAGE_FOLDERS]
    masks = [path for path, top in zip(paths, tops, strict=True) if top.lower() in _MASK_FOLDERS]
    if images and masks:
        gallery = Gallery(_bare_table(origin, len(images), mapping), images, _paired(images, masks))
    elif any(tops):
        table = typed_table(origin, ["class"], [[pl.Series(tops)]], len(paths), mapping)
        gallery = Gallery(replace(table, label="class"), paths)
    else:
        gallery = Gallery(_bare_table(origin, len(paths), mapping), paths)
    if others := [path.name for path in visible if not is_picture(path.name)]:
        gallery.table.notes.append(f"{origin}: skipped what is not an image: {listed(others, 3)}.")
    return gallery


def _paired(images: Sequence[Path], masks: Sequence[Path]) -> list[Path]:
    def stem(path: Path) -> str:
        name = path.name.lower()
        return next(name.removesuffix(ending) for ending in EXTENSIONS if name.endswith(ending))

    by_name: dict[str, Path] = {}
    for mask in masks:
        if by_name.setdefault(stem(mask), mask) != mask:
            raise InputError(
                f"{mask} and {by_name[stem(mask)]} have one name. Pair them with their images in a manifest."
            )
    by_name = {_NAME_SUFFIX.sub("", name): mask for name, mask in by_name.items()} | by_name
    paired = []
    for image in images:
        found = by_name.get(stem(image)) or by_name.get(_NAME_SUFFIX.sub("", stem(image)))
        if found is None:
            raise InputError(f"{image} has no mask of the same name. Add one, or remove the image.")
        paired.append(found)
    return paired


def from_manifest(
    table: Table, folder: Path, mapping: SiteMapping, *, certain: bool, drop: Collection[str] = ()
) -> Gallery | None:
    """The images that a table lists by paths from `folder`. None if it seems to be an ordinary table."""
    first = next(table.batches, None)
    if first is None:
        return None
    table.batches = chain([first], table.batches)
    dropped = set(map(name_key, drop))
    listing = {
        at: cell
        for at, column in enumerate(first.columns)
        if column.dtype == pl.String
        and is_picture(cell := column[0] or "")
        and name_key(table.names[at]) not in dropped
    }
    masks = [at for at in listing if _MASK_WORD.search(table.names[at].lower())]
    mask_at = _named(table, mapping.mask_column, masks if len(listing) > 1 else [])
    image_at = _named(table, mapping.image_column, [at for at in listing if at != mask_at])
    if image_at is None:
        return None
    exists = any((folder / cell.strip()).is_file() for cell in listing.values())
    if not (certain or exists or mapping.image_column or len(table.names) <= 3):
        return None
    if not mapping.image_column and len(listing.keys() - {mask_at}) > 1:
        names = listed(table.names[at] for at in listing)
        raise InputError(
            f'{table.origin} lists images in {names}. Set "image_column" and "mask_column" in the mapping.'
        )
    batches = list(table.batches)
    table.batches = iter(batches)

    def paths(at: int) -> list[Path]:
        found = []
        for batch in batches:
            for cell, line in zip(batch.columns[at].cast(pl.String), batch.lines, strict=True):
                if not (cell or "").strip():
                    raise InputError(
                        f'{table.origin}, row {line}, column "{table.names[at]}" is empty. Give a path.'
                    )
                found.append(folder / cell.strip().replace("\\", "/"))
        return found

    if mask_at is None:
        return Gallery(table, paths(image_at))
    return Gallery(table, paths(image_at), paths(mask_at), table.names[mask_at])


def _named(table: Table, name: str | None, candidates: Sequence[int]) -> int | None:
    if name is None:
        return candidates[0] if candidates else None
    if (at := table.find(name)) is None:
        raise InputError(table.lacks(name))
    return at
