"""A table that lists a site's images by their paths."""

import os
import re
from collections.abc import Collection, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema.spelling import listed, name_key
from kinscore.data.sources.folders import is_dicom, visible_files
from kinscore.data.sources.images.gallery import Gallery
from kinscore.data.sources.images.scans import Scan, has_dicom_name, is_picture
from kinscore.data.sources.table import Table
from kinscore.errors import InputError

_MASK_WORD = re.compile("mask|seg|label|annot|truth")


def from_manifest(
    table: Table, folder: Path, mapping: SiteMapping, *, certain: bool, drop: Collection[str] = ()
) -> Gallery | None:
    """The images that a table lists by paths from `folder`. None if it seems to be an ordinary table."""
    first = next(table.batches, None)
    if first is None:
        return None
    table.batches = chain([first], table.batches)

    def is_there(cell: str) -> bool:
        return os.path.isfile(folder / cell.strip().replace("\\", "/"))  # noqa: PTH113 (any text may come)

    dropped = set(map(name_key, drop))
    cells = {
        at: column[0] or ""
        for at, column in enumerate(first.columns)
        if column.dtype == pl.String and name_key(table.names[at]) not in dropped
    }
    listing = {at: cell for at, cell in cells.items() if is_picture(cell)}
    # DICOM files listed beside other images are the originals that those were made from.
    if all(_MASK_WORD.search(table.names[at].lower()) for at in listing):
        listing |= {at: cell for at, cell in cells.items() if has_dicom_name(cell) and is_there(cell)}
    masks = [at for at in listing if _MASK_WORD.search(table.names[at].lower())]
    mask_at = _named(table, mapping.mask_column, masks if len(listing) > 1 else [])
    image_at = _named(table, mapping.image_column, [at for at in listing if at != mask_at])
    if image_at is None:
        return None
    exists = any(map(is_there, listing.values()))
    if not (certain or exists or mapping.image_column or len(table.names) <= 3):
        return None
    if not mapping.image_column and len(listing.keys() - {mask_at}) > 1:
        names = listed(table.names[at] for at in listing)
        raise InputError(
            f'{table.origin} lists images in {names}. Set "image_column" and "mask_column" in the mapping.'
        )
    batches = list(table.batches)
    table.batches = iter(batches)

    def scans(at: int) -> list[Scan]:
        found = []
        for batch in batches:
            for cell, line in zip(batch.columns[at].cast(pl.String), batch.lines, strict=True):
                if not (cell or "").strip():
                    raise InputError(
                        f'{table.origin}, row {line}, column "{table.names[at]}" is empty. Give a path.'
                    )
                found.append(_scan(folder / cell.strip().replace("\\", "/")))
        return found

    if mask_at is None:
        return Gallery(table, scans(image_at), mapping)
    return Gallery(table, scans(image_at), mapping, scans(mask_at), table.names[mask_at])


def _named(table: Table, name: str | None, candidates: Sequence[int]) -> int | None:
    if name is None:
        return candidates[0] if candidates else None
    if (at := table.find(name)) is None:
        raise InputError(table.lacks(name))
    return at


def _scan(path: Path) -> Scan:
    """A folder stands for the DICOM series in it."""
    if not os.path.isdir(path):  # noqa: PTH112 (a name may be too long to look up)
        return Scan.of(path)
    from kinscore.data.sources.images.dicom import group_series

    series = group_series(list(filter(is_dicom, visible_files(path))), flat=False)
    if len(series) != 1:
        raise InputError(f"{path} holds {len(series)} DICOM series. List files, or a folder for each series.")
    return series[0]
