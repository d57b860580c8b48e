"""What the names in a folder of images mean, and which columns of a table list images."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from kinscore.data.form.notation import Doubt
from kinscore.data.mapping import MaskLayout, SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.schema.spelling import listed, name_key
from kinscore.data.sources.folders import scans_in, visible_files
from kinscore.data.sources.formats import is_dicom
from kinscore.data.sources.images import names
from kinscore.data.sources.images.manifests import listed_path
from kinscore.data.sources.images.names import Entry
from kinscore.data.sources.images.scans import VOLUMES, has_dicom_name, is_picture
from kinscore.data.sources.table import Table
from kinscore.errors import InputError

_MASK_WORD = re.compile("mask|seg|label|annot|truth")
_MODALITY = re.compile(r"[-_.](000\d|t[12](?:c|ce|gd|n|w|f)?|flair|pd|adc|dwi|hbv|ct|pet|suv)$")
_TRAIN = re.compile(r"(?<![a-z])train(ing)?(set|data)?(?![a-z])", re.IGNORECASE)
_HELD_OUT = re.compile(
    r"(?<![a-z])(test(ing)?|val(id(ation)?)?|dev|eval(uation)?|hold_?out|fold)(set|data)?(?![a-z])",
    re.IGNORECASE,
)
_FEWEST_CASES = 10
"""Fewer folders than this are classes, and not one for each case."""


def folder_layout(
    folder: Path, mapping: SiteMapping, schema: Schema | None
) -> tuple[SiteMapping, list[Doubt]]:
    """The mapping as it is, if the folder holds no images."""
    files = visible_files(folder)
    if mapping.dicom is None and mapping.masks is None:
        mapping = _dicom_layout(folder, files, mapping, schema)
    if not (scans := scans_in(folder, files, mapping, schema)):
        return mapping, []
    entries = names.entries(folder, scans)
    mapping = mapping.completed(masks=_mask_layout(entries))
    assert mapping.masks is not None
    pairs = names.paired(entries, mapping.masks)
    groups = list(pairs.values()) or _by_modality(entries)
    if len(fullest := max(groups, key=len)) > 1:
        mapping = mapping.completed(channels=list(names.by_channel(fullest)))
    above = [group[0].folders for group in groups]
    level = _class_level(above)
    classes = ["".join(folders[level - 1 : level]) for folders in above]
    has_parts = pairs or len(groups[0]) > 1 or len(groups[0][0].scan.files) > 1
    are_cases = schema is None and len(set(classes)) == len(classes) and has_parts
    is_guess = mapping.class_level is None and level == 1 and (schema is None or schema.label is not None)
    return mapping.completed(class_level=0 if are_cases else level), _inner_classes(above) * is_guess


def _inner_classes(above: Sequence[tuple[str, ...]]) -> list[Doubt]:
    """Where each class's folder holds the same folders, those could be the classes."""
    inner = defaultdict(set)
    for folders in above:
        inner["".join(folders[:1])].add("".join(folders[1:2]))
    first, *others = inner.values()
    are_splits = all(_TRAIN.search(name) or _HELD_OUT.search(name) for name in first)
    if len(first) < 2 or are_splits or any(other != first for other in others):
        return []
    text = (
        f"The classes are the folders {listed(inner)}. If they are the folders inside, "
        f"{listed(sorted(first))}, set class_level = 2 in the mapping."
    )
    return [Doubt("class_level", None, text, safe=True)]


def _dicom_layout(
    folder: Path, files: Sequence[Path], mapping: SiteMapping, schema: Schema | None
) -> SiteMapping:
    # DICOM files beside other images are the originals that those were made from.
    if not all(names.is_mask(path.relative_to(folder)) for path in files if is_picture(path.name)):
        return mapping
    if not (paths := [path for path in files if not is_picture(path.name) and is_dicom(path)]):
        return mapping
    from kinscore.data.sources.images import dicom

    slices = dicom.read_headers(paths)
    if 2 * sum(each.is_capture for each in slices) > len(slices):
        mapping = mapping.completed(screen_captures=True)
    volumes = dicom.volumes([each for each in slices if mapping.screen_captures or not each.is_capture])
    is_flat = schema is not None and schema.images is not None and len(schema.images.size) == 2
    # Localisers can be most of the files.
    are_volumes = not is_flat and 4 * sum(len(scan.files) for scan in volumes) > len(slices)
    return mapping.completed(dicom="volumes" if are_volumes else "images")


