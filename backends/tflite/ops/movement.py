"""Ops that move elements or change how they are stored."""

from typing import Any

import numpy as np

from qcompiler.backend import Node, Scale, integers
from qcompiler.backends.tflite.program import Emitter, Operator, Slot
from qcompiler.backends.tflite.table import COPYABLE, INTEGER, lowers
from qcompiler.backends.tflite.versions import Versions, declare, operand

MOVES: dict[str, Any] = {"precisions": INTEGER, "scale": Scale.SAME}


@lowers("Convert", precisions=INTEGER)
def convert(out: Emitter, node: Node) -> None:
    out.add("QUANTIZE" if node.output.quant else "DEQUANTIZE", node.inputs, node.outputs)


@lowers("Shape", dtypes=None, objects=lambda node: "SHAPE takes no start or end" if node.attrs else None)
def shape(out: Emitter, node: Node) -> None:
    out.add("SHAPE", node.inputs, node.outputs, "Shape", OutType=4)


def _sizes(out: Emitter, node: Node) -> Slot:
    """The output's shape: a constant where it is known, or else the node's second input."""
    return out.const(node.output.dims) if node.output.is_static else out.int32(node.inputs[1])


def _reshape_objection(node: Node) -> str | None:
    return "RESHAPE cannot copy a size" if not node.output.is_static and integers.copied_axes(node) else None


@lowers("Reshape", **MOVES, dtypes=None, objects=_reshape_objection)
def reshape(out: Emitter, node: Node) -> None:
    out.add("RESHAPE", [node.inputs[0], _sizes(out, node)], node.outputs)


@lowers("Identity", **MOVES, dtypes=None)
def identity(out: Emitter, node: Node) -> None:
    out.add("RESHAPE", [node.inputs[0], out.shape(node.inputs[0])], node.outputs)


@lowers("Transpose", **MOVES, dtypes=COPYABLE, max_rank=6)
def transpose(out: Emitter, node: Node) -> None:
    out.add("TRANSPOSE", [node.inputs[0], out.const(node.attr("perm"))], node.outputs, "Transpose")


@lowers("Concat", **MOVES, dtypes=COPYABLE, max_rank=6)
def concat(out: Emitter, node: Node) -> None:
    out.add("CONCATENATION", node.inputs, node.outputs, "Concatenation", Axis=node.attr("axis") % node.output.rank)


def _expand_objection(node: Node) -> str | None:
    return None if node.output.is_static or node.marks.get("_whole") else "BROADCAST_TO takes the whole output shape"


@lowers("Expand", **MOVES, dtypes=COPYABLE, max_rank=8, objects=_expand_objection)
def expand(out: Emitter, node: Node) -> None:
    out.add("BROADCAST_TO", [node.inputs[0], _sizes(out, node)], node.outputs)


@lowers("Tile", **MOVES, dtypes=COPYABLE)
def tile(out: Emitter, node: Node) -> None:
    out.add("TILE", [node.inputs[0], out.int32(node.inputs[1])], node.outputs)


def _widens(operator: Operator) -> bool:
    return operand(operator).dtype.itemsize < operator.outputs[0].dtype.itemsize


def _per_channel(operator: Operator) -> int | None:
    quant = operand(operator).quant
    return 5 if quant and quant.axis is not None else None


declare("BROADCAST_TO", Versions(int8=3, int16=3, usual=2))
declare("CONCATENATION", Versions(int8=2, int16=3))
declare("DEQUANTIZE", Versions(int8=2, int16=3, types={"float16": 3}, special=_per_channel))
declare(
    "QUANTIZE",
    Versions(special=lambda operator: 2 if operator.outputs[0].dtype == np.int16 else None, recent_form=_widens),
)
declare("TILE", Versions(int8=3, recent_types=("int16",)))
declare("TRANSPOSE", Versions(int8=2, int16=5, types={"bool": 3}, ranks={5: 4, 6: 6}))
