"""A table that lists a site's images by their paths."""

import os
from pathlib import Path

import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.sources.folders import visible_files
from kinscore.data.sources.formats import is_dicom
from kinscore.data.sources.images.gallery import Gallery
from kinscore.data.sources.images.scans import Scan
from kinscore.data.sources.table import Table
from kinscore.errors import InputError


def listed_path(folder: Path, cell: str) -> Path:
    return folder / cell.strip().replace("\\", "/")


def from_manifest(table: Table, folder: Path, mapping: SiteMapping) -> Gallery:
    """The images in the columns that the mapping names, by paths from `folder`."""
    assert mapping.image_column is not None
    batches = list(table.batches)
    table.batches = iter(batches)

    def scans(name: str) -> list[Scan]:
        if (at := table.find(name)) is None:
            raise InputError(table.lacks(name))
        found = []
        for batch in batches:
            for cell, line in zip(batch.columns[at].cast(pl.String), batch.lines, strict=True):
                if not (cell or "").strip():
                    raise InputError(
                        f'{table.origin}, row {line}, column "{table.names[at]}" is empty. Give a path.'
                    )
                found.append(_scan(listed_path(folder, cell)))
        return found

    if mapping.mask_column is None:
        return Gallery(table, scans(mapping.image_column), mapping)
    return Gallery(
        table, scans(mapping.image_column), mapping, scans(mapping.mask_column), mapping.mask_column
    )


def _scan(path: Path) -> Scan:
    """A folder stands for the DICOM series in it."""
    if not os.path.isdir(path):  # noqa: PTH112 (a name may be too long to look up)
        return Scan.of(path)
    from kinscore.data.sources.images import dicom

    slices = dicom.read_headers(list(filter(is_dicom, visible_files(path))))
    slices = [each for each in slices if not each.is_capture] or slices
    series = dicom.volumes(slices) or [Scan.of(each.path) for each in slices]
    if len(series) != 1:
        raise InputError(f"{path} holds {len(series)} DICOM series. List files, or a folder for each series.")
    return series[0]
