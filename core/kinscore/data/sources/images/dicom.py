"""DICOM images, and series of slices as volumes."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_array

from kinscore.arrays import Floats
from kinscore.data.sources.images.pictures import Picture, towards_ras
from kinscore.data.sources.images.scans import Scan, decoding
from kinscore.data.sources.limits import check_picture
from kinscore.errors import InputError

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_AXIAL = (1, 0, 0, 0, 1, 0)
_SLICED = ("CT", "MR", "PT")
_COMPANIONS = ("RTDOSE", "RTSTRUCT", "SEG")
_CAPTURES = pydicom.uid.SecondaryCaptureImageStorage
"""The classes of several frames begin with the same numbers."""
_NO_SCAN = re.compile(r"locali[sz]er|scout|topogram|screen save|dose[ _](info|report|record)", re.IGNORECASE)
_OUTNUMBERS = 3
_AIR = -1000
"""In Hounsfield units. Scanners store down to 24 below it."""
_UNEVEN = 1.5
"""A gap between slices of this many times the usual one means that a slice is missing."""


@dataclass(frozen=True)
class Slice:
    """What one file's header says of its place among the others."""

    path: Path
    series: object
    """The same for the files of one volume. A file that is no slice has one of its own."""
    frames: int
    is_capture: bool
    """Whether it is a picture of a scanner's screen, such as its report of the dose."""
    plane: int | None
    """Which of the patient's axes it is nearest to crossing at a right angle."""
    size: tuple[object, object]


def read_headers(paths: Sequence[Path]) -> list[Slice]:
    """Of the files that hold an image."""
    slices = []
    for path in paths:
        with decoding(path):
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            if not _is_image(header):
                continue
            is_sliced, is_placed = header.get("Modality") in _SLICED, bool(header.get("ImagePositionPatient"))
            is_slice = is_placed or (is_sliced and header.get("InstanceNumber") is not None)
            is_capture = is_sliced and not is_placed and str(header.get("SOPClassUID")).startswith(_CAPTURES)
            axes = np.array(header.get("ImageOrientationPatient") or (), dtype=float).reshape(-1, 3)
            plane = int(np.abs(np.cross(*axes)).argmax()) if len(axes) else None
            series = (path.parent, header.get("SeriesInstanceUID")) if is_slice else path
            frames, size = int(header.get("NumberOfFrames") or 1), (header.get("Rows"), header.get("Columns"))
        slices.append(Slice(path, series, frames, is_capture, plane, size))
    return slices


def volumes(slices: Sequence[Slice]) -> list[Scan]:
    """The slices of one series in one folder are a volume. A single slice is none."""
    series: dict[object, list[Slice]] = defaultdict(list)
    for each in slices:
        series[each.series].append(each)
    stacks = [stack for stack in map(_stack, series.values()) if sum(each.frames for each in stack) > 1]
    counts = Counter(stack[0].path.parent for stack in stacks)
    scans = []
    for stack in stacks:
        first = stack[0].path
        has_a_folder = len(stack) > 1 and counts[first.parent] == 1
        scans.append(Scan(first.parent if has_a_folder else first, (tuple(each.path for each in stack),)))
    return scans


def _stack(series: list[Slice]) -> list[Slice]:
    """The series less its localisers. MR does not declare them, but they lie across the other slices."""
    (main, most), *others = Counter((each.plane, each.size) for each in series).most_common()
    if len({each.plane for each in series} - {None}) == 3 and most <= _OUTNUMBERS * others[0][1]:
        return []
    is_clear = all(
        count < most and (kind[0] != main[0] or count * _OUTNUMBERS < most) for kind, count in others
    )
    # A file without a size is damaged. It stays, so that it is refused.
    return [each for each in series if not is_clear or (each.plane, each.size) == main or None in each.size]


def _is_image(header: Any) -> bool:
    """Not a DICOMDIR, a report, or what goes with a scan. A damaged file counts, so that it is refused."""
    said = f"{header.get('ImageType')} {header.get('SeriesDescription')}"
    if header.get("Modality") in _COMPANIONS or _NO_SCAN.search(said):
        return False
    kind = header.file_meta.get("MediaStorageSOPClassUID")
    return "Rows" in header or not kind or "Image" in kind.name


