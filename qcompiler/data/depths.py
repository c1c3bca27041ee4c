"""What a pixel's value is in an image of more than 8 bits, so that it is in the units of --mean and --std."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from qcompiler.data.image_files import opened
from qcompiler.data.inputs import Input
from qcompiler.options.table import Options
from qcompiler.support.errors import UsageError

BYTE_WHITE, WORD_WHITE = 255, 65535
_TWELVE_BIT_WHITE = 4095
_BRIGHTEST_UNIT = 2  # floats of 0..1 overshoot after sharpening or resampling
_LEAST_BYTE_FLAG = 16  # between the mean and deviation of 0..1 values and those of 0..255
_MOST_TIMES_WHITE = 4


class Depth(StrEnum):
    BYTE = "8-bit"
    WORD = "16-bit"
    WORD_COLOUR = "16-bit colour"  # of which Pillow keeps the top 8 bits
    FLOAT = "float"

    @staticmethod
    def of(image: Image.Image) -> "Depth":
        """Before it is decoded."""
        if image.mode == "F" or image.mode.startswith("I"):
            return Depth.FLOAT if image.mode == "F" else Depth.WORD
        png_words = image.format == "PNG" and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
        tiff_words = 16 in getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, ())
        return Depth.WORD_COLOUR if png_words or tiff_words else Depth.BYTE


@dataclass(frozen=True)
class Scale:
    """Pixels are the decoded values times `gain`, and run to `white`."""

    gain: float = 1
    white: float = BYTE_WHITE


TOP_BYTE = Scale(1 / 256)


def choose_scales(files: Sequence[Path], model_input: Input, options: Options) -> dict[Depth, Scale]:
    """One for all the images of a depth, so that a dark one stays dark."""
    spans: dict[Depth, tuple[float, float, Path]] = {}
    for file in files:
        with opened(file) as image:
            depth = Depth.of(image)
            values = np.asarray(0 if depth is Depth.BYTE else image.convert("RGB") if image.mode == "RGBA" else image)
        if not np.isfinite(values).all():
            raise UsageError(f"{file} holds NaN or infinity")
        low, high, first = spans.get(depth, (0, 0, file))
        spans[depth] = min(low, float(values.min())), max(high, float(values.max())), first
    scales = {depth: _scale(depth, *span, model_input, options) for depth, span in spans.items()}
    if len({scale.white for scale in scales.values()}) > 1:
        kinds = " and ".join(f"{depth} ({file})" for depth, (_, _, file) in spans.items())
        raise UsageError(f"the images are {kinds}, and one --mean and --std cannot suit both: give one kind")
    for depth, scale in scales.items():
        if scale.white != BYTE_WHITE and (options.pixel_input or options.consumer not in (None, "web")):
            raise UsageError(
                f"{'--pixel-input' if options.pixel_input else '--for'} is for pixels of 0..255, but {spans[depth][2]} "
                f"is {depth} and read up to {scale.white:g}: give --mean and --std for 0..255, or drop that flag"
            )
        check_units(options, scale.white)
    return scales


def _scale(depth: Depth, low: float, high: float, example: Path, model_input: Input, options: Options) -> Scale:
    if depth is Depth.BYTE:
        return Scale()
    peak = max(high, -low)
    if depth is Depth.FLOAT and peak <= _BRIGHTEST_UNIT:
        for_bytes = _largest_flag(options) >= _LEAST_BYTE_FLAG or model_input.dtype.kind != "f"
        return Scale(BYTE_WHITE) if for_bytes else Scale(white=1)
    if depth is Depth.WORD_COLOUR:
        if peak * 256 <= _TWELVE_BIT_WHITE:
            raise UsageError(
                f"{depth} images such as {example} are read to their top 8 bits, and these hardly use them: "
                "give them as arrays in an .npz"
            )
        return Scale(WORD_WHITE / BYTE_WHITE, WORD_WHITE) if in_deep_units(options) else Scale()
    if low >= 0 and peak <= BYTE_WHITE and not (depth is Depth.WORD and in_deep_units(options)):
        return Scale()
    if depth is Depth.FLOAT or low < 0 or peak > WORD_WHITE:
        return Scale(white=peak)
    if in_deep_units(options):
        return Scale(white=WORD_WHITE)
    if peak <= _TWELVE_BIT_WHITE:
        raise UsageError(
            f"the {depth} images such as {example} reach only {peak:g}, so scaled to 0..255 they would be black. "
            f"Give --mean and --std in their own units, such as --mean 0 --std {_TWELVE_BIT_WHITE}, or give arrays."
        )
    return TOP_BYTE


def _largest_flag(options: Options) -> float:
    return float(np.abs([*(options.mean or (0,)), *(options.std or (1,))]).max())


def in_deep_units(options: Options) -> bool:
    """Some models divide 8-bit pixels by 256."""
    return _largest_flag(options) > BYTE_WHITE + 1


def in_unit_range(options: Options) -> bool:
    """As torchvision's Normalize takes them."""
    return min(options.std or (1,)) < 1 or 0 < max(map(abs, options.mean or (0,))) < 1


def check_units(options: Options, white: float = BYTE_WHITE) -> None:
    """Refuse a --mean and --std that cannot be meant for pixels that run to `white`."""
    if in_unit_range(options) and white > _LEAST_BYTE_FLAG:
        flags = (("--mean", options.mean or (0,)), ("--std", options.std or (1,)))
        scaled = (f"{flag} " + ",".join(f"{v * white if abs(v) <= 1 else v:g}" for v in given) for flag, given in flags)
        raise UsageError(
            f"--mean and --std look like 0..1 units, but pixels are 0..{white:g}. "
            f"Multiply them by {white:g}: {' '.join(scaled)}"
        )
    if _largest_flag(options) > _MOST_TIMES_WHITE * max(white, BYTE_WHITE):
        raise UsageError(
            f"--mean and --std reach {_largest_flag(options):g}, as for 16-bit images, but pixels are 0..{white:g} "
            "here: give them in those units"
        )
