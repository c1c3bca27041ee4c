"""The forms of convolutions and dense layers that vendors' plugins take."""

import math
from dataclasses import replace

import numpy as np

from qcompiler.backend import Quant
from qcompiler.backends.tflite.ops.weighted import PADDINGS
from qcompiler.backends.tflite.program import Operator, Slot
from qcompiler.backends.tflite.respelling import Speller
from qcompiler.backends.tflite.versions import operand


def widen_bias(operator: Operator) -> None:
    """Vendors' plugins cut the bias of an int16 layer to int32, so it is kept that small.

    It is stored in int64 all the same, since LiteRT's own kernels add up in the type of the bias.
    """
    if operator.code in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED") and operator.outputs[0].dtype == np.int16:
        bias = operand(operator, 2)
        assert bias.data is not None and bias.quant is not None
        steps = Quant.of(bias.quant.scale, 0, np.int64, bias.quant.axis)
        operator.inputs[2] = replace(bias, dtype=steps.dtype, quant=steps, data=bias.data.astype(np.int64))


def depthwise_by_groups(out: Speller, conv: Operator) -> Slot | None:
    """Qualcomm's NPU takes only in a CONV_2D: strides that are unequal or dilated, and LiteRT's int64 bias.

    It takes a stride of 3 with several outputs for each channel, and gives noise.
    """
    x, weights, options = operand(conv), operand(conv, 1), conv.options
    down, across = options["StrideH"], options["StrideW"]
    dilated = options["DilationHFactor"] > 1 or options["DilationWFactor"] > 1
    widest = 1 if dilated else 2 if options["DepthMultiplier"] > 1 else math.inf
    plain = x.dtype != np.int16 and max(down, across) <= widest
    if (plain and down == across) or weights.data is None or weights.quant is None:
        return None
    if plain and x.shape[1] == 1:  # a 1-D convolution, for which any stride down will do
        return out.again(conv.inputs, out.like(conv.outputs[0]), StrideH=across)
    scales = weights.quant if weights.quant.axis is None else replace(weights.quant, axis=0)
    kernel = out.const(weights.data.transpose(3, 1, 2, 0), weights.dtype, scales)
    options = {name: value for name, value in options.items() if name != "DepthMultiplier"}
    return out.add("CONV_2D", [x, kernel, conv.inputs[2]], out.like(conv.outputs[0]), "Conv2D", **options)


def crop_afterward(out: Speller, conv: Operator) -> Slot | None:
    """Qualcomm's plugin works out a TRANSPOSE_CONV's SAME from its input's size, which holds only for whole strides."""
    weights, x, y = operand(conv, 1), operand(conv, 2), conv.outputs[0]
    sizes, strides = np.array(x.shape[1:3]), np.array([conv.options["StrideH"], conv.options["StrideW"]])
    if conv.options["Padding"] == PADDINGS["VALID"] or not (sizes % strides).any():
        return None
    shape = (y.shape[0], *((sizes - 1) * strides + weights.shape[1:3]).tolist(), y.shape[-1])
    whole = out.again([out.const(shape), *conv.inputs[1:]], out.like(y, shape=shape), Padding=PADDINGS["VALID"])
    begin = out.const(np.subtract(shape, y.shape) // 2)
    return out.add("SLICE", [whole, begin, out.const(y.shape)], out.like(y), "Slice")
