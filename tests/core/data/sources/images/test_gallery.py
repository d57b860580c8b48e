import nibabel
import numpy as np
import pytest
from PIL import Image

import kinscore
from kinscore.data.check import check
from kinscore.data.draft.merge import merge
from kinscore.data.embed.projection import signs
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.errors import InputError

SCHEMA = 'label = { name = "class", classes = ["dark", "light"] }\nimages.size = [4, 4]'
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 4, 4), dtype=np.uint8)
LABELS = ["dark", "dark", "light", "light"]


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.fixture
def folder(tmp_path):
    for at, label in enumerate(LABELS):
        save(tmp_path / "site" / label / f"{at}.png", PIXELS[at])
    return tmp_path / "site"


def test_folders_manifests_and_arrays_give_the_same_rows(folder, read, drafted, tmp_path):
    (folder / "dark" / "._0.png").write_text("left by macOS")
    manifest = tmp_path / "list.csv"
    manifest.write_text(
        "File;Class\n" + "".join(f"site\\{label}\\{at}.png;{label}\n" for at, label in enumerate(LABELS))
    )
    np.savez(tmp_path / "site.npz", x=PIXELS, y=LABELS)
    colour = np.repeat(PIXELS[..., None], 3, axis=-1)
    for source in (folder, manifest, tmp_path / "site.npz", (PIXELS[:, None], LABELS), (colour, LABELS)):
        for schema in (SCHEMA, drafted(source)[0]):
            found = read(source, schema)
            np.testing.assert_allclose(found.x, PIXELS.reshape(4, -1), atol=1e-3)
            assert found.y == [0, 0, 1, 1]


def test_sizes_and_channels_are_brought_to_the_schemas(folder, read):
    save(folder / "light" / "4.jpg", np.full((50, 30, 3), (255, 0, 0), dtype=np.uint8))
    save(folder / "light" / "5.png", np.full((2, 2), 200, dtype=np.uint8))
    found = read(folder, SCHEMA)
    np.testing.assert_allclose(found.x[4:], [[0.299 * 255] * 16, [200] * 16], atol=1)
    assert read(folder, SCHEMA, "columns.image.offset = 300").dataset.altered_share == 1
    assert read(folder, SCHEMA + "\nimages.channels = 3").x[0].tolist() == PIXELS[0].ravel().tolist() * 3
    assert read(folder, SCHEMA, "columns.image.scale = 0.3").x[5, 0] == pytest.approx(60)


def test_every_corrupt_image_is_named(folder):
    (folder / "dark" / "0.png").write_bytes((folder / "dark" / "0.png").read_bytes()[:50])
    (folder / "light" / "9.nii.gz").write_text("no volume")
    problems = check("site", folder, Schema.from_toml(SCHEMA, ""), SiteMapping()).problems
    assert ["0.png cannot be read" in problems[0], "9.nii.gz cannot be read" in problems[1]] == [True, True]


def test_the_fingerprint_follows_the_images(folder, read):
    before = read(folder, SCHEMA).dataset.fingerprint
    assert read(folder.rename(folder.with_name("moved")), SCHEMA).dataset.fingerprint == before
    save(folder.with_name("moved") / "dark" / "0.png", PIXELS[1])
    assert read(folder.with_name("moved"), SCHEMA).dataset.fingerprint != before


def test_images_and_tables_are_not_mixed(folder, read, drafted, saved):
    table = saved("a,class\n1,dark\n2,light\n")
    for attempt in (
        lambda: read(table, SCHEMA),
        lambda: read(folder, "columns.a = { low = 0, high = 1 }"),
        lambda: drafted(folder, table, label="class"),
    ):
        with pytest.raises(InputError, match="images"):
            attempt()


def test_a_masks_class_is_its_share_of_foreground(tmp_path, read, drafted):
    masks = (np.arange(16) < np.array([0, 2, 4, 12])[:, None]).reshape(4, 4, 4).astype(np.uint8) * 255
    for at in range(4):
        save(tmp_path / "site" / "images" / f"case{at}.png", PIXELS[at])
        save(tmp_path / "site" / "masks" / f"case{at}_mask.png", masks[at])
    manifest = tmp_path / "site" / "list.csv"
    manifest.write_text(
        "mask,image\n" + "".join(f"masks/case{at}_mask.png,images/case{at}.png\n" for at in range(4))
    )
    schema = 'label = { kind = "mask", name = "share", edges = [0.01, 0.25, 0.5] }\nimages.size = [4, 4]'
    for source in (tmp_path / "site", manifest, (PIXELS, masks)):
        found = read(source, schema)
        assert (found.y, found.x.tolist()) == ([0, 1, 2, 3], PIXELS.reshape(4, -1).tolist())
        assert drafted(source)[0].label.kind == "mask"
    (tmp_path / "site" / "masks" / "case1_mask.png").unlink()
    with pytest.raises(InputError, match=r"case1\.png has no mask"):
        read(tmp_path / "site", schema)


