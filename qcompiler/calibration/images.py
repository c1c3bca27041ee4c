"""From image files to model inputs."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from qcompiler._errors import UsageError, first_line
from qcompiler._options import Options
from qcompiler.calibration.ports import Feeds, Port
from qcompiler.frontends.external_data import LFS_POINTER
from qcompiler.ir import Array

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm"}
)
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_LETTERBOX_GRAY = 114
_COMMON_CHOICES = """
  --mean 0 --std 255                                      0..1
  --mean 127.5 --std 127.5                                -1..1
  --mean 123.675,116.28,103.53 --std 58.395,57.12,57.375  ImageNet
  --mean 0 --std 1                                        0..255"""


@dataclass(frozen=True)
class Normalization:
    """input = (pixel - mean) / std, with one value for each channel, in the model's order."""

    mean: Array
    std: Array
    order: list[int]  # the RGB channel that each of the model's channels shows

    @staticmethod
    def of(port: Port, options: Options) -> "Normalization":
        channels = channel_count(port)
        if options.mean is None and options.std is None and port.dtype.kind == "f":
            raise UsageError(
                f"say how pixels become '{port.name}', as in training: (pixel - mean) / std. A model calibrated on the "
                f"wrong range verifies well and is useless. Common choices:{_COMMON_CHOICES}"
            )
        mean, std = options.mean or (0.0,), options.std or (1.0,)
        for flag, given in (("--mean", mean), ("--std", std)):
            if len(given) not in (1, channels):
                raise UsageError(f"{flag} has {len(given)} values, but '{port.name}' has {channels} channels")
        order = [2, 1, 0, *range(3, channels)] if options.bgr and channels >= 3 else list(range(channels))
        return Normalization(np.full(channels, mean, np.float32), np.full(channels, std, np.float32), order)

    def to_input(self, pixels: Array, port: Port) -> Array:
        """From HWC pixels."""
        assert port.shape is not None and port.channel_axis is not None
        values = (pixels[..., self.order].astype(np.float32) - self.mean) / self.std
        batch = tuple(dim if isinstance(dim, int) else 1 for dim in port.shape[:-3])
        values = np.moveaxis(np.broadcast_to(values, batch + values.shape), -1, port.channel_axis)
        if port.dtype.kind in "iu":
            values, limits = np.rint(values), np.iinfo(port.dtype)
            if values.min() < limits.min or values.max() > limits.max:
                raise UsageError(
                    f"(pixel - mean) / std does not fit '{port.name}', which is {port.dtype}: check --mean and --std"
                )
        return np.ascontiguousarray(values, port.dtype)

    def to_pixels(self, values: Array, axis: int) -> Array:
        """Back to channels-last pixels, in RGB order."""
        return np.asarray(
            np.clip(np.rint(np.moveaxis(values, axis, -1) * self.std + self.mean), 0, 255)[..., self.order]
        )


def unit_warning(options: Options) -> str | None:
    if (options.std and max(options.std) < 1) or (options.mean and 0 < max(options.mean) < 1):
        return "--mean and --std look like 0..1 units, but pixels are 0..255: multiply both by 255"
    return None


def channel_count(port: Port) -> int:
    assert port.shape is not None and port.channel_axis is not None
    channels = port.shape[port.channel_axis]
    if not isinstance(channels, int):
        raise UsageError(f"the number of channels of '{port.name}' is not fixed: set it with --shape")
    return channels


def image_size(port: Port, fallback: tuple[int, int]) -> tuple[int, int]:
    """Height and width. A dynamic one is taken from `fallback`."""
    assert port.shape is not None
    height, width = [dim for axis, dim in enumerate(port.shape) if axis != port.channel_axis][-2:]
    return height if isinstance(height, int) else fallback[0], width if isinstance(width, int) else fallback[1]


def check_ports(ports: Sequence[Port], where: str) -> Port:
    """The one input that images can feed."""
    images = [port for port in ports if port.channel_axis is not None and channel_count(port) in _MODES]
    if not images:
        shapes = ", ".join(f"'{port.name}' {port.shape_text}" for port in ports)
        raise UsageError(f"{where} holds images, but no input looks like one ({shapes}). Give arrays in an .npz.")
    if unfed := [port.name for port in ports if port is not images[0]]:
        raise UsageError(
            f"the images in {where} feed '{images[0].name}' and leave {', '.join(map(repr, unfed))} unfed. "
            "Freeze other inputs with --set-input NAME=VALUE, or give arrays for all in .npz files."
        )
    return images[0]


def read_image(path: Path, port: Port, normalization: Normalization, resize: str) -> Feeds:
    image = _decoded(path, _MODES[channel_count(port)])
    size, method = image_size(port, (image.height, image.width))[::-1], Image.Resampling.BILINEAR
    if resize == "crop":
        image = ImageOps.fit(image, size, method)
    elif resize == "letterbox":
        image = ImageOps.pad(image, size, method, (_LETTERBOX_GRAY,) * len(image.getbands()))
    return {port.name: normalization.to_input(np.atleast_3d(np.asarray(image.resize(size, method))), port)}


def _decoded(path: Path, mode: str) -> Image.Image:
    """Upright, and in this mode. Pillow warns of odd EXIF data and of a phone's largest photos, and reads both."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # Pillow clips 16-bit samples rather than scaling them
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return image.convert("RGBA" if image.has_transparency_data else "RGB").convert(mode)
    except UnidentifiedImageError:
        with path.open("rb") as stream:
            pointer = stream.read(len(LFS_POINTER)) == LFS_POINTER
        cause = "it is a Git LFS pointer: run `git lfs pull`" if pointer else "it is empty, damaged or not an image"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = first_line(error)
    raise UsageError(f"cannot read the image {path}: {cause}")
