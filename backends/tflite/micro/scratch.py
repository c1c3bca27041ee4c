"""The scratch buffers that TFLite Micro's kernels ask for while an operator runs."""

import math
from enum import Enum, auto

import numpy as np

from qcompiler.backends.tflite.program import Operator
from qcompiler.backends.tflite.versions import operand

_ACCUMULATORS = {"MEAN": 4, "SUM": 4, "TRANSPOSE_CONV": 8}  # bytes for each element of the output
_HELIUM_CHANNELS = 124  # of a depthwise convolution, which it takes in blocks
_FEWEST_REVERSED_CHANNELS = 17


class Kernels(Enum):
    REFERENCE = auto()
    PLAIN = auto()  # CMSIS-NN in portable C, as on a Cortex-M0 or M3
    DSP = auto()  # on a Cortex-M4, M7 or M33
    HELIUM = auto()  # on a Cortex-M55 or M85


# The kernels that keep an int32 for each channel of the output.
_CHANNEL_SUMS = {"AVERAGE_POOL_2D": Kernels.DSP, "BATCH_MATMUL": Kernels.HELIUM, "FULLY_CONNECTED": Kernels.HELIUM}


def scratch_bytes(operator: Operator, kernels: Kernels) -> list[int]:
    """The size of each buffer."""
    code, y = operator.code, operator.outputs[0]
    if kernels is Kernels.REFERENCE or y.quant is None:
        return _accumulators(operator)
    helium = kernels is Kernels.HELIUM
    if code == "CONV_2D":
        return [0 if _is_pointwise(operator) else _columns(operator, helium)]
    if code == "DEPTHWISE_CONV_2D" and kernels is not Kernels.PLAIN:
        return [_depthwise(operator, helium)]
    if code == "TRANSPOSE_CONV" and y.dtype == np.int8:
        return _transposed(operator, helium)
    return [4 * y.shape[-1]] if _CHANNEL_SUMS.get(code) is kernels else _accumulators(operator)


def _accumulators(operator: Operator) -> list[int]:
    return [math.prod(operator.outputs[0].shape) * _ACCUMULATORS.get(operator.code, 0)]


def _is_pointwise(conv: Operator) -> bool:
    x, weights = operand(conv), operand(conv, 1)
    undilated = conv.options["DilationHFactor"] == conv.options["DilationWFactor"] == 1
    return x.dtype == np.int8 and undilated and weights.shape[1:] == (1, 1, x.shape[-1])


def _columns(conv: Operator, helium: bool) -> int:
    """Windows of the input, laid out as columns: two in int16, or with Helium four in the input's own type."""
    x = operand(conv, 2 if conv.code == "TRANSPOSE_CONV" else 0)
    length = math.prod(operand(conv, 1).shape[1:3]) * x.shape[-1]
    if helium:
        return 4 * 16 * math.ceil(length * x.dtype.itemsize / 16)
    return 2 * 2 * 4 * math.ceil(length / 4)


def _depthwise(conv: Operator, helium: bool) -> int:
    x, (_, height, width, channels) = operand(conv), operand(conv, 1).shape
    if not helium:
        return 2 * height * width * channels
    return 4 * height * width * _HELIUM_CHANNELS if x.dtype == np.int8 else 8 * height * width * channels + 8


def _transposed(conv: Operator, helium: bool) -> list[int]:
    """A convolution with a reversed copy of the weights, or else a rolling buffer of rows."""
    weights, x, y = operand(conv, 1), operand(conv, 2), conv.outputs[0]
    stride = max(conv.options["StrideH"], conv.options["StrideW"])
    if stride <= 2 and x.shape[-1] >= _FEWEST_REVERSED_CHANNELS:
        return [_columns(conv, helium), math.prod(weights.shape)]
    height, width = (max(size, stride) for size in weights.shape[1:3])
    return [4 * ((x.shape[2] - 1) * conv.options["StrideW"] + width) * height * y.shape[-1]]
