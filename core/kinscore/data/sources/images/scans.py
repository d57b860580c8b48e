"""The files that make one image, known by their names."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kinscore.errors import InputError

VOLUMES = (".nii", ".nii.gz")
_FLAT = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
_DICOM = (".dcm", ".dicom", ".ima")


@dataclass(frozen=True)
class Scan:
    """One image on disk."""

    path: Path
    """The file or folder by which a person knows it."""
    channels: tuple[tuple[Path, ...], ...]
    """Each is one file, or the slices of a DICOM series."""

    @classmethod
    def of(cls, path: Path) -> "Scan":
        return cls(path, ((path,),))

    @property
    def files(self) -> list[Path]:
        return [file for channel in self.channels for file in channel]


def is_picture(name: str) -> bool:
    """Whether this is the name of an image in any format but DICOM, whose files often have no extension."""
    return name.strip().lower().endswith(_FLAT + VOLUMES)


def has_dicom_name(name: str) -> bool:
    return name.strip().lower().endswith(_DICOM)


def stem(path: Path) -> str:
    name = path.name.lower()
    return next((name.removesuffix(end) for end in _FLAT + VOLUMES + _DICOM if name.endswith(end)), name)


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # Decoders raise errors of many unrelated types on a damaged file.
        cause = getattr(error, "strerror", None) or "it is damaged, or is not an image"
        raise InputError(f"{path} cannot be read: {cause}. Replace it or remove it.") from None
