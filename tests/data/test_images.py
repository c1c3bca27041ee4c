import numpy as np
import pytest
from PIL import ExifTags, Image

import qcompiler
from qcompiler.data.inputs import Input
from qcompiler.data.reading import read_samples
from qcompiler.options.table import parse_options
from tests.data.test_dataset import compiled
from tests.models import model

PORT = Input("x", np.dtype(np.float32), (1, 3, 6, 8), channel_axis=1)
COLOUR = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8))
GRAY, PALETTE = COLOUR.convert("L"), COLOUR.quantize(16)


def read(path, port=PORT, **options):
    samples = read_samples(path, [port], parse_options({"std": 1} | options), path.parent, None)
    return np.concatenate([sample["x"] for sample in samples])


def test_a_messy_folder_gives_the_same_file_as_a_clean_one(tmp_path):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    translucent = COLOUR.copy()
    translucent.putalpha(GRAY)
    sixteen = Image.fromarray(np.asarray(GRAY).astype(np.uint16) * 257)
    photos = [
        ("z/0.PNG", COLOUR, COLOUR, {}),
        ("a b/é/1.png", COLOUR, COLOUR.rotate(90, expand=True), {"exif": turned}),
        ("2.BMP", GRAY, GRAY, {}),
        ("3.png", PALETTE, PALETTE, {"transparency": bytes(range(16))}),
        ("a/4.png", COLOUR, translucent, {}),
        ("5.png", GRAY, sixteen, {}),
        ("6.TIF", GRAY, sixteen, {}),
        ("7.png", GRAY, GRAY.convert("LA"), {}),
        ("8.gif", PALETTE, PALETTE, {}),
        ("9.tiff", COLOUR, COLOUR.convert("CMYK"), {}),
    ]
    clean, messy = tmp_path / "clean", tmp_path / "messy"
    clean.mkdir()
    for index, (name, plain, odd, settings) in enumerate(photos):
        plain.convert("RGB").save(clean / f"{index}.png")
        (messy / name).parent.mkdir(parents=True, exist_ok=True)
        odd.save(messy / name, **settings)
    for name in (".DS_Store", "._0.PNG", "labels.txt", "a/4.json", "labels.npy", "Thumbs.db"):
        (messy / name).write_bytes(b"clutter")
    (messy / "a/up").symlink_to(messy)
    np.testing.assert_array_equal(read(messy), read(clean))
    assert compiled(messy, mean=0, std=255).data == compiled(clean, mean=0, std=255).data


@pytest.fixture
def stripes(tmp_path):
    """Twice as wide as the input: a red centre between blue sides."""
    pixels = np.full((6, 16, 3), (0, 0, 200), np.uint8)
    pixels[:, 4:12] = (100, 0, 0)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.mark.parametrize(
    ("options", "corner", "centre"),
    [
        ({}, [0, 0, 200], [100, 0, 0]),
        ({"resize": "crop"}, [100, 0, 0], [100, 0, 0]),
        ({"resize": "letterbox"}, [114, 114, 114], [100, 0, 0]),
        ({"bgr": True}, [200, 0, 0], [0, 0, 100]),
        ({"bgr": True, "mean": "100,0,50", "std": "2,1,5"}, [50, 0, -10], [-50, 0, 10]),
    ],
)
def test_pixels_become_inputs(stripes, options, corner, centre):
    (values,) = read(stripes, **options)
    assert values[:, 0, 0].tolist() == corner and values[:, 3, 4].tolist() == centre


def test_the_layout_and_the_channels_are_the_inputs(stripes):
    gray = read(stripes, Input("x", np.dtype(np.uint8), ("N", "H", "W", 1), channel_axis=3))
    assert gray.shape == (1, 6, 16, 1) and gray[0, 0, 8, 0] == 30


def test_pixels_never_wrap_in_an_integer_input(stripes):
    with pytest.raises(qcompiler.UsageError, match="does not fit 'x', which is int8"):
        read(stripes, Input("x", np.dtype(np.int8), PORT.shape, channel_axis=1))


def test_normalization_must_be_stated_in_pixel_units(stripes):
    with pytest.raises(qcompiler.UsageError, match="Common choices"):
        compiled(stripes)
    with pytest.raises(qcompiler.UsageError, match=r"Multiply them by 255: --mean 127\.5 --std 63\.75"):
        compiled(stripes, mean=0.5, std=0.25)
    with pytest.raises(qcompiler.UsageError, match="as for 16-bit images"):
        compiled(stripes, std=65535)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:50], "truncated"),
        (lambda data: b"", "it is empty"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_a_damaged_image_is_named(stripes, damage, cause):
    stripes.with_name("b.png").write_bytes(damage(stripes.read_bytes()))
    with pytest.raises(qcompiler.UsageError, match=rf"cannot read the image .*b\.png: .*{cause}"):
        read(stripes.parent)


@pytest.mark.filterwarnings("error")
def test_a_huge_photo_with_broken_exif_is_read_in_silence(tmp_path, monkeypatch):
    COLOUR.save(tmp_path / "clean.png")
    COLOUR.save(tmp_path / "odd.png", exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01")
    clean = read(tmp_path / "clean.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", COLOUR.width * COLOUR.height - 1)
    np.testing.assert_array_equal(read(tmp_path / "odd.png"), clean)


def test_images_cannot_leave_an_input_unfed(stripes):
    proto = model("g (float[1,3,6,8] x, float[1] gain) => (float[1,3,6,8] y) { y = Mul(x, gain) }")
    with pytest.raises(qcompiler.UsageError, match="leave 'gain' unfed"):
        qcompiler.compile(proto, calibration=stripes, std=255)
