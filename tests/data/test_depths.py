"""Images of more than 8 bits are read in the units of --mean and --std."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from qcompiler import UsageError
from qcompiler.data.inputs import Input
from tests.data.test_images import PORT, read

LEVELS = np.random.default_rng(0).uniform(size=(4, 6, 8))
LEVELS[1] /= 50  # a dark image is scaled as the others are
STORED = {
    "8-bit": (np.uint8(LEVELS * 255), ".png"),
    "16-bit": (np.uint16(LEVELS * 65535), ".png"),
    "16-bit TIFF": (np.uint16(LEVELS * 65535), ".tif"),
    "16-bit PGM": (np.uint16(LEVELS * 65535), ".pgm"),
    "12 bits of 16": (np.uint16(LEVELS * 4095), ".png"),
    "8 bits of 16": (np.uint16(LEVELS * 255), ".png"),
    "signed": (np.int32(LEVELS * 2000 - 1000), ".tiff"),
    "float": (np.float32(LEVELS), ".tiff"),
    "float to 255": (np.float32(LEVELS * 255), ".tiff"),
    "not finite": (np.float32(np.where(LEVELS > 0.9, np.nan, LEVELS)), ".tiff"),
}


def stored(folder, *kinds):
    for number, kind in enumerate(kinds):
        planes, suffix = STORED[kind]
        for index, plane in enumerate(planes):
            Image.fromarray(plane).save(folder / f"{number}_{index}{suffix}")
    return folder


@pytest.mark.parametrize(
    ("kind", "mean", "std", "gain", "offset"),
    [
        ("16-bit", 0, 65535, 1, 0),
        ("16-bit TIFF", 32767.5, 32767.5, 2, -1),
        ("16-bit PGM", 0, 65535, 1, 0),
        ("16-bit", 0, 255, 1, 0),
        ("16-bit", 0, 1, 255, 0),
        ("16-bit", 127.5, 127.5, 2, -1),
        ("12 bits of 16", 0, 4095, 1, 0),
        ("8 bits of 16", 0, 255, 1, 0),
        ("signed", 0, 100, 20, -10),
        ("float", 0, 1, 1, 0),
        ("float", 0.5, 0.25, 4, -2),
        ("float", 0, 255, 1, 0),
        ("float to 255", 0, 255, 1, 0),
    ],
)
def test_values_are_what_the_flags_say(tmp_path, kind, mean, std, gain, offset):
    expected = np.repeat(LEVELS[:, None] * gain + offset, 3, axis=1)
    np.testing.assert_allclose(read(stored(tmp_path, kind), mean=mean, std=std), expected, atol=gain / 250)


def test_no_bit_is_lost(tmp_path):
    values = read(stored(tmp_path, "16-bit"), std=65535)
    np.testing.assert_array_equal(np.rint(values[:, 0] * 65535), STORED["16-bit"][0])


def test_letterbox_gray_is_as_bright_at_any_depth(tmp_path):
    tall = Input("x", PORT.dtype, (1, 1, 12, 8), channel_axis=1)
    values = read(stored(tmp_path, "16-bit"), tall, std=65535, resize="letterbox")
    assert values[0, 0, 0, 0] == pytest.approx(114 / 255)


def test_depths_mix_as_pixels_of_a_byte(tmp_path):
    values = read(stored(tmp_path, "8-bit", "16-bit", "float"), std=255)
    np.testing.assert_allclose(values[:, 0], np.concatenate([LEVELS] * 3), atol=1 / 250)


def test_colour_of_16_bits_is_in_16_bit_units_too(tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + row.tobytes() for row in (np.moveaxis(LEVELS[:3], 0, -1) * 65535).astype(">u2", order="C"))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 6, 16, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    )
    for std in (255, 65535):
        np.testing.assert_allclose(read(tmp_path, std=std)[0], LEVELS[:3], atol=1 / 250)


@pytest.mark.parametrize(
    ("kinds", "options", "cause"),
    [
        (["8-bit", "16-bit"], {"std": 65535}, "cannot suit both"),
        (["8-bit", "float"], {"std": 1}, "cannot suit both"),
        (["12 bits of 16"], {"std": 255}, "would be black"),
        (["16-bit"], {"std": 65535, "pixel_input": True}, "--pixel-input is for pixels of 0..255"),
        (["float"], {"std": 1, "pixel_input": True}, "--pixel-input is for pixels of 0..255"),
        (["16-bit"], {"mean": 0.5, "std": 0.25}, "look like 0..1 units"),
        (["float to 255"], {"mean": 0.5, "std": 0.25}, "look like 0..1 units"),
        (["float"], {"std": 65535}, "as for 16-bit images"),
        (["not finite"], {}, "holds NaN"),
    ],
)
def test_units_that_cannot_be_right_are_refused(tmp_path, kinds, options, cause):
    with pytest.raises(UsageError, match=cause):
        read(stored(tmp_path, *kinds), **options)
