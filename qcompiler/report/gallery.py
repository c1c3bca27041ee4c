"""The worst samples, as the HTML page draws them. Their pictures are the user's data, so no other report holds them."""

import base64
import colorsys
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from qcompiler.data.images import only_picture
from qcompiler.data.inputs import Input
from qcompiler.ir import Array
from qcompiler.report.compilation import Compilation

_SIDE = 320
_GOLDEN_RATIO = 0.618034  # steps of hue that keep neighbouring classes apart
_MASK_OPACITY = 150


def gallery(compilation: Compilation) -> list[dict[str, Any]]:
    task, context = compilation.validation.task, compilation.context
    picture = only_picture(context.data.model_inputs)
    return [
        {
            "name": sample.name,
            "picture": picture and _thumbnail(sample.inputs[picture.name], picture, context.options.bgr),
            "source": _view(sample.source),
            "file": _view(sample.file),
        }
        for sample in (task.worst if task else ())
        if sample.source or sample.file
    ]


def _view(shown: Mapping[str, Any]) -> dict[str, Any]:
    lines, mask = [str(line) for line in shown.get("lines", ())], shown.get("mask")
    boxes = [_box(box) for box in shown.get("boxes", ())]
    return {"lines": lines, "boxes": boxes, "mask": None if mask is None else _overlay(np.asarray(mask))}


def _thumbnail(values: Array, model_input: Input, bgr: bool) -> dict[str, Any]:
    """Arrays come with no word of their scaling, so the darkest value is drawn black and the brightest white."""
    assert model_input.channel_axis is not None
    pixels = np.nan_to_num(np.moveaxis(values, model_input.channel_axis, -1).astype(np.float64), posinf=0, neginf=0)
    pixels = pixels.reshape(-1, *pixels.shape[-3:])[0]
    pixels = pixels[..., [2, 1, 0] if bgr else [0, 1, 2]] if pixels.shape[-1] >= 3 else pixels[..., 0]
    image = Image.fromarray(np.rint(255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)).astype(np.uint8))
    image.thumbnail((_SIDE, _SIDE))
    return {"width": image.width, "height": image.height, "data": _data_address(image, "jpeg")}


def _overlay(mask: Array) -> str:
    """Class 0, by custom the background, is left clear."""
    palette = np.array([(*_colour(number), _MASK_OPACITY * bool(number)) for number in range(256)], np.uint8)
    image = Image.fromarray(palette[mask.astype(np.uint8)])
    image.thumbnail((_SIDE, _SIDE), Image.Resampling.NEAREST)
    return _data_address(image, "png")


def _colour(number: int) -> list[int]:
    return [round(255 * part) for part in colorsys.hsv_to_rgb(number * _GOLDEN_RATIO % 1, 0.85, 1)]


def _box(box: Mapping[str, Any]) -> dict[str, Any]:
    colour = "#" + bytes(_colour(box.get("class", 0))).hex()
    return {"corners": list(map(float, box["corners"])), "colour": colour, "text": str(box.get("text", ""))}


def _data_address(image: Image.Image, kind: str) -> str:
    image.save(stored := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(stored.getvalue()).decode()}"
