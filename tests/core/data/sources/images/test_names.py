import nibabel
import numpy as np
import pytest
from PIL import Image

from kinscore.errors import InputError

CLASSES = 'label = { name = "class", classes = ["ill", "well"] }\nimages.size = [2, 2]'
BY_MASK = 'label = { kind = "mask", name = "share", edges = [0.4] }\n'


@pytest.fixture
def site(tmp_path):
    """Makes a folder from paths and the pixels of each. A number stands for one grey."""

    def site(files):
        for name, pixels in files.items():
            path = tmp_path / "site" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = np.broadcast_to(pixels, (2, 2)).astype(np.uint8)
            if ".nii" in name:
                nibabel.save(nibabel.Nifti1Image(pixels, np.eye(4)), path)
            else:
                Image.fromarray(pixels).save(path)
        return tmp_path / "site"

    return site


@pytest.mark.parametrize(
    "layout",
    [
        ("train/{}", "test/{}"),
        ("Training/{}", "Validation/{}"),
        ("seg_train/{}", "seg_test/{}"),
        ("chest/train/{}/p1", "chest/val/{}/p2"),
        ("fold0/{}", "fold1/{}"),
        ("{}/train", "{}/test"),
    ],
)
def test_splits_are_not_classes(layout, site, read, drafted):
    folder = site(
        {f"{way.format(name)}/a.png": grey for way in layout for name, grey in (("ill", 9), ("well", 1))}
    )
    found = read(folder, CLASSES)
    assert sorted(zip(found.y, found.x[:, 0], strict=True)) == [(0, 9), (0, 9), (1, 1), (1, 1)]
    assert drafted(folder)[0].label.classes == ("ill", "well")


@pytest.mark.parametrize(
    "classes", [("control", "test"), ("car", "train"), ("invalid", "valid"), ("mask", "no_mask")]
)
def test_a_class_may_have_the_name_of_a_split_or_a_mask(classes, site, drafted):
    folder = site({f"{name}/{name}{at}/{at}_{name}.png": at for name in classes for at in range(2)})
    assert drafted(folder)[0].label.classes == classes


def test_folders_that_could_be_either_are_reported(site, read):
    folder = site({f"{name}/{scanner}/a.png": 1 for name in ("ill", "well") for scanner in ("ge", "philips")})
    assert 'If they are the folders inside, "ge", "philips"' in read(folder, CLASSES).warnings


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{split}/images/a.png", "{split}/masks/a.png"),
        ("images/{split}/a.png", "masks/{split}/a.png"),
        ("case{at}/images/a.png", "case{at}/masks/a_mask.png"),
        ("{at}.png", "{at}_mask.png"),
        ("case{at}/imaging.nii", "case{at}/segmentation.nii"),
        ("images/img_000{at}.png", "masks/img_000{at}.png"),
    ],
)
def test_masks_are_found_and_never_scored_as_images(image, mask, site, read, drafted):
    names = [{"at": 0, "split": "test"}, {"at": 1, "split": "train"}]
    folder = site(
        {image.format(**each): 50 + each["at"] for each in names}
        | {mask.format(**each): [each["at"], 0] for each in names}
    )
    found = read(folder, BY_MASK + "images.size = [2, 2]")
    assert (found.x[:, 0].tolist(), found.y) == ([50, 51], [0, 1])
    assert drafted(folder)[0].label.kind == "mask"


@pytest.mark.parametrize(
    ("first", "second", "mask"),
    [
        ("imagesTr/c_{}_0000.nii.gz", "imagesTr/c_{}_0001.nii.gz", "labelsTr/c_{}.nii.gz"),
        ("imagesTr/c_{}_0000.png", "imagesTr/c_{}_0001.png", None),
        ("images/c{}_arterial.png", "images/c{}_venous.png", "masks/c{}_seg.png"),
        ("images/ct/c{}.png", "images/pet/c{}.png", "masks/c{}.png"),
        ("c{0}/c{0}_flair.nii", "c{0}/c{0}_t1ce.nii", "c{0}/c{0}_seg.nii"),
        ("ill/c{}_T1w.nii", "ill/c{}_T2w.nii", None),
    ],
)
def test_a_file_for_each_modality_makes_channels(first, second, mask, site, read):
    files = {
        way.format(at): 10 * at + channel for at in range(3) for channel, way in enumerate((first, second))
    }
    folder = site(files | ({mask.format(at): [at, 0] for at in range(3)} if mask else {}))
    schema = BY_MASK * bool(mask) + "images = { size = [2, 2], channels = 2 }"
    found = read(folder, schema)
    assert found.x[:, [0, 4]].tolist() == [[0, 1], [10, 11], [20, 21]]
    assert found.y == [0, 1, 1] or not mask
    (folder / second.format(1)).unlink()
    with pytest.raises(InputError, match="a file for each channel"):
        read(folder, schema)


@pytest.mark.parametrize("name", ["{0}/scan_000{1}.nii", "{0}/p{1}_ct.nii", "{0}/p_000{1}.png"])
def test_numbered_images_are_not_channels(name, site, read):
    folder = site({name.format(label, at): at for label in ("ill", "well") for at in range(3)})
    assert read(folder, CLASSES).y == [0, 0, 0, 1, 1, 1]


def test_masks_that_are_all_empty_are_reported(site, read):
    folder = site({f"{part}/{at}.png": 0 for part in ("images", "masks") for at in range(2)})
    assert "every mask is empty" in read(folder, BY_MASK + "images.size = [2, 2]").warnings
