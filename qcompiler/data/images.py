"""From image files to model inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from qcompiler.data.depths import BYTE_WHITE, TOP_BYTE, Depth, Scale, choose_scales
from qcompiler.data.framing import Frame, Size
from qcompiler.data.image_files import SUFFIXES, opened
from qcompiler.data.image_flags import check_integer_images
from qcompiler.data.inputs import Feeds, Input
from qcompiler.data.samples import FromFile, Samples, spread_indices
from qcompiler.ir import Array
from qcompiler.options.table import Options
from qcompiler.support.errors import UsageError

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_LETTERBOX_GRAY = 114
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations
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
    def of(model_input: Input, options: Options) -> "Normalization":
        channels = channel_count(model_input)
        if options.mean is None and options.std is None and model_input.dtype.kind == "f":
            raise UsageError(
                f"say how pixels become '{model_input.name}', as in training: (pixel - mean) / std. "
                "A model calibrated on the wrong range verifies well and is useless. "
                f"Common choices:{_COMMON_CHOICES}"
            )
        mean, std = options.mean or (0.0,), options.std or (1.0,)
        if model_input.dtype == np.uint8:  # it takes pixels, and the flags are for a float input beside it
            mean, std = (0.0,), (1.0,)
        for flag, given in (("--mean", mean), ("--std", std)):
            if len(given) not in (1, channels):
                raise UsageError(f"{flag} has {len(given)} values, but '{model_input.name}' has {channels} channels")
        order = [2, 1, 0, *range(3, channels)] if options.bgr and channels >= 3 else list(range(channels))
        return Normalization(np.full(channels, mean, np.float32), np.full(channels, std, np.float32), order)

    def to_input(self, pixels: Array, model_input: Input) -> Array:
        """From HWC pixels."""
        assert model_input.shape is not None and model_input.channel_axis is not None
        values = (pixels[..., self.order].astype(np.float32) - self.mean) / self.std
        batch = tuple(dim if isinstance(dim, int) else 1 for dim in model_input.shape[:-3])
        values = np.moveaxis(np.broadcast_to(values, batch + values.shape), -1, model_input.channel_axis)
        if model_input.dtype.kind in "iu":
            values, limits = np.rint(values), np.iinfo(model_input.dtype)
            if values.min() < limits.min or values.max() > limits.max:
                raise UsageError(
                    f"(pixel - mean) / std does not fit '{model_input.name}', which is {model_input.dtype}: "
                    "check --mean and --std"
                )
        return np.ascontiguousarray(values, model_input.dtype)

    def to_pixels(self, values: Array, axis: int) -> Array:
        """Back to channels-last pixels, in RGB order."""
        return np.asarray(
            np.clip(np.rint(np.moveaxis(values, axis, -1) * self.std + self.mean), 0, 255)[..., self.order]
        )


def channel_count(model_input: Input) -> int:
    assert model_input.shape is not None and model_input.channel_axis is not None
    channels = model_input.shape[model_input.channel_axis]
    if not isinstance(channels, int):
        raise UsageError(f"the number of channels of '{model_input.name}' is not fixed: set it with --shape")
    return channels


def image_size(model_input: Input, fallback: tuple[int, int]) -> tuple[int, int]:
    """Height and width. A dynamic one is taken from `fallback`."""
    assert model_input.shape is not None
    height, width = [dim for axis, dim in enumerate(model_input.shape) if axis != model_input.channel_axis][-2:]
    return height if isinstance(height, int) else fallback[0], width if isinstance(width, int) else fallback[1]


def only_picture(model_inputs: Sequence[Input]) -> Input | None:
    pictures = [each for each in model_inputs if each.channel_axis is not None]
    return pictures[0] if len(pictures) == 1 else None


def picture_size(model_input: Input, sample: Feeds) -> Size:
    return image_size(replace(model_input, shape=sample[model_input.name].shape), (0, 0))[::-1]


def can_feed(model_inputs: Sequence[Input]) -> bool:
    return len(model_inputs) == 1 and model_inputs[0].channel_axis is not None


def _check_inputs(model_inputs: Sequence[Input], where: str) -> Input:
    """The one input that images can feed."""
    images = [
        model_input
        for model_input in model_inputs
        if model_input.channel_axis is not None and channel_count(model_input) in _MODES
    ]
    if not images:
        shapes = ", ".join(f"'{model_input.name}' {model_input.shape_text}" for model_input in model_inputs)
        raise UsageError(f"{where} holds images, but no input looks like one ({shapes}). Give arrays in an .npz.")
    if unfed := [model_input.name for model_input in model_inputs if model_input is not images[0]]:
        raise UsageError(
            f"the images in {where} feed '{images[0].name}' and leave {', '.join(map(repr, unfed))} unfed. "
            "Freeze other inputs with --set-input NAME=VALUE, or give arrays for all in .npz files."
        )
    return images[0]


def from_files(
    files: Sequence[Path], where: str, model_inputs: Sequence[Input], options: Options, most: int | None
) -> Samples:
    """At most `most`. They are picked first, since choosing the pixels' units opens every one."""
    model_input = _check_inputs(model_inputs, where)
    check_integer_images(model_inputs, options)
    normalization = Normalization.of(model_input, options)
    places = spread_indices(range(len(files)), len(files), most or len(files))
    scales = choose_scales([files[place] for place in places], model_input, options)
    loaders = (
        FromFile(files[place], partial(_read_image, files[place], model_input, scales, normalization, options.resize))
        for place in places
    )
    return Samples(tuple(loaders), from_images=True, places=tuple(places), whole=len(files))


