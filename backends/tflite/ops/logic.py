"""Comparisons, boolean operators, selection and casts."""

import numpy as np

from qcompiler.backend import Node, Precision, Quant, Scale, Tensor
from qcompiler.backends.tflite.ops.movement import MOVES
from qcompiler.backends.tflite.program import Emitter, Slot
from qcompiler.backends.tflite.table import COPYABLE, INTEGER, NUMBERS, lowers, types
from qcompiler.backends.tflite.versions import Versions, declare

_COMPARISONS = {
    "Equal": "EQUAL",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL",
}
_LOGICAL = {"And": "LOGICAL_AND", "Not": "LOGICAL_NOT", "Or": "LOGICAL_OR", "Xor": "NOT_EQUAL"}
_CASTABLE = COPYABLE | types("uint16 uint32")
_WHOLE_NUMBERS = {Precision.INT8: Quant.of(1, 0, np.int8), Precision.INT16: Quant.of(1, 0, np.int16)}


@lowers(
    *_COMPARISONS, precisions=INTEGER, scale=Scale.SAME, dtypes=NUMBERS, max_rank=4, risk="rounding changes its answers"
)
def compare(out: Emitter, node: Node) -> None:
    # The quantized kernels abort or err at many scales. On one scale, codes compare as their values do.
    operands = [out.codes(tensor) if tensor.quant else tensor for tensor in node.inputs]
    out.add(_COMPARISONS[node.op], operands, node.outputs)


@lowers(*_LOGICAL, dtypes=types("bool"), max_rank=4)
def logical(out: Emitter, node: Node) -> None:
    out.add(_LOGICAL[node.op], node.inputs, node.outputs)


@lowers("Where", **MOVES, dtypes=COPYABLE, max_rank=4)
def where(out: Emitter, node: Node) -> None:
    out.add("SELECT_V2", node.inputs, node.outputs)


def _cast_objection(node: Node) -> str | None:
    return None if node.output.dtype in _CASTABLE else f"CAST cannot make {node.output.dtype}"


def _quantized_cast_objection(node: Node) -> str | None:
    source = node.inputs[0].dtype
    if source.kind == "f":
        return "it reads real numbers"
    return None if node.precision is Precision.INT16 or np.can_cast(source, np.int8) else f"{source} does not fit int8"


@lowers(
    "Cast",
    precisions=INTEGER,
    uint8=False,
    dtypes=_CASTABLE,
    fixed=_WHOLE_NUMBERS,
    objects=_cast_objection,
    objects_quantized=_quantized_cast_objection,
    risk="whole numbers may not fit",
)
def cast(out: Emitter, node: Node) -> None:
    x: Tensor | Slot = node.inputs[0]
    if node.output.quant and not np.can_cast(x.dtype, node.output.stored_dtype):  # saturate, as QUANTIZE does
        x = out.int32(node.inputs[0])
        for code, limit in zip(("MAXIMUM", "MINIMUM"), node.output.quant.bounds):
            x = out.add(code, [x, out.const(limit)], [out.temporary(node.output, np.int32)], "MaximumMinimum")
    out.add("CAST", [x], node.outputs)


@lowers("BitCast", dtypes=_CASTABLE - types("bool"), objects=_cast_objection)
def bitcast(out: Emitter, node: Node) -> None:
    out.add("BITCAST", node.inputs, node.outputs)


_CAST_VERSIONS = {"uint32": 2, "int8": 3, "uint16": 4, "float16": 5}
declare(
    "CAST",
    Versions(int8=3, types=_CAST_VERSIONS, special=lambda operator: _CAST_VERSIONS.get(operator.outputs[0].dtype.name)),
)
