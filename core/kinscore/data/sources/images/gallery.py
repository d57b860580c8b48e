"""A site's images with their labels."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kinscore.data.mapping import SiteMapping
from kinscore.data.sources.images.files import decode
from kinscore.data.sources.images.pictures import Picture, foreground_share
from kinscore.data.sources.images.scans import Scan
from kinscore.data.sources.table import Batch, Table, changed
from kinscore.data.sources.typed.columns import typed_table
from kinscore.errors import InputError

MASK = "mask"
_BYTE_TO_WORD = 257
"""255 times this is 65,535."""

Stack = Sequence[Scan] | NDArray[Any]


@dataclass
class Gallery:
    """A table of labels, and for each of its rows an image and perhaps a mask."""

    table: Table
    images: Stack
    mapping: SiteMapping
    masks: Stack | None = None
    mask_column: str = MASK
    _digests: dict[Path, bytes] = field(default_factory=dict)
    """Of the very bytes that were decoded."""
    _depths: dict[bool, str] = field(default_factory=dict)
    """The first image that has 8 bits, and the first that has not."""

    def place(self, position: int) -> str:
        image = self.images[position]
        return str(image.path) if isinstance(image, Scan) else f"{self.table.origin}, image {position + 1}"

    def picture(self, position: int) -> Picture:
        image = self.images[position]
        picture = decode(image, self._read) if isinstance(image, Scan) else image
        is_bytes, depth = picture.dtype == np.uint8, self.mapping.bit_depth
        if depth == 16 and is_bytes:
            return picture.astype(np.uint16) * _BYTE_TO_WORD
        if depth == 8 and not is_bytes and picture.dtype.kind in "iu":
            return picture / np.float32(_BYTE_TO_WORD)
        if depth is None and is_bytes not in self._depths:
            self._depths[is_bytes] = self.place(position)
            if len(self._depths) > 1:
                self.table.notes.insert(
                    0,
                    f"{self.table.origin} mixes bit depths, so its intensities are on two scales: "
                    f"{self._depths[True]} has 8 bits, and {self._depths[False]} more. Save all alike, "
                    'or set "bit_depth" in the mapping to 8 or 16.',
                )
        return picture

    def _read(self, path: Path) -> bytes:
        content = path.read_bytes()
        digest = hashlib.sha256(content).digest()
        if self._digests.setdefault(path, digest) != digest:
            raise changed(path)
        return content

    def labelled_by_masks(self) -> Table:
        """The table, with each mask's foreground share as its label."""
        table, masks = self.table, self.masks
        if masks is None:
            raise InputError(
                f'{table.origin} has no masks, which the label needs. Put them in a folder "masks" beside '
                '"images", or in a column "mask" of the manifest.'
            )

        def share(mask: Scan | Picture) -> float:
            return foreground_share(
                decode(mask, self._read, is_mask=True) if isinstance(mask, Scan) else mask
            )

        def batches() -> Iterator[Batch]:
            done, seen = 0, set[float]()
            for batch in table.batches:
                shares = [share(mask) for mask in masks[done : done + len(batch.lines)]]
                seen.update(shares)
                yield Batch([*batch.columns, pl.Series(shares, dtype=pl.Float64)], batch.lines)
                done += len(batch.lines)
            if seen in ({0}, {1}):
                table.notes.append(
                    f"{table.origin}: every mask is {'empty' if 0 in seen else 'full'}. "
                    "A mask must be 0 or transparent in the background, and nowhere else."
                )

        name = "foreground share"
        return replace(
            table, names=[*table.names, name], marks=[*table.marks, "."], label=name, batches=batches()
        )

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.table.fingerprint().encode())
        for stack in (self.images, () if self.masks is None else self.masks):
            for item in stack:
                if not isinstance(item, Scan):
                    digest.update(item.tobytes())
                    continue
                for path in item.files:
                    if path not in self._digests and path.is_file():
                        self._read(path)
                    digest.update(self._digests.get(path, b""))
        return digest.hexdigest()


def unlabelled(origin: str, count: int, mapping: SiteMapping) -> Table:
    return typed_table(origin, [""], [[pl.int_range(count, eager=True)]], mapping)
