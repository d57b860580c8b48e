"""What the names in a folder of images mean: classes, splits, masks and modalities."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.schema.spelling import listed
from kinscore.data.sources.images.gallery import Gallery, unlabelled
from kinscore.data.sources.images.scans import VOLUMES, Scan, stem
from kinscore.data.sources.typed.columns import typed_table
from kinscore.errors import InputError

_IMAGE_FOLDERS = ("images", "image", "imgs", "imagestr", "volumes")
_MASK_FOLDERS = ("masks", "mask", "labels", "labelstr", "segmentations")
_MASK_ENDING = re.compile(r"(?:^|[-_.])(?:mask|seg|segmentation|label|gt)$")
_IGNORED_ENDING = re.compile(r"[-_.](mask|seg|segmentation|label|gt|0000)$")
_LAST_WORD = re.compile(r"[-_.]?[^-_.]*$")
_MODALITY = re.compile(r"[-_.](000\d|t[12](?:c|ce|gd|n|w|f)?|flair|pd|adc|dwi|hbv|ct|pet|suv)$")
_TRAIN = re.compile(r"(?<![a-z])train(ing)?(set|data)?(?![a-z])", re.IGNORECASE)
_HELD_OUT = re.compile(
    r"(?<![a-z])(test(ing)?|val(id(ation)?)?|dev|eval(uation)?|hold_?out|fold)(set|data)?(?![a-z])",
    re.IGNORECASE,
)
_FEWEST_CASES = 10
"""Fewer folders than this are classes, and not one for each case."""


@dataclass(frozen=True)
class _Entry:
    scan: Scan
    folders: tuple[str, ...]
    """From the site's own folder down."""

    @property
    def stem(self) -> str:
        return stem(self.scan.path)


def arrange(folder: Path, scans: Sequence[Scan], mapping: SiteMapping, schema: Schema | None) -> Gallery:
    """A folder for each class, images with their masks, or images alone."""
    origin, notes = str(folder), list[str]()
    entries = [_Entry(scan, scan.path.relative_to(folder).parts[:-1]) for scan in scans]
    pairs = _in_mask_folders(entries) or _beside_their_images(entries)
    if pairs:
        groups, masks = list(pairs.values()), [mask.scan for mask in pairs]
    else:
        groups, masks = _by_modality(entries), None
    images = _as_channels(origin, groups, notes)
    above = [group[0].folders for group in groups]
    # Without a label the folders mean nothing, and then enter the fingerprint as they stand.
    is_unlabelled = schema is not None and schema.label is None
    classes = ["".join(each[:1]) for each in above] if is_unlabelled else _classes(origin, above, notes)
    are_cases = schema is None and len(set(classes)) == len(classes) and (pairs or len(images[0].files) > 1)
    if any(classes) and not are_cases:
        table = typed_table(origin, ["class"], [[pl.Series(classes)]], len(images), mapping)
        table.label = "class"
    else:
        table = unlabelled(origin, len(images), mapping)
    table.notes += notes
    return Gallery(table, images, mapping, masks)


def is_mask(path: Path) -> bool:
    """By its path from the site's folder."""
    return bool(_MASK_ENDING.search(stem(path))) or any(name.lower() in _MASK_FOLDERS for name in path.parts)


def _classes(origin: str, above: Sequence[tuple[str, ...]], notes: list[str]) -> list[str]:
    """Each image's first folder, or the first below folders such as train/ and test/."""
    depth = 0
    while True:
        names = sorted({folders[depth] for folders in above if len(folders) > depth})
        train, held_out = (sum(bool(word.search(name)) for name in names) for word in (_TRAIN, _HELD_OUT))
        has_more = any(len(folders) > depth + 1 for folders in above)
        are_splits = (train and held_out) or (train + held_out == len(names) > 0 and (has_more or train))
        if are_splits and (has_more or not depth):
            notes.append(f"{origin}: {listed(names)} are taken as splits of one data set, not as classes.")
            return ["".join(folders[depth + 1 : depth + 2]) for folders in above]
        if len(names) != 1:
            break
        depth += 1
    inner = defaultdict(set)
    for folders in above:
        inner["".join(folders[:1])].add("".join(folders[1:2]))
    first, *others = inner.values()
    if len(first) > 1 and all(other == first for other in others) and not all(map(_is_split, first)):
        notes.append(
            f"{origin}: the classes are the folders {listed(inner)}. If they are the folders inside, "
            f"{listed(sorted(first))}, name the images and their classes in a manifest."
        )
    return ["".join(folders[:1]) for folders in above]


def _is_split(name: str) -> bool:
    return bool(_TRAIN.search(name) or _HELD_OUT.search(name))


Pairs = dict[_Entry, list[_Entry]]
"""Each mask, with the file or files of its image."""


