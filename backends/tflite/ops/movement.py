"""Ops that move elements or change how they are stored."""

from typing import Any

import numpy as np

from qcompiler.backend import Node, Scale, ops
from qcompiler.backends.tflite.program import Emitter
from qcompiler.backends.tflite.table import COPYABLE, INTEGER, constant_settings, lowers, types
from qcompiler.backends.tflite.versions import Versions, declare, operand

MOVES: dict[str, Any] = {"precisions": INTEGER, "scale": Scale.SAME}


@lowers("Convert", precisions=INTEGER)
def convert(out: Emitter, node: Node) -> None:
    out.add("QUANTIZE" if node.output.quant else "DEQUANTIZE", node.inputs, node.outputs)


@lowers("Cast", dtypes=COPYABLE)
def cast(out: Emitter, node: Node) -> None:
    out.add("CAST", node.inputs, node.outputs)


@lowers("Shape", dtypes=None, objects=lambda node: "SHAPE takes no start or end" if node.attrs else None)
def shape(out: Emitter, node: Node) -> None:
    out.add("SHAPE", node.inputs, node.outputs, "Shape", OutType=4)


def _reshape_objection(node: Node) -> str | None:
    sizes = node.inputs[1]
    copies = sizes.value is not None and 0 in sizes.ints and not node.attr("allowzero") and not node.output.is_static
    return "RESHAPE cannot copy a size" if copies else None


@lowers("Reshape", **MOVES, dtypes=None, objects=_reshape_objection)
def reshape(out: Emitter, node: Node) -> None:
    sizes = out.const(node.output.dims) if node.output.is_static else out.int32(node.inputs[1])
    out.add("RESHAPE", [node.inputs[0], sizes], node.outputs)


@lowers("Identity", **MOVES, dtypes=None)
def identity(out: Emitter, node: Node) -> None:
    x = node.inputs[0]
    if x.is_static:
        sizes = out.const(x.dims)
    else:
        sizes = out.const(np.zeros(x.rank))
        sizes.data = None
        out.add("SHAPE", [x], [sizes], "Shape", OutType=2)
    out.add("RESHAPE", [x, sizes], node.outputs)


@lowers("Transpose", **MOVES, dtypes=COPYABLE, max_rank=6)
def transpose(out: Emitter, node: Node) -> None:
    out.add("TRANSPOSE", [node.inputs[0], out.const(node.attr("perm"))], node.outputs, "Transpose")


@lowers("Concat", **MOVES, dtypes=COPYABLE, max_rank=6)
def concat(out: Emitter, node: Node) -> None:
    out.add("CONCATENATION", node.inputs, node.outputs, "Concatenation", Axis=node.attr("axis") % node.output.rank)


def _split_objection(node: Node) -> str | None:
    sizes = {tensor.extent(node.attr("axis")) for tensor in node.outputs}
    return None if len(sizes) == 1 and 2 <= len(node.outputs) <= 4 else "SPLIT makes two to four equal parts"


@lowers("Split", **MOVES, dtypes=types("float32 int8 uint8 int16 int32"), max_rank=6, objects=_split_objection)
def split(out: Emitter, node: Node) -> None:
    axis = out.const(node.attr("axis") % node.output.rank)
    out.add("SPLIT", [axis, node.inputs[0]], node.outputs, "Split", NumSplits=len(node.outputs))


@lowers("Slice", **MOVES, dtypes=COPYABLE, max_rank=5, objects=constant_settings)
def slice_(out: Emitter, node: Node) -> None:
    x, ranges = node.inputs[0], ops.slice_ranges(node)
    spans = [ranges.get(axis, slice(0, 2**31 - 1, 1)) for axis in range(x.rank)]
    if x.is_static and all(span.step == 1 for span in spans):
        begin = [span.indices(size)[0] for span, size in zip(spans, x.static_shape)]
        out.add("SLICE", [x, out.const(begin), out.const(node.output.dims)], node.outputs, "Slice")
        return
    bounds = np.clip([[span.start, span.stop, span.step] for span in spans], -(2**30), 2**30).T
    out.add("STRIDED_SLICE", [x, *map(out.const, bounds)], node.outputs, "StridedSlice")


declare("CONCATENATION", Versions(2, 3))
declare("DEQUANTIZE", Versions(2, 3, special=lambda operator: 3 if operand(operator).dtype == np.float16 else None))
declare("SLICE", Versions(2, 4))
declare("SPLIT", Versions(2, 4, data=1))
declare("STRIDED_SLICE", Versions(2))
declare("TRANSPOSE", Versions(2, 5))