def test_a_volume_is_turned_as_its_header_says(tmp_path, read):
    nibabel.save(nibabel.Nifti1Image(PIXELS, np.eye(4)), tmp_path / "a.nii")
    nibabel.save(nibabel.Nifti1Image(PIXELS[::-1], np.diag([-1, 1, 1, 1])), tmp_path / "b.nii.gz")
    assert read(tmp_path, "images.size = [4, 4, 4]").x.tolist() == [PIXELS.ravel().tolist()] * 2


def scan(folder, seed, side, gain, contrast, bias):
    """Heads with a lesion each, as one scanner shows them."""
    random = np.random.default_rng(seed)
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, side)] * 3, indexing="ij"), axis=-1)
    for at in range(40):
        head = np.linalg.norm(grid, axis=-1) < random.uniform(0.7, 0.95)
        lesion = np.linalg.norm(grid - random.uniform(-0.3, 0.3, 3), axis=-1) < random.uniform(0.2, 0.5)
        voxels = gain * (400 * head + contrast * lesion) * (1 + bias * grid[..., 0]) + random.normal(
            0, 20, head.shape
        )
        for part, values in (("imagesTr", voxels.astype(np.float32)), ("labelsTr", lesion.astype(np.uint8))):
            (folder / part).mkdir(parents=True, exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), folder / part / f"{at}.nii")
    return folder


def test_the_two_alike_scanners_score_lowest(tmp_path):
    scanners = {"a": (12, 1, 300, 0), "b": (12, 1.03, 320, 0.03), "c": (14, 1.3, 120, 0.4)}
    sites = {name: scan(tmp_path / name, seed, *kind) for seed, (name, kind) in enumerate(scanners.items())}
    scores = {pair.a + pair.b: pair.score for pair in kinscore.compare(sites).pairs}
    assert scores["ab"] + 0.1 < min(scores["ac"], scores["bc"])


def test_wide_rows_are_projected_by_default_and_keep_their_distances(drafted, read):
    x, y = np.random.default_rng(0).random((12, 40, 25)), [0, 1] * 6
    assert drafted((x[:, :39], y))[0].embedding is None
    assert drafted((x, y), as_given=True)[0].embedding is None
    schema, warnings = drafted((x, y))
    embedded = read((x, y), schema).x
    assert embedded.shape == (12, 128) and "random projection" in warnings
    ratios = np.linalg.norm(embedded[1:] - embedded[0], axis=1) / np.linalg.norm(x[1:] - x[0], axis=(1, 2))
    np.testing.assert_allclose(ratios, np.sqrt(128 / 1000), rtol=0.25)
    assert merge({"a": schema, "b": drafted((x**2, y))[0]})[0].embedding.reach >= schema.embedding.reach


def test_a_wide_table_is_projected_alike_in_any_order_of_columns(drafted, read):
    x, y = np.random.default_rng(0).random((6, 1000)), [0, 1] * 3
    schema, _ = drafted((x, y))
    backwards = schema.model_copy(update={"columns": dict(reversed(schema.columns.items()))})
    assert len(schema.layout().features) == 128
    np.testing.assert_allclose(read((x, y), backwards).x, read((x, y), schema).x, atol=1e-5)


def test_the_projection_is_the_same_everywhere_for_ever():
    # The first byte of SHAKE128("0 age"), from `openssl dgst -shake128`.
    assert signs(["age"], 8, 0).tolist() == [[2 * int(bit) - 1 for bit in f"{0x2A:08b}"]]


def test_given_embeddings_need_the_sites_word_for_their_encoder(read):
    schema = f'columns.1 = {{ low = 0, high = 9 }}\nembedding = {{ kind = "given", digest = "{"a" * 64}" }}'
    source = (np.array([[1.0], [2.0]]), [0, 1])
    with pytest.raises(InputError, match="embedded_with"):
        read(source, schema)
    assert read(source, schema, f'embedded_with = "{"a" * 64}"').x.tolist() == [[1], [2]]


def test_weights_are_found_only_at_the_site_and_only_by_their_digest(folder, read, saved):
    schema = SCHEMA + f'\nembedding = {{ kind = "timm", model = "resnet18", digest = "{"a" * 64}" }}'
    with pytest.raises(InputError, match="this site does not have"):
        read(folder, schema)
    for content, message in (
        (b"\2\0\0\0\0\0\0\0{}", "but the schema pins"),
        (b"\x80\x04 a pickle", "not a safetensors"),
    ):
        with pytest.raises(InputError, match=message):
            read(folder, schema, f"weights = '{saved(content, 'weights')}'")