def _in_mask_folders(entries: Sequence[_Entry]) -> Pairs:
    """From every images/ that stands beside a masks/. The folders above them are kept."""
    sides: dict[tuple[str, ...], tuple[list[_Entry], list[_Entry]]] = defaultdict(lambda: ([], []))
    for entry in entries:
        for at, name in enumerate(map(str.lower, entry.folders)):
            if name in _IMAGE_FOLDERS + _MASK_FOLDERS:
                sides[entry.folders[:at]][name in _MASK_FOLDERS].append(
                    replace(entry, folders=entry.folders[at + 1 :])
                )
    paired = {above: both for above, both in sides.items() if all(both)}
    pairs: Pairs = {}
    for above, (images, masks) in ({(): paired[()]} if () in paired else paired).items():
        for mask, files in _paired(images, masks).items():
            pairs[mask] = [replace(file, folders=above) for file in files]
    if pairs and () not in paired:
        used = {entry.scan for mask, files in pairs.items() for entry in (mask, *files)}
        for entry in entries:
            if entry.scan not in used and not any(name.lower() in _MASK_FOLDERS for name in entry.folders):
                raise _no_mask(entry)
    return pairs


def _beside_their_images(entries: Sequence[_Entry]) -> Pairs:
    """From files such as case_mask.png, if each has an image in its own folder."""
    sides: dict[tuple[str, ...], tuple[list[_Entry], list[_Entry]]] = defaultdict(lambda: ([], []))
    for entry in entries:
        sides[entry.folders][bool(_MASK_ENDING.search(entry.stem))].append(entry)
    if not any(masks for _, masks in sides.values()):
        return {}
    are_everywhere = all(masks for _, masks in sides.values())
    for images, masks in sides.values():
        names = {name for image in images for name in _cases(image.stem) if name or are_everywhere}
        if any(_MASK_ENDING.sub("", mask.stem) not in names for mask in masks):
            return {}
    return {mask: files for both in sides.values() for mask, files in _paired(*both).items()}


def _cases(name: str) -> tuple[str, ...]:
    """The names that an image's mask may have, less its ending. A folder's only mask may have none."""
    return name, _IGNORED_ENDING.sub("", name), _LAST_WORD.sub("", name, count=1), ""


def _paired(images: Sequence[_Entry], masks: Sequence[_Entry]) -> Pairs:
    named: dict[str, list[_Entry]] = defaultdict(list)
    for mask in masks:
        named[mask.stem].append(mask)
    bare = {_MASK_ENDING.sub("", name): same for name, same in named.items()}
    by_name = bare | {_IGNORED_ENDING.sub("", name): same for name, same in named.items()} | named
    pairs: Pairs = defaultdict(list)
    for image in images:
        found = next((by_name[name] for name in _cases(image.stem) if name in by_name), None)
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


def _no_mask(image: _Entry) -> InputError:
    return InputError(f"{image.scan.path} has no mask of the same name. Add one, or remove the image.")


def _by_modality(entries: Sequence[_Entry]) -> list[list[_Entry]]:
    """Volumes named case_0000 and case_0001, or case_t1 and case_t2, are channels of one image."""
    cases: dict[tuple[tuple[str, ...], str], list[_Entry]] = defaultdict(list)
    for entry in entries:
        is_nnunet = any(name.lower() in ("imagestr", "imagests") for name in entry.folders)
        if not (
            _MODALITY.search(f"_{entry.stem}")
            and (is_nnunet or entry.scan.path.name.lower().endswith(VOLUMES))
        ):
            return [[entry] for entry in entries]
        cases[entry.folders, _MODALITY.sub("", f"_{entry.stem}")].append(entry)
    # A few files of one name in each class's folder, as in normal/scan_0003, are numbered images.
    is_numbered = entries[0].stem[-4:].isdigit() and len(cases) == len({folders for folders, _ in cases})
    if len(cases) < 2 or (is_numbered and len(cases) < _FEWEST_CASES):
        return [[entry] for entry in entries]
    return list(cases.values())


def _as_channels(origin: str, groups: Sequence[Sequence[_Entry]], notes: list[str]) -> list[Scan]:
    if all(len(group) == 1 for group in groups):
        return [group[0].scan for group in groups]

    def modalities(group: Sequence[_Entry]) -> dict[str, Scan]:
        """By what tells the files apart: their last word, or else their folder."""
        by_word = len({entry.stem for entry in group}) > 1
        paths = (
            (entry.stem if by_word else entry.scan.path.parent.name.lower(), entry.scan) for entry in group
        )
        return dict(
            sorted(((re.split(r"[-_.]", name)[-1], scan) for name, scan in paths), key=lambda pair: pair[0])
        )

    fullest = modalities(max(groups, key=len))
    scans = []
    for group in groups:
        own = modalities(group)
        if list(own) != list(fullest) or len(own) != len(group):
            raise InputError(
                f"{origin} has a file for each channel of an image, but those of {group[0].scan.path} are "
                f"not {listed(fullest, 16)}. Give every image the same ones, or list them in a manifest."
            )
        scans.append(Scan(group[0].scan.path, tuple(scan.channels[0] for scan in own.values())))
    notes.append(f"{origin}: the files {listed(fullest, 16)} of each image are its channels, in that order.")
    return scans
