"""What a site's folder holds: images, or the parts of one Parquet table."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.schema.spelling import listed
from kinscore.data.source import extension
from kinscore.data.sources.formats import PARQUET, first_bytes, is_dicom
from kinscore.data.sources.images.gallery import Gallery
from kinscore.data.sources.images.names import arrange, is_mask
from kinscore.data.sources.images.scans import Scan, is_picture
from kinscore.errors import InputError


def visible_files(folder: Path) -> list[Path]:
    inner = chain.from_iterable(part.rglob("*") for part in folder.glob("*/"))
    return [
        path
        for path in sorted(folder.glob("*")) + sorted(inner)
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and not path.is_dir()
    ]


def parquet_parts(folder: Path, files: Sequence[Path]) -> list[Path]:
    """Writers keep their own records, and parts that are not finished, under names that start with _."""
    return [
        path
        for path in files
        if not any(part.startswith("_") and "=" not in part for part in path.relative_to(folder).parts)
        and (
            extension(path) in PARQUET.extensions
            or (path.is_file() and first_bytes(path)[:4] == PARQUET.start)
        )
    ]


def scans_in(folder: Path, files: Sequence[Path], mapping: SiteMapping, schema: Schema | None) -> list[Scan]:
    """The images and masks among the files. Beside DICOM files, other formats can only be masks."""
    scans = [Scan.of(path) for path in files if is_picture(path.name)]
    if mapping.dicom is None:
        return scans
    from kinscore.data.sources.images import dicom

    slices = dicom.read_headers([path for path in files if not is_picture(path.name) and is_dicom(path)])
    slices = [each for each in slices if mapping.screen_captures or not each.is_capture]
    is_flat = schema is not None and schema.images is not None and len(schema.images.size) == 2
    if mapping.dicom == "images" or is_flat:
        found = [Scan.of(each.path) for each in slices]
    elif (found := dicom.volumes(slices)) and found[0].path == folder:
        raise InputError(f"{folder} is one DICOM series. Give the folder that holds all of a site's series.")
    return found + [scan for scan in scans if is_mask(scan.path.relative_to(folder))]


def read_images(folder: Path, mapping: SiteMapping, schema: Schema | None) -> Gallery:
    files = visible_files(folder)
    if mapping.masks is None or mapping.class_level is None:
        raise InputError(f'{folder} holds no images, or the mapping lacks "masks" or "class_level" for them.')
    if not (scans := scans_in(folder, files, mapping, schema)):
        raise InputError(f"{folder} is a folder with no image of the kind that the mapping states.")
    gallery = arrange(folder, scans, mapping, schema)
    if volumes := sum(len(scan.files) > 1 for scan in scans):
        gallery.table.notes.append(f"{folder}: {volumes:,} DICOM series read as volumes.")
    taken = {path for scan in scans for path in scan.files}
    if others := [path.name for path in files if path not in taken]:
        gallery.table.notes.append(f"{folder}: skipped what is not an image to score: {listed(others, 3)}.")
    return gallery
