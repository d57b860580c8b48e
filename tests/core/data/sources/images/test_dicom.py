import itertools
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom.data import get_testdata_file
from pydicom.uid import CTImageStorage, SecondaryCaptureImageStorage, generate_uid

from kinscore.data.sources.images.files import decode
from kinscore.data.sources.images.scans import Scan
from kinscore.errors import InputError

RAS = np.random.default_rng(0).integers(0, 2000, (3, 4, 5)).astype(np.uint16)
"""Its axes run to the patient's right, front and head."""
VOLUMES = "images = { size = [3, 4, 5], low = -1000, high = 1000 }"


def save(path, pixels, photometric="MONOCHROME2", bits=12, **attributes):
    image = pydicom.Dataset()
    image.SOPClassUID = CTImageStorage
    image.set_pixel_data(np.ascontiguousarray(pixels), photometric, bits)
    image.update(attributes)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save_as(path, enforce_file_format=True)


def series(folder, view="axial"):
    """DICOM's axes run to the left, the back and the head. The files' names are out of order."""
    directions, slices = {
        "axial": ([1, 0, 0, 0, 1, 0], [(RAS[::-1, ::-1, z].T, [0, 0, 2 * z]) for z in range(5)]),
        "sagittal": ([0, 1, 0, 0, 0, -1], [(RAS[x, ::-1, ::-1].T, [-x, 0, 0]) for x in range(3)]),
    }[view]
    shared = {"SeriesInstanceUID": generate_uid(), "RescaleSlope": 1, "RescaleIntercept": -1000}
    for at, (pixels, position) in enumerate(slices):
        name = f"{view}{2 * at % 5}"
        save(
            folder / name, pixels, ImagePositionPatient=position, ImageOrientationPatient=directions, **shared
        )


def test_a_series_is_the_volume_that_its_nifti_file_would_be(tmp_path, read, drafted, saved):
    series(tmp_path / "site" / "ill" / "ann")
    series(tmp_path / "site" / "well" / "bob", "sagittal")
    series(tmp_path / "site" / "well" / "bob")
    found = read(tmp_path / "site", 'label = { name = "class", classes = ["ill", "well"] }\n' + VOLUMES)
    assert (found.x.tolist(), found.y) == ([(RAS.ravel() - 1000.0).tolist()] * 3, [0, 1, 1])
    assert drafted(tmp_path / "site")[0].images.size == (3, 4, 5)
    nibabel.save(nibabel.Nifti1Image(RAS - 1000.0, np.eye(4)), tmp_path / "ann.nii")
    manifest = saved("scan,class\nsite/ill/ann,ill\nann.nii,ill\n")
    assert read(manifest, VOLUMES, 'image_column = "scan"').x.tolist() == found.x[:2].tolist()
    assert read(tmp_path / "site" / "ill", "images.size = [4, 3]").dataset.rows == 5


def test_slices_without_positions_go_by_their_numbers(tmp_path, read):
    for name, z in itertools.product(("ann", "bob"), range(5)):
        path = tmp_path / "site" / name / f"{2 * z % 5}.dcm"
        save(path, RAS[::-1, ::-1, z].T, Modality="CT", InstanceNumber=z + 8, SeriesInstanceUID="1.2")
    assert (
        read(tmp_path / "site", "images = { size = [3, 4, 5], high = 2000 }").x[1].tolist()
        == RAS.ravel().tolist()
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "lacks slices"),
        (lambda path: path.with_name("copy").write_bytes(path.read_bytes()), "lie in one place"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "axial4 cannot be read"),
    ],
)
def test_a_faulty_series_is_refused(spoil, message, tmp_path, read):
    for name in ("ann", "bob"):
        series(tmp_path / "site" / name)
    spoil(tmp_path / "site" / "bob" / "axial4")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "site", VOLUMES)


def test_radiographs_are_single_images_with_white_as_their_highest_value(tmp_path, read, saved):
    save(tmp_path / "site" / "a.dcm", RAS[0], SeriesInstanceUID="1.2")
    save(tmp_path / "site" / "b.dcm", 4095 - RAS[0], "MONOCHROME1", SeriesInstanceUID="1.2")
    for source in (tmp_path / "site", saved("file,age\nsite/a.dcm,1\nsite/b.dcm,2\n")):
        assert (
            read(source, "images = { size = [4, 5], high = 4095 }").x.tolist()
            == [RAS[0].ravel().tolist()] * 2
        )


