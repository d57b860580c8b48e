"""A folder's images, masks and classes, as the mapping says that its names give them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from kinscore.data.mapping import MaskLayout, SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.schema.spelling import listed
from kinscore.data.sources.images.gallery import Gallery, unlabelled
from kinscore.data.sources.images.scans import Scan, stem
from kinscore.data.sources.typed.columns import typed_table
from kinscore.errors import InputError

MASK_ENDING = re.compile(r"(?:^|[-_.])(?:mask|seg|segmentation|label|gt)$")
_IMAGE_FOLDERS = ("images", "image", "imgs", "imagestr", "volumes")
_MASK_FOLDERS = ("masks", "mask", "labels", "labelstr", "segmentations")
_IGNORED_ENDING = re.compile(r"[-_.](mask|seg|segmentation|label|gt|0000)$")
_LAST_WORD = re.compile(r"[-_.]?[^-_.]*$")


@dataclass(frozen=True)
class Entry:
    scan: Scan
    folders: tuple[str, ...]
    """From the site's own folder down."""

    @property
    def stem(self) -> str:
        return stem(self.scan.path)


Pairs = dict[Entry, list[Entry]]
"""Each mask, with the file or files of its image."""
Sides = dict[tuple[str, ...], tuple[list[Entry], list[Entry]]]
"""The images and the masks that belong together, by the folders above them."""


def entries(folder: Path, scans: Sequence[Scan]) -> list[Entry]:
    return [Entry(scan, scan.path.relative_to(folder).parts[:-1]) for scan in scans]


def arrange(folder: Path, scans: Sequence[Scan], mapping: SiteMapping, schema: Schema | None) -> Gallery:
    """A folder for each class, images with their masks, or images alone."""
    assert mapping.masks is not None and mapping.class_level is not None
    origin, found = str(folder), entries(folder, scans)
    pairs = paired(found, mapping.masks)
    if mapping.masks != "none" and not pairs:
        raise InputError(f'{origin} has no images with masks where "masks" in the mapping says. Correct it.')
    groups = list(pairs.values()) or (by_case(found) if mapping.channels else [[entry] for entry in found])
    images = [_as_channels(origin, group, mapping.channels) for group in groups]
    # Without a label the folders mean nothing, and the first of them enters the fingerprint as it stands.
    level = 1 if schema is not None and schema.label is None else mapping.class_level
    classes = ["".join(group[0].folders[level - 1 : level]) for group in groups] if level else []
    if any(classes):
        table = typed_table(origin, ["class"], [[pl.Series(classes)]], mapping)
        table.label = "class"
    else:
        table = unlabelled(origin, len(images), mapping)
    if level > 1:
        splits = sorted({name for group in groups for name in group[0].folders[level - 2 : level - 1]})
        table.notes.append(f"{origin}: {listed(splits)} are taken as splits of one data set, not as classes.")
    if mapping.channels:
        table.notes.append(
            f"{origin}: the files {listed(mapping.channels, 16)} of an image are its channels, in that order."
        )
    return Gallery(table, images, mapping, [mask.scan for mask in pairs] or None)


def is_mask(path: Path) -> bool:
    """By its path from the site's folder."""
    return bool(MASK_ENDING.search(stem(path))) or any(name.lower() in _MASK_FOLDERS for name in path.parts)


def in_mask_folders(found: Sequence[Entry]) -> Sides:
    """By folders such as images/ and masks/. Each entry keeps the folders below those."""
    sides: Sides = defaultdict(lambda: ([], []))
    for entry in found:
        for at, name in enumerate(map(str.lower, entry.folders)):
            if name in _IMAGE_FOLDERS + _MASK_FOLDERS:
                below = replace(entry, folders=entry.folders[at + 1 :])
                sides[entry.folders[:at]][name in _MASK_FOLDERS].append(below)
    return sides


def beside_images(found: Sequence[Entry]) -> Sides:
    """By names such as case_mask.png."""
    sides: Sides = defaultdict(lambda: ([], []))
    for entry in found:
        sides[entry.folders][bool(MASK_ENDING.search(entry.stem))].append(entry)
    return sides


def paired(found: Sequence[Entry], layout: MaskLayout) -> Pairs:
    if layout == "none":
        return {}
    sides = beside_images(found) if layout == "beside" else in_mask_folders(found)
    if layout == "folder":
        sides = {(): sides[()]}
    elif layout == "folders":
        sides = {above: both for above, both in sides.items() if all(both)}
    pairs = {
        replace(mask, folders=above + mask.folders): [replace(file, folders=above) for file in files]
        for above, both in sides.items()
        for mask, files in _paired(*both).items()
    }
    if layout == "folders":
        used = {entry.scan for mask, files in pairs.items() for entry in (mask, *files)}
        for entry in found:
            if entry.scan not in used and not any(name.lower() in _MASK_FOLDERS for name in entry.folders):
                raise _no_mask(entry)
    return pairs


def cases(name: str) -> tuple[str, ...]:
    """The names that an image's mask may have, less its ending. A folder's only mask may have none."""
    return name, _IGNORED_ENDING.sub("", name), _LAST_WORD.sub("", name, count=1), ""


def _paired(images: Sequence[Entry], masks: Sequence[Entry]) -> Pairs:
    named: dict[str, list[Entry]] = defaultdict(list)
    for mask in masks:
        named[mask.stem].append(mask)
    bare = {MASK_ENDING.sub("", name): same for name, same in named.items()}
    by_name = bare | {_IGNORED_ENDING.sub("", name): same for name, same in named.items()} | named
    pairs: Pairs = defaultdict(list)
    for image in images:
        found = next((by_name[name] for name in cases(image.stem) if name in by_name), None)
        if found is None:
            raise _no_mask(image)
        near = [mask for mask in found if mask.folders == image.folders] if len(found) > 1 else found
        if len(near) != 1:
            raise InputError(
                f"{found[1].scan.path} and {found[0].scan.path} have one name. "
                "Pair them with their images in a manifest."
            )
        pairs[near[0]].append(image)
    return pairs


def _no_mask(image: Entry) -> InputError:
    return InputError(f"{image.scan.path} has no mask of the same name. Add one, or remove the image.")


def by_case(found: Sequence[Entry]) -> list[list[Entry]]:
    """The files of one folder whose names differ only in their last word."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in found:
        groups[entry.folders, _LAST_WORD.sub("", entry.stem, count=1)].append(entry)
    return list(groups.values())


def by_channel(group: Sequence[Entry]) -> dict[str, Scan]:
    """An image's files by what tells them apart: their last word, or else their folder."""
    by_word = len({entry.stem for entry in group}) > 1
    names = (entry.stem if by_word else entry.scan.path.parent.name.lower() for entry in group)
    scans = {re.split(r"[-_.]", name)[-1]: entry.scan for name, entry in zip(names, group, strict=True)}
    return {name: scans[name] for name in sorted(scans)}


def _as_channels(origin: str, group: Sequence[Entry], channels: Sequence[str]) -> Scan:
    first = group[0].scan
    if not channels:
        if len(group) > 1:
            raise InputError(
                f"{first.path} and {group[1].scan.path} have one mask. If each is a channel of one image, "
                'list the last words of their names under "channels" in the mapping.'
            )
        return first
    own = by_channel(group)
    if own.keys() != set(channels) or len(own) != len(group):
        raise InputError(
            f"{origin} has a file for each channel of an image, but those of {first.path} are not "
            f"{listed(channels, 16)}. Give every image the same ones, or list them in a manifest."
        )
    return Scan(first.path, tuple(own[name].channels[0] for name in channels))
