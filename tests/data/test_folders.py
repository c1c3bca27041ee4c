"""Every sample in a folder is read, and nothing else is."""

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from qcompiler import UsageError
from qcompiler.data.inputs import Input
from tests.data.test_images import read

SIDE, COUNT = 24, 4
PORT = Input("x", np.dtype(np.float32), (1, 1, SIDE, SIDE), channel_axis=1)
PHOTOS = np.random.default_rng(0).integers(0, 256, (COUNT, SIDE, SIDE), np.uint8)
KINDS = {
    "photo": Image.fromarray,
    "dark": lambda photo: Image.fromarray(photo // 6),
    "black": lambda photo: Image.fromarray(photo // 32),
    "mask": lambda photo: Image.fromarray(photo[:3, :3].repeat(8, 0).repeat(8, 1) % 21),
    "palette": lambda photo: KINDS["mask"](photo).convert("P"),
    "binary": lambda photo: Image.fromarray(photo > 128),
}


def laid_out(folder, layout):
    """`layout` maps a pattern of names to the kind of image or array that they hold."""
    for pattern, kind in layout.items():
        for index, photo in enumerate(PHOTOS):
            path = folder / pattern.format(index)
            path.parent.mkdir(parents=True, exist_ok=True)
            if kind == "bytes":
                path.write_bytes(b"not read")
            elif path.suffix in (".npy", ".npz"):
                array = {"sample": np.float32(photo)[None], "label": np.array([index]), "misfit": np.float32(photo[1:])}
                (np.save if path.suffix == ".npy" else np.savez)(path, array[kind])
            else:
                KINDS[kind](photo).save(path, None if path.suffix else "PNG")
    return folder


@pytest.mark.parametrize(
    ("photos", "others"),
    [
        ("images/{}.png", {"masks/{}.png": "binary"}),
        ("train/img/{}.png", {"train/ann/{}.png": "photo"}),
        ("train/{}.png", {"train_labels/{}.png": "mask"}),
        ("{}.png", {"masks/{}.png": "mask"}),
        ("{}.png", {"{}_mask.png": "binary"}),
        ("ADE_{}.png", {"ADE_{}_seg.png": "mask", "ADE_{}_parts_1.png": "mask"}),
        ("JPEGImages/{}.png", {"SegmentationClass/{}.png": "palette", "SegmentationObject/{}.png": "palette"}),
        ("leftImg8bit/val/a/{}_leftImg8bit.png", {"gtFine/val/a/{}_gtFine_labelIds.png": "mask"}),
        ("images/training/{}.png", {"annotations/training/{}.png": "mask"}),
        ("case{}/images/a.png", {"case{}/masks/a.png": "binary", "case{}/masks/b.png": "binary"}),
        ("rgb/{}.png", {"depth/{}.exr": "bytes"}),
        ("{}.png", {"{}.CR2": "bytes", "{}.txt": "bytes", "{}.npy": "label"}),
        ("images/{}.png", {"masks/{}.npy": "sample"}),
        ("images/{}.npy", {"masks/{}.npy": "sample"}),
        ("{}.npz", {"{}.npy": "label", "labels.npz": "label", "plot.png": "photo"}),
    ],
)
def test_annotations_are_passed_over(tmp_path, photos, others):
    folder = laid_out(tmp_path / "segmentation masks", {photos: "sample" if ".np" in photos else "photo"} | others)
    np.testing.assert_array_equal(read(folder, PORT)[:, 0], PHOTOS)


@pytest.mark.parametrize(
    "layout",
    [
        {"mask/{}.png": "photo", "no_mask/{}.png": "photo"},
        {"mask/{}.png": "dark", "face/{}.png": "photo"},
        {"images/masks/{}.png": "photo", "images/hats/{}.png": "photo", "more/{}.png": "photo"},
        {"masks/{}.png": "photo", "photos/{}.png": "photo", "hats/{}.png": "photo"},
        {"mask/{}.png": "black", "face/{}.png": "photo", "hat/{}.png": "photo"},
        {"mask/{}.png": "binary", "hat/{}.png": "binary"},
        {"{}.png": "photo", "{}_mask.png": "photo"},
        {"masks/{}.png": "mask"},
        {"mask/{}.npy": "sample", "face/{}.npy": "sample"},
        {"{}.npz": "sample", "more{}.npy": "sample"},
        {"{}.npy": "sample", "a{}.npy": "sample", "b{}.npz": "sample"},
        {"{}.jp2": "photo", "{}.tga": "photo", "{}.png": "photo"},
    ],
)
def test_no_sample_is_left_out(tmp_path, layout):
    assert len(read(laid_out(tmp_path, layout), PORT)) == COUNT * len(layout)


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ({"a/{}.png": "photo", "b/{}.png": "mask"}, r"b.0\.png and 3 more look like masks"),
        ({"{}.jpg": "photo", "{}.png": "palette"}, "look like masks"),
        ({"{}.png": "photo", "{}_L.png": "mask"}, "look like masks"),
        ({"day/{}.png": "photo", "night/{}.jxl": "bytes"}, r"4 images that would be left out \(\.jxl\)"),
        ({"{}.NEF": "bytes"}, r"left out \(\.nef\)"),
        ({"{}.png": "photo", "download{}": "photo"}, "no extension"),
        ({"{}.png": "photo", "IMG_{}.HEIC": "bytes"}, r"cannot read the image .*\.HEIC"),
        ({"{}.png": "photo", "more{}.npz": "sample"}, "4 images, such as 0.png, beside 4 samples in arrays"),
        ({"{}.npz": "sample", "more{}.npy": "misfit"}, r"more0\.npy: 'x' has the shape"),
    ],
)
def test_what_cannot_be_told_or_read_is_refused(tmp_path, layout, cause):
    with pytest.raises(UsageError, match=cause):
        read(laid_out(tmp_path, layout), PORT)


def test_previews_beside_arrays_are_passed_over(tmp_path):
    assert len(read(laid_out(tmp_path, {"{}.npz": "sample", "{}.png": "photo"}), PORT, std=None)) == COUNT


def test_heic_is_read(tmp_path):
    for index, photo in enumerate(PHOTOS):
        pillow_heif.from_pillow(Image.fromarray(photo).convert("RGB")).save(tmp_path / f"IMG_{index}.HEIC", quality=-1)
    np.testing.assert_allclose(read(tmp_path, PORT)[:, 0], PHOTOS, atol=1)
