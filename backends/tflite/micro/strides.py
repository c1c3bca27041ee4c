"""An Ethos-U55 strides by at most 3. Past that, Vela aborts on a padded or grouped convolution and unrolls others."""

import numpy as np

from qcompiler.backend import Array
from qcompiler.backends.tflite.ops.weighted import PADDINGS
from qcompiler.backends.tflite.program import Operator, Slot
from qcompiler.backends.tflite.respelling import Speller, folded_blocks
from qcompiler.backends.tflite.versions import operand

WIDEST_STRIDE = 3


def convolve_blocks(out: Speller, conv: Operator) -> Slot | None:
    """Each stride of pixels becomes one pixel, and so does each stride of taps. The stride is then 1."""
    x, weights, y = operand(conv), operand(conv, 1), conv.outputs[0]
    strides = np.array([conv.options["StrideH"], conv.options["StrideW"]])
    if strides.max() <= WIDEST_STRIDE or weights.data is None:
        return None
    dilations = np.array([conv.options["DilationHFactor"], conv.options["DilationWFactor"]])
    spans = (np.array(weights.shape[1:3]) - 1) * dilations + 1
    blocks, travel = -(-spans // strides), (np.array(y.shape[1:3]) - 1) * strides
    before = np.maximum(travel + spans - x.shape[1:3], 0) // 2 * (conv.options["Padding"] == PADDINGS["SAME"])
    image = _fitted(out, x, before.tolist(), (travel + blocks * strides).tolist())
    image = folded_blocks(out, image, *strides.tolist())

    filters = weights.shape[0]
    taps = np.zeros((filters, *(blocks * strides), x.shape[-1]), weights.dtype)
    taps[:, : spans[0] : dilations[0], : spans[1] : dilations[1]] = _ungrouped(weights.data, x.shape[-1])
    taps = taps.reshape(filters, blocks[0], strides[0], blocks[1], -1).swapaxes(2, 3).reshape(filters, *blocks, -1)
    options = dict.fromkeys(("StrideH", "StrideW", "DilationHFactor", "DilationWFactor"), 1)
    kernel = out.const(taps, weights.dtype, weights.quant)
    return out.again([image, kernel, conv.inputs[2]], out.like(y), Padding=PADDINGS["VALID"], **options)


def _ungrouped(weights: Array, channels: int) -> Array:
    """With zeros for the channels of the other groups."""
    filters, groups = len(weights), channels // weights.shape[-1]
    own = (np.arange(filters) * groups // filters)[:, None] == np.arange(channels) * groups // channels
    return np.where(own[:, None, None], np.tile(weights, groups), 0)


def _fitted(out: Speller, x: Slot, before: list[int], size: list[int]) -> Slot:
    """The image with these pads before it, then padded or cropped at its ends to this height and width."""
    after = np.maximum(np.subtract(size, before) - x.shape[1:3], 0)
    pads = np.array([(0, 0), *zip(before, after), (0, 0)])
    if pads.any():
        x = out.add("PAD", [x, out.const(pads)], out.like(x, shape=tuple((x.shape + pads.sum(1)).tolist())), "Pad")
    shape = (x.shape[0], *size, x.shape[-1])
    if x.shape == shape:
        return x
    return out.add("SLICE", [x, out.const([0] * 4), out.const(shape)], out.like(x, shape=shape), "Slice")
