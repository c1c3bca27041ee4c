"""Reductions along axes."""

from typing import Any

from qcompiler.backend import Node, Scale, ops
from qcompiler.backends.tflite.program import Emitter
from qcompiler.backends.tflite.table import INTEGER, NUMBERS, constant_settings, lowers
from qcompiler.backends.tflite.versions import Versions, declare


def _reduce_objection(node: Node) -> str | None:
    return constant_settings(node) or (None if ops.reduced_axes(node) else "there is no axis to reduce")


def _reduction(op: str, code: str, **row: Any) -> None:
    @lowers(op, max_rank=6, objects=_reduce_objection, **row)
    def lower(out: Emitter, node: Node) -> None:
        inputs = (node.inputs[0], out.const(ops.reduced_axes(node)))
        out.add(code, inputs, node.outputs, "Reducer", KeepDims=bool(node.attr("keepdims")))


_reduction("ReduceMean", "MEAN", precisions=INTEGER)
_reduction("ReduceSum", "SUM", precisions=INTEGER, dtypes=NUMBERS)
_reduction("ReduceMax", "REDUCE_MAX", precisions=INTEGER, dtypes=NUMBERS, scale=Scale.SAME)
_reduction("ReduceMin", "REDUCE_MIN", precisions=INTEGER, dtypes=NUMBERS, scale=Scale.SAME)


declare("MEAN REDUCE_MAX REDUCE_MIN", Versions(2, 3))
declare("SUM", Versions(2))
