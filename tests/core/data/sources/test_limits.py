import gzip
import io
import struct
import zipfile
import zlib

import nibabel
import numpy as np
import pytest

from kinscore.errors import InputError

SCHEMA = "columns.age = { low = 0, high = 110 }"


def npz(shape):
    header, file = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    return file.getvalue()


def png(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


def nifti(shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    return header.binaryblock + bytes(4)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv.gz",
            lambda: gzip.compress(b"age\n" + b"1," * 2**23, 1),
            "row 2.* limit of 8,388,608 char",
        ),
        ("a.csv", lambda: ("1," * 110_000 + "1\n") * 2, "110,001 columns, and the limit is 101,000"),
        ("a.npz", lambda: npz((10**6, 10**5)), "800,000,000,000 bytes, and the limit is 17,179,869,184"),
        ("a.npz", lambda: npz((2, 110_000)), "110,000 columns"),
        ("a.npz", lambda: npz((10**6, 10**3)), "is damaged"),
    ],
)
def test_a_table_past_a_limit_is_refused_by_that_limit(name, content, message, read, saved):
    with pytest.raises(InputError, match=message):
        read(saved(content(), name), SCHEMA)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.png", png(13_000, 13_000), "169,000,000 pixels, and the limit is 134,217,728"),
        ("a.png", png(50_000, 50_000), "more pixels than the limit of 134,217,728"),
        ("a.png", png(10**7, 1), "pixels along one side"),
        ("a.nii.gz", gzip.compress(nifti((2000,) * 3), mtime=0), "8,000,000,000 voxels, and the limit is"),
    ],
    ids=["large", "huge", "long", "volume"],
)
def test_an_image_past_a_limit_is_refused_before_it_is_decoded(name, content, message, read, saved):
    with pytest.raises(InputError, match=message):
        read(saved(content, f"site/{name}").parent, "images.size = [4, 4]")
