"""Activation functions."""

import math
from typing import Any

import numpy as np

from qcompiler.backend import Array, Node, Precision, Quant, Ratio, Scale, Tensor, ops
from qcompiler.backends.tflite.ops.maths import SCALAR_BROADCAST_RANK, UNDELEGATED, look_up
from qcompiler.backends.tflite.program import Emitter, Slot
from qcompiler.backends.tflite.table import INT8, INTEGER, constant_settings, lowers
from qcompiler.backends.tflite.versions import Versions, declare

_Q15 = Quant.of(2**-15, 0, np.int16)
_UNIT = {Precision.INT8: Quant.of(1 / 256, -128, np.int8), Precision.INT16: _Q15}
_SIGNED_UNIT = {Precision.INT8: Quant.of(1 / 128, 0, np.int8), Precision.INT16: _Q15}
_LONGEST_INT8_ROW = 500
_INT16_REACH, _FLAT_BEYOND = 2**17, 16.0
_COARSEST_INT16_LOGIT = 4.99  # from a step of 5 the kernel overflows; one such step already leaves under 1%


@lowers("Sigmoid", precisions=INTEGER, fixed=_UNIT, max_rank=SCALAR_BROADCAST_RANK)
def sigmoid(out: Emitter, node: Node) -> None:
    out.add("LOGISTIC", [_within_reach(out, node.inputs[0])], node.outputs)


@lowers("Tanh", precisions=INTEGER, fixed=_SIGNED_UNIT, max_rank=SCALAR_BROADCAST_RANK)
def tanh(out: Emitter, node: Node) -> None:
    out.add("TANH", [_within_reach(out, node.inputs[0])], node.outputs)


def _within_reach(out: Emitter, x: Tensor) -> Tensor | Slot:
    """The int16 kernels overflow on huge inputs, so those are clamped to where the function is flat already."""
    if x.quant is None or x.quant.dtype != np.int16 or x.quant.bounds[1] < _INT16_REACH:
        return x
    flat = max(_FLAT_BEYOND, x.quant.step)
    raised = out.add("MAXIMUM", [x, out.like(x, -flat)], [out.temporary(x)], "MaximumMinimum")
    return out.add("MINIMUM", [raised, out.like(x, flat)], [out.temporary(x)], "MaximumMinimum")


@lowers(
    "HardSwish",
    precisions=INTEGER,
    ratio={Precision.INT8: Ratio(most=100)},
    cost=UNDELEGATED,
    max_rank=SCALAR_BROADCAST_RANK,
)
def hard_swish(out: Emitter, node: Node) -> None:
    if node.precision is Precision.INT16:
        look_up(out, node, lambda x: x * np.clip(x / 6 + 0.5, 0, 1))
    else:
        out.add("HARD_SWISH", node.inputs, node.outputs)


def _elu_objection(node: Node) -> str | None:
    return None if node.attr("alpha") == 1 else "ELU has no alpha"


@lowers("Elu", precisions=INT8, uint8=False, objects=_elu_objection)
def elu(out: Emitter, node: Node) -> None:
    out.add("ELU", node.inputs, node.outputs)


@lowers("LeakyRelu", precisions=INTEGER, ratio={Precision.INT8: Ratio(most=64, least=2**-8)})
def leaky_relu(out: Emitter, node: Node) -> None:
    out.add("LEAKY_RELU", node.inputs, node.outputs, "LeakyRelu", Alpha=node.attr("alpha"))


@lowers("Gelu", precisions=INTEGER, cost=UNDELEGATED, max_rank=SCALAR_BROADCAST_RANK)
def gelu(out: Emitter, node: Node) -> None:
    approximate = node.attr("approximate") == "tanh"
    if node.marks.get("_tabulated"):
        look_up(out, node, lambda x: x * (1 + _gelu_gate(x, approximate)) / 2)
    else:
        out.add("GELU", node.inputs, node.outputs, "Gelu", Approximate=approximate)


def _gelu_gate(x: Array, approximate: bool) -> Any:
    if approximate:
        return np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return np.vectorize(math.erf)(x / math.sqrt(2))


def _clamp_objection(node: Node) -> str | None:
    return constant_settings(node) or (None if node.output.is_float else "RELU takes no plain integers")


@lowers("Relu", "Clip", precisions=INTEGER, scale=Scale.SAME, dtypes=None, max_rank=5, objects=_clamp_objection)
def clamp(out: Emitter, node: Node) -> None:
    low, high = ops.clamp_bounds(node) or (-math.inf, math.inf)
    x: Tensor | Slot = node.inputs[0]
    if low == 0 and high in (6, math.inf):
        out.add("RELU6" if high == 6 else "RELU", [x], node.outputs)
        return
    if low > -math.inf:
        raised = out.temporary(node.output) if high < math.inf else node.output
        x = out.add("MAXIMUM", [x, out.like(node.output, low)], [raised], "MaximumMinimum")
    if high < math.inf or low == -math.inf:
        out.add("MINIMUM", [x, out.like(node.output, high)], node.outputs, "MaximumMinimum")


def _last_axis_only(node: Node) -> str | None:
    rank = node.output.rank
    return None if node.attr("axis") % rank == rank - 1 else f"{node.op} works along the last axis only"


def _long_rows(node: Node) -> str | None:
    length = node.output.dims[-1]
    if node.precision is Precision.INT16 or (isinstance(length, int) and length <= _LONGEST_INT8_ROW):
        return None
    return f"the reference int8 kernel can abort on rows longer than {_LONGEST_INT8_ROW}"


@lowers(
    "Softmax",
    precisions=INTEGER,
    fixed=_UNIT,
    max_rank=6,
    objects=_last_axis_only,
    objects_quantized=_long_rows,
    least_input_scale=1e-6,  # the reference kernel aborts near 1e-8
    cost={Precision.INT8: 30.0, Precision.FLOAT: 4.0},
)
def softmax(out: Emitter, node: Node) -> None:
    qparams = node.inputs[0].quant
    beta = min(1.0, _COARSEST_INT16_LOGIT / qparams.step) if qparams and qparams.dtype == np.int16 else 1.0
    out.add("SOFTMAX", node.inputs, node.outputs, "Softmax", Beta=beta)


declare("LOGISTIC TANH SOFTMAX RELU6", Versions(int8=2, int16=3))
declare("RELU", Versions(int8=2, int16=3, types={"uint8": 2}))
declare("GELU", Versions(int8=2, types={"uint8": 2}, recent_types=("int16",)))
declare("LEAKY_RELU", Versions(int8=1, int16=2))