def decode_series(files: Sequence[Path], read: Callable[[Path], bytes]) -> tuple[Picture, int | None]:
    """With the bits of its values, unless they are in a physical unit."""
    slices: list[Picture] = []
    places: list[tuple[Any, Any]] = []
    numbers: list[int] = []
    for path in files:
        with decoding(path):
            image = pydicom.dcmread(io.BytesIO(read(path)), force=True)
            frames = int(image.get("NumberOfFrames") or 1)
            depth = [frames * len(files)] * (frames * len(files) > 1)
            check_picture(path if len(files) == 1 else path.parent, [image.Rows, image.Columns, *depth])
            slices += _frames(path, image, frames)
            places += [_place(image, frame) for frame in range(frames)]
            numbers += [int(image.get("InstanceNumber") or 0)] * frames
        if slices[-1].shape != slices[0].shape:
            raise InputError(
                f"{path} and {files[0]} are of one series, but differ in size. Remove the odd one."
            )
    is_physical = image.get("Modality") == "CT" or slices[0].dtype.kind == "f"
    is_stored = image.PhotometricInterpretation != "PALETTE COLOR"
    bits = None if is_physical else int(image.BitsStored) if is_stored else 8 * slices[0].itemsize
    if len(slices) == 1:
        return slices[0], bits
    if not all(position for position, _ in places):
        # Where anonymising took the positions, slices are taken as axial and as numbered from the feet up.
        ranks = np.argsort(np.argsort(numbers, kind="stable"))
        places = [((0, 0, rank), _AXIAL) for rank in ranks]
    return _volume(
        files[0], slices, *(np.array(each, dtype=float) for each in zip(*places, strict=True))
    ), bits


def _of_frame(image: Any, frame: int, group: str) -> Any:
    """Where a frame's attributes stand: enhanced DICOM keeps them for each frame, or once for all."""
    own = image.get("PerFrameFunctionalGroupsSequence") or ()
    for groups in (*own[frame : frame + 1], *(image.get("SharedFunctionalGroupsSequence") or ())):
        if groups.get(group):
            return groups.get(group)[0]
    return image


def _place(image: Any, frame: int) -> tuple[Any, Any]:
    holder = _of_frame(image, frame, "PlanePositionSequence")
    is_one_for_all = holder is image and int(image.get("NumberOfFrames") or 1) > 1
    return (
        None if is_one_for_all else holder.get("ImagePositionPatient"),
        _of_frame(image, frame, "PlaneOrientationSequence").get("ImageOrientationPatient") or _AXIAL,
    )


def _frames(path: Path, image: Any, count: int) -> list[Picture]:
    """Each frame in the modality's own units, such as Hounsfield's, with black as its lowest value."""
    syntax = image.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian).value
    try:
        stored = pixel_array(image)
    except (RuntimeError, NotImplementedError):
        if not syntax.is_compressed:
            raise
        raise InputError(
            f"{path} is compressed as {syntax.name}, and cannot be unpacked. "
            "Export the images uncompressed. The dicom extra adds lossless JPEG and JPEG-LS."
        ) from None
    frames = []
    for at, frame in enumerate(stored if count > 1 else [stored]):
        padding = _padding(image, frame)
        if image.PhotometricInterpretation == "PALETTE COLOR":
            frame = apply_color_lut(frame, image)[..., :3]
        elif image.PhotometricInterpretation == "MONOCHROME1":
            frame = (-1 if image.PixelRepresentation else 2**image.BitsStored - 1) - frame
        if frame.ndim == 3:
            frames.append(np.moveaxis(frame, -1, 0))
            continue
        values = apply_modality_lut(frame, _of_frame(image, at, "PixelValueTransformationSequence"))
        if not np.array_equal(values, frame):
            frame = values.astype(np.float32)
        elif frame.dtype.kind == "u" and image.BitsStored == 8:
            frame = frame.astype(np.uint8)
        if padding.any():
            # Padding is where nothing was scanned. In CT that reads as air, which some scanners pad with.
            is_ct = (image.get("Modality") == "CT") and frame.dtype.kind != "u"
            is_air = (frame >= _AIR - 24) & (frame <= _AIR) if is_ct else False
            frame = np.where(padding & np.logical_not(is_air), frame.dtype.type(_AIR if is_ct else 0), frame)
        frames.append(frame[None])
    return frames


def _padding(image: Any, stored: Picture) -> Picture:
    ends = [image.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if ends[0] is None:
        return np.zeros(1, dtype=bool)
    # Some writers give a negative value as unsigned, which the cast undoes.
    values = np.array([end for end in ends if end is not None]).astype(stored.dtype)
    inside: Picture = (stored >= values.min()) & (stored <= values.max())
    return inside


def _volume(path: Path, slices: Sequence[Picture], positions: Floats, directions: Floats) -> Picture:
    """The slices in their order in space, turned as a NIfTI volume is."""
    along_row, along_column = directions[0].reshape(2, 3)
    normal = np.cross(along_row, along_column)
    order = np.argsort(positions @ normal)
    gaps = np.diff((positions @ normal)[order])
    if not np.allclose(directions, directions[0], atol=0.01) or not gaps.min() > 1e-3:
        raise InputError(
            f"The series of {path} is not one stack of slices: some lie in one place, or at an angle. "
            "Keep one echo, phase and copy of each series. If each file is an image, list them in a manifest."
        )
    if gaps.max() > _UNEVEN * np.median(gaps):
        raise InputError(
            f"The series of {path} lacks slices, or is unevenly spaced: {gaps.max():g} mm lie between two, "
            f"and {np.median(gaps):g} mm between most. Export it again, or resample it to NIfTI."
        )
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([along_column, along_row, normal])
    return towards_ras(np.stack([slices[at] for at in order], axis=-1), _LPS_TO_RAS @ affine)
