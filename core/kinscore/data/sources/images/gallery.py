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
from kinscore.data.sources.images.pictures import Picture, bits_of, foreground_share
from kinscore.data.sources.images.scans import Scan
from kinscore.data.sources.table import Batch, Table, changed
from kinscore.data.sources.typed.columns import typed_table
from kinscore.errors import InputError

MASK = "mask"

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
    _depths: dict[int | None, str] = field(default_factory=dict)
    """The first image of each depth."""

    def place(self, position: int) -> str:
        image = self.images[position]
        return str(image.path) if isinstance(image, Scan) else f"{self.table.origin}, image {position + 1}"

    def picture(self, position: int) -> Picture:
        image = self.images[position]
        picture, bits = decode(image, self._read) if isinstance(image, Scan) else (image, bits_of(image))
        if (depth := self.mapping.bit_depth) is not None:
            return (
                picture
                if bits in (None, depth)
                else picture * np.float32((2**depth - 1) / (2 ** (bits or depth) - 1))
            )
        if bits not in self._depths:
            self._depths[bits] = self.place(position)
            # CT and NIfTI have units in place of a depth, and differ for certain only from bytes.
            depths = {bits: place for bits, place in self._depths.items() if bits or 8 in self._depths}
            if len(depths) == 2:
                first, second = (f"{place} has {bits or 'over 8'} bits" for bits, place in depths.items())
                mixed = (
                    f"{self.table.origin} mixes bit depths, so its intensities are on two scales: {first}, "
                    f'and {second}. Save all alike, or set "bit_depth" in the mapping.'
                )
                # A scanner's values need not grow with its depth, so only bytes are sure to differ.
                if 8 in depths:
                    raise InputError(mixed)
                self.table.notes.insert(0, mixed)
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
                decode(mask, self._read, is_mask=True)[0] if isinstance(mask, Scan) else mask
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