@pytest.mark.parametrize("packing", ["RLE", "jp2klossless", "jpeg_ls_lossless", "bigendian"])
def test_a_compressed_image_has_the_pixels_of_the_plain_one(packing):
    plain, packed = (
        Path(get_testdata_file(f"MR_small{end}.dcm", download=False)) for end in ("", f"_{packing}")
    )
    np.testing.assert_array_equal(
        decode(Scan.of(packed), Path.read_bytes)[0][0], pydicom.dcmread(plain).pixel_array
    )


@pytest.mark.parametrize(
    ("modality", "declared", "expected"),
    [
        ("CT", {"PixelPaddingValue": ("SS", -2000)}, [-1000, -3023, -1024, 40]),
        ("CT", {"PixelPaddingValue": ("US", 2**16 - 2000)}, [-1000, -3023, -1024, 40]),
        (
            "CT",
            {"PixelPaddingValue": ("SS", -2000), "PixelPaddingRangeLimit": ("SS", 0)},
            [-1000, -1000, -1024, 40],
        ),
        ("MR", {"PixelPaddingValue": ("SS", -2000)}, [0, -3023, -1024, 40]),
    ],
)
def test_declared_padding_is_no_tissue(modality, declared, expected, tmp_path):
    path = tmp_path / "a.dcm"
    stored = np.array([[-2000, -1999], [0, 1064]], np.int16)
    save(path, stored, bits=16, Modality=modality, RescaleSlope=1, RescaleIntercept=-1024)
    image = pydicom.dcmread(path)
    for name, (kind, value) in declared.items():
        image.add_new(name, kind, value)
    image.save_as(path)
    assert decode(Scan.of(path), Path.read_bytes)[0].ravel().tolist() == expected


def test_the_stored_bits_set_the_depth(tmp_path, read):
    for bits in (8, 10, 12, 16):
        save(
            tmp_path / "site" / f"{bits}.dcm",
            np.array([[0, 2**bits - 1]], np.uint16),
            bits=bits,
            Modality="DX",
        )
    schema = "images = { size = [1, 2], high = 65535 }"
    assert "10.dcm has 10 bits" in read(tmp_path / "site", schema).warnings
    for depth in (8, 12, 16):
        np.testing.assert_allclose(
            read(tmp_path / "site", schema, f"bit_depth = {depth}").x, [[0, 2**depth - 1]] * 4, rtol=1e-6
        )


PLANES = [[1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1], [1, 0, 0, 0, 0, -1]]
SCREEN = {"SOPClassUID": SecondaryCaptureImageStorage, "Modality": "CT", "InstanceNumber": 999}
COMPANIONS = {
    "one localiser": [{"ImageOrientationPatient": PLANES[1], "ImagePositionPatient": [0, 0, 0]}],
    "a dose screen": [SCREEN],
    "a dose report of two pages": [SCREEN | {"SeriesInstanceUID": "1.9"}] * 2,
    "a screen that claims to be a slice": [{"Modality": "CT", "InstanceNumber": 999}],
    "localisers in three planes": [
        {"SeriesInstanceUID": "1.9", "ImageOrientationPatient": plane, "ImagePositionPatient": [at] * 3}
        for plane in PLANES
        for at in range(3)
    ],
}


@pytest.mark.parametrize("companion", COMPANIONS)
def test_what_a_scanner_saves_beside_a_series_is_skipped(companion, tmp_path, read, drafted):
    for name in ("ann", "bob"):
        series(tmp_path / "site" / name)
    own = {"SeriesInstanceUID": pydicom.dcmread(tmp_path / "site" / "bob" / "axial0").SeriesInstanceUID}
    for at, attributes in enumerate(COMPANIONS[companion]):
        save(tmp_path / "site" / "bob" / f"a{at}", np.zeros((4, 3), np.uint16), **own | attributes)
    found = read(tmp_path / "site", VOLUMES)
    assert (found.x.tolist(), '"a0"' in found.warnings) == ([(RAS.ravel() - 1000.0).tolist()] * 2, True)
    assert drafted(tmp_path / "site", no_label=True)[0].images.size == (3, 4, 5)


def test_slices_that_were_all_saved_as_captures_are_read(tmp_path, read):
    for name, z in itertools.product(("ann", "bob"), range(5)):
        save(tmp_path / "site" / name / f"{z}.dcm", RAS[::-1, ::-1, z].T, **SCREEN | {"InstanceNumber": z})
    assert (
        read(tmp_path / "site", "images = { size = [3, 4, 5], high = 2000 }").x[1].tolist()
        == RAS.ravel().tolist()
    )