def frame_of(path: Path, model_input: Input, resize: str) -> Frame:
    """Where this file's picture lies in the input. An array is the input itself."""
    if path.suffix.lower() not in SUFFIXES:
        return Frame.of((1, 1), (1, 1), "stretch")
    with opened(path) as file:
        turned = file.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        size = (file.height, file.width) if turned else file.size
    return Frame.of(size, image_size(model_input, size[::-1])[::-1], resize)


def _read_image(
    path: Path, model_input: Input, scales: Mapping[Depth, Scale], normalization: Normalization, resize: str
) -> Feeds:
    channels = channel_count(model_input)
    with opened(path) as file:
        scale = scales[Depth.of(file)]
        image = ImageOps.exif_transpose(file)
        if scale == TOP_BYTE:  # Pillow clips 16-bit samples rather than scaling them
            image, scale = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)), Scale()
        if image.mode == "F" or image.mode.startswith("I"):
            plane = Image.fromarray(np.asarray(image, np.float32) * np.float32(scale.gain))
            gray = _fitted(plane, model_input, resize, _LETTERBOX_GRAY * scale.white / BYTE_WHITE)
            bands = [np.full_like(gray, scale.white) if band == "A" else gray for band in _MODES[channels]]
            pixels = np.concatenate(bands, axis=-1)
        else:
            image = image.convert("RGBA" if image.has_transparency_data else "RGB").convert(_MODES[channels])
            pixels = _fitted(image, model_input, resize, (_LETTERBOX_GRAY,) * channels) * np.float32(scale.gain)
    return {model_input.name: normalization.to_input(pixels, model_input)}


def _fitted(image: Image.Image, model_input: Input, resize: str, padding: Any) -> Array:
    """HWC values, at the input's size."""
    size, method = image_size(model_input, (image.height, image.width))[::-1], Image.Resampling.BILINEAR
    if resize == "crop":
        image = ImageOps.fit(image, size, method)
    elif resize == "letterbox":
        frame, padded = Frame.of(image.size, size, resize), Image.new(image.mode, size, padding)
        padded.paste(image.resize((int(frame.width), int(frame.height)), method), (int(frame.left), int(frame.top)))
        image = padded
    return np.atleast_3d(np.asarray(image.resize(size, method)))
