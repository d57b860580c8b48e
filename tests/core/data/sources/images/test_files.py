import io
import struct
import zlib
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from kinscore.data.mapping import ColumnMapping, SiteMapping
from kinscore.data.schema.columns import Images
from kinscore.data.sources.images import pictures
from kinscore.data.sources.images.files import decode
from kinscore.data.sources.images.scans import Scan
from kinscore.data.sources.readers import open_source
from kinscore.errors import InputError

DEEP = np.random.default_rng(0).integers(0, 65536, (3, 5, 4)).astype(np.uint16)
MARKS = np.arange(16).reshape(4, 4) < 5


def decoded(name, content, **options):
    return decode(Scan.of(Path(name)), lambda _: content, **options)[0]


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def deep_png(pixels):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, bands = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[bands], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (b"IHDR" + header, b"IDAT" + rows, b"IEND")))


def tiff(pixels, photometric, order="<", packed=False):
    height, width, bands = pixels.shape
    data = pixels.astype(pixels.dtype.newbyteorder(order)).tobytes()
    data = zlib.compress(data) if packed else data
    tags = {256: width, 257: height, 258: 8 * pixels.itemsize, 259: 8 if packed else 1, 262: photometric}
    tags |= {273: 8 + 2 + 12 * 8 + 4, 277: bands, 279: len(data)}
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return (
        (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, 8) + entries + bytes(4) + data
    )


@pytest.mark.parametrize(("bands", "kept"), [(2, 1), (3, 3), (4, 3)])
def test_a_png_of_16_bit_colour_keeps_all_its_bits(bands, kept):
    np.testing.assert_array_equal(
        decoded("a.png", deep_png(DEEP[..., :bands])), np.moveaxis(DEEP, -1, 0)[:kept]
    )


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("packed", [False, True])
def test_a_tiff_of_16_bit_colour_keeps_all_its_bits(order, packed):
    found = decoded("a.tif", tiff(DEEP[..., :3], 2, order, packed))
    np.testing.assert_array_equal(found, np.moveaxis(DEEP, -1, 0)[:3])


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize("packed", [False, True])
def test_white_is_the_highest_value_whatever_a_tiff_stores_for_it(kind, packed):
    grey = DEEP[..., :1].astype(kind)
    for content in (tiff(grey, 1, packed=packed), tiff(~grey, 0, packed=packed)):
        np.testing.assert_array_equal(decoded("a.tif", content)[0], grey[..., 0])


def layer(mark, background):
    return np.where(MARKS[..., None], mark, background).astype(np.uint8)


@pytest.mark.parametrize(
    ("mark", "background"),
    [
        ([0, 0, 0, 255], [0, 0, 0, 0]),
        ([255, 255, 255, 255], [255, 255, 255, 0]),
        ([200, 0, 0, 128], [255, 255, 255, 0]),
        ([255, 255, 255, 255], [0, 0, 0, 255]),
        ([255, 0, 0, 0], [0, 0, 0, 0]),
        ([0, 255], [0, 0]),
    ],
)
def test_a_mask_is_what_was_drawn_in_colour_or_in_opacity(mark, background):
    found = decoded("a.png", encoded(Image.fromarray(layer(mark, background))), is_mask=True)
    np.testing.assert_array_equal(found.any(axis=0), MARKS)
    if len(mark) == 4:
        stack = pictures.channels_first(layer(mark, background)[None], are_masks=True)
        np.testing.assert_array_equal(stack[0].any(axis=0), MARKS)


def test_no_mask_of_an_array_decides_how_another_is_read():
    classes, opaque = layer([1, 0, 0, 0], [0, 0, 0, 1]), layer([255, 0, 0, 255], [0, 0, 0, 255])
    for other in (classes, opaque):
        stack = pictures.channels_first(np.stack([classes, other]), are_masks=True)
        np.testing.assert_array_equal(stack[0].any(axis=0), MARKS)


def test_a_transparent_mask_is_empty_in_any_colour_or_palette():
    blank = Image.new("RGBA", (4, 4), (255, 255, 255, 0))
    assert not decoded("a.png", encoded(blank), is_mask=True).any()
    indexed = Image.fromarray((~MARKS).astype(np.uint8))
    indexed.putpalette([0, 0, 0, 255, 255, 255])
    np.testing.assert_array_equal(decoded("a.png", encoded(indexed, transparency=1), is_mask=True)[0], MARKS)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_flat_nifti_is_turned_as_its_header_says(kind):
    flat = DEEP[..., 0]
    for stored, affine in (
        (flat, np.eye(4)),
        (flat[::-1], np.diag([-1, 1, 1, 1])),
        (flat[:, ::-1, None], np.diag([1, -1, -1, 1])),
        (flat.T, np.eye(4)[[1, 0, 2, 3]]),
        (flat, np.eye(4)[[0, 2, 1, 3]]),
    ):
        np.testing.assert_array_equal(decoded("a.nii", kind(stored, affine).to_bytes()), flat[None])


def test_mixed_bit_depths_are_named_and_the_mapping_settles_them(read, saved, tmp_path):
    grey = DEEP[:3, :3, 0].astype(np.uint8)
    saved(encoded(Image.fromarray(grey)), "site/a.png")
    saved(encoded(Image.fromarray(grey.astype(np.uint16) * 257)), "site/b.png")
    site, schema = tmp_path / "site", "images = { size = [3, 3], high = 65535 }"
    with pytest.raises(InputError, match=r"a\.png has 8 bits"):
        read(site, schema)
    for depth, scale in ((8, 1), (16, 257)):
        found = read(site, schema, f"bit_depth = {depth}")
        assert (found.x.tolist(), found.warnings) == ([(grey.ravel() * float(scale)).tolist()] * 2, "")


def test_the_fingerprint_is_of_the_image_that_was_decoded(saved, tmp_path):
    def gallery(grey):
        saved(encoded(Image.new("L", (2, 2), grey)), "site/a.png")
        return open_source("site", tmp_path / "site", [], SiteMapping(masks="none", class_level=1))

    before, opened = gallery(1).fingerprint(), gallery(1)
    assert opened.picture(0).max() == 1
    assert gallery(2).fingerprint() != before
    assert opened.fingerprint() == before


def test_a_large_picture_is_resampled_in_slabs_to_the_same_values(monkeypatch):
    picture = np.random.default_rng(0).integers(0, 300, (3, 20, 31))
    whole, clipped = pictures.fit(picture, Images(size=(4, 5)), ColumnMapping(), "")
    monkeypatch.setattr(pictures, "_SLAB", 200)
    in_slabs = pictures.fit(picture, Images(size=(4, 5)), ColumnMapping(), "")
    assert (in_slabs[0].tolist(), in_slabs[1]) == (whole.tolist(), clipped)
    assert clipped == (picture > 255).mean()