def _mask_layout(entries: Sequence[Entry]) -> MaskLayout:
    whole = [above for above, both in names.in_mask_folders(entries).items() if all(both)]
    if whole:
        return "folder" if () in whole else "folders"
    sides = names.beside_images(entries).values()
    are_everywhere = all(masks for _, masks in sides)
    for images, masks in sides:
        cases = {name for image in images for name in names.cases(image.stem) if name or are_everywhere}
        if any(names.MASK_ENDING.sub("", mask.stem) not in cases for mask in masks):
            return "none"
    return "beside" if any(masks for _, masks in sides) else "none"


def _by_modality(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Volumes named case_0000 and case_0001, or case_t1 and case_t2, are channels of one image."""
    alone = [[entry] for entry in entries]
    for entry in entries:
        is_nnunet = any(name.lower() in ("imagestr", "imagests") for name in entry.folders)
        is_volume = entry.scan.path.name.lower().endswith(VOLUMES)
        if not (_MODALITY.search(f"_{entry.stem}") and (is_nnunet or is_volume)):
            return alone
    groups = names.by_case(entries)
    # A few files of one name in each class's folder, as in normal/scan_0003, are numbered images.
    is_numbered = entries[0].stem[-4:].isdigit() and len(groups) == len({entry.folders for entry in entries})
    return alone if len(groups) < 2 or (is_numbered and len(groups) < _FEWEST_CASES) else groups


def _class_level(above: Sequence[tuple[str, ...]]) -> int:
    """That of each image's first folder, or of the first below folders such as train/ and test/."""
    depth = 0
    while True:
        found = {folders[depth] for folders in above if len(folders) > depth}
        train, held_out = (sum(bool(word.search(name)) for name in found) for word in (_TRAIN, _HELD_OUT))
        has_more = any(len(folders) > depth + 1 for folders in above)
        are_splits = (train and held_out) or (train + held_out == len(found) > 0 and (has_more or train))
        if are_splits and (has_more or not depth):
            return depth + 2
        if len(found) != 1:
            return 1
        depth += 1


def manifest_layout(
    table: Table, folder: Path, mapping: SiteMapping, *, certain: bool, drop: Collection[str]
) -> SiteMapping:
    """The mapping as it is, if the table seems to be an ordinary one. Its paths would start at `folder`."""
    if (first := table.peek()) is None:
        return mapping

    def is_there(cell: str) -> bool:
        return os.path.isfile(listed_path(folder, cell))  # noqa: PTH113 (any text may come)

    def is_mask(name: str) -> bool:
        return (
            name_key(name) == name_key(mapping.mask_column)
            if mapping.mask_column
            else bool(_MASK_WORD.search(name.lower()))
        )

    dropped = set(map(name_key, drop))
    cells = {
        name: column[0] or ""
        for name, column in zip(table.names, first.columns, strict=True)
        if column.dtype == pl.String and name_key(name) not in dropped
    }
    listing = {name: cell for name, cell in cells.items() if is_picture(cell)}
    # DICOM files listed beside other images are the originals that those were made from.
    if all(map(is_mask, listing)):
        listing |= {name: cell for name, cell in cells.items() if has_dicom_name(cell) and is_there(cell)}
    mask = next(filter(is_mask, listing), None) if len(listing) > 1 or mapping.mask_column else None
    images = [name for name in listing if name != mask]
    if mapping.image_column is None:
        if not images or not (certain or any(map(is_there, listing.values())) or len(table.names) <= 3):
            return mapping
        if len(images) > 1:
            raise InputError(
                f"{table.origin} lists images in {listed(listing)}. "
                'Set "image_column" and "mask_column" in the mapping.'
            )
        mapping = mapping.completed(image_column=images[0])
    return mapping.completed(mask_column=mask)
