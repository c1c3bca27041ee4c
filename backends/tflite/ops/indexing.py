"""Ops that read, write or make indices."""

import numpy as np

from qcompiler.backend import Node, integers
from qcompiler.backends.tflite.ops.movement import MOVES
from qcompiler.backends.tflite.program import Emitter, Slot
from qcompiler.backends.tflite.table import COPYABLE, lowers, types
from qcompiler.backends.tflite.versions import Versions, declare


def _gather_objection(node: Node) -> str | None:
    safe = node.marks.get("_wrapped") or integers.is_position(node.inputs[1])
    return None if safe else "GATHER takes no negative index"


@lowers("Gather", **MOVES, dtypes=COPYABLE, objects=_gather_objection)
def gather(out: Emitter, node: Node) -> None:
    x, indices = node.inputs
    out.add("GATHER", [x, out.int32(indices)], node.outputs, "Gather", Axis=node.attr("axis") % x.rank)


def _scatter_objection(node: Node) -> str | None:
    return None if node.marks.get("_into_zeros") else "SCATTER_ND only adds its updates to zeros"


@lowers("ScatterND", dtypes=types("float32 int32 int64"), objects=_scatter_objection)
def scatter(out: Emitter, node: Node) -> None:
    zeros, indices, updates = node.inputs
    out.add("SCATTER_ND", [out.int32(indices), updates, out.shape(zeros)], node.outputs)


def _nonzero_objection(node: Node) -> str | None:
    return None if node.inputs[0].rank else "WHERE takes no scalar"


@lowers("NonZero", dtypes=types("bool"), objects=_nonzero_objection)
def nonzero(out: Emitter, node: Node) -> None:
    result = out.slot(node.output)
    rows = Slot(f"{result.name}/rows", result.dtype, result.shape[::-1], (-1, result.shape[0]))
    out.add("WHERE", node.inputs, [rows])
    out.add("TRANSPOSE", [rows, out.const([1, 0])], node.outputs, "Transpose")


def _range_objection(node: Node) -> str | None:
    start, limit, delta = node.inputs
    counts = start.scalar == 0 and delta.scalar == 1 and (node.marks.get("_counts") or integers.is_position(limit))
    return None if counts and limit.dtype == np.int32 else "RANGE fails where ONNX gives an empty tensor"


@lowers("Range", dtypes=None, objects=_range_objection)
def count(out: Emitter, node: Node) -> None:
    out.add("RANGE", node.inputs, node.outputs)


declare("GATHER", Versions(int8=2, int16=4, types={"bool": 3}, recent_types=("float16",)))
