"""Reductions, scans and selections along axes."""

from typing import Any

import numpy as np

from qcompiler.backend import Node, Precision, Ratio, Scale, ops
from qcompiler.backends.tflite.program import Emitter, Operator
from qcompiler.backends.tflite.table import INTEGER, NUMBERS, constant_settings, lowers, types
from qcompiler.backends.tflite.versions import Versions, declare, operand

# Where terms cancel, the output's scale could be so fine that rescaling to it overflows 32 bits.
_SUM_RATIO = {Precision.INT8: Ratio(most=2**22), Precision.INT16: Ratio(most=2**14)}
_MOST_AVERAGED_AXES = 4


def _reduce_objection(node: Node) -> str | None:
    if cause := constant_settings(node):
        return cause
    count = len(ops.reduced_axes(node))
    if count > _MOST_AVERAGED_AXES and node.op in ("ReduceMean", "ReduceSum"):
        return f"older kernels crash on more than {_MOST_AVERAGED_AXES} axes"
    return None if count else "there is no axis to reduce"


def _reduction(op: str, code: str, **row: Any) -> None:
    @lowers(op, max_rank=6, objects=_reduce_objection, **row)
    def lower(out: Emitter, node: Node) -> None:
        inputs = (node.inputs[0], out.const(ops.reduced_axes(node)))
        out.add(code, inputs, node.outputs, "Reducer", KeepDims=bool(node.attr("keepdims")))


_reduction("ReduceMean", "MEAN", precisions=INTEGER, ratio=_SUM_RATIO)
_reduction("ReduceSum", "SUM", precisions=INTEGER, dtypes=NUMBERS, ratio=_SUM_RATIO)
_reduction("ReduceMax", "REDUCE_MAX", precisions=INTEGER, dtypes=NUMBERS, scale=Scale.SAME)
_reduction("ReduceMin", "REDUCE_MIN", precisions=INTEGER, dtypes=NUMBERS, scale=Scale.SAME)
_reduction("ReduceProd", "REDUCE_PROD", dtypes=NUMBERS)


def _arg_objection(node: Node) -> str | None:
    plain = not node.attr("keepdims") and not node.attr("select_last_index")
    return None if plain else "ARG_MAX drops its axis and gives the first of equals"


@lowers("ArgMax", "ArgMin", precisions=INTEGER, dtypes=types("float32 int32"), objects=_arg_objection)
def arg_extremum(out: Emitter, node: Node) -> None:
    x = node.inputs[0]
    inputs = (out.codes(x) if x.stored_dtype == np.int16 else x, out.const([node.attr("axis") % x.rank]))
    out.add("ARG_MAX" if node.op == "ArgMax" else "ARG_MIN", inputs, node.outputs, node.op, OutputType=4)


def _top_k_objection(node: Node) -> str | None:
    rank = node.inputs[0].rank
    plain = node.attr("largest") and node.attr("axis") % rank == rank - 1
    return None if plain else "TOPK_V2 takes the largest along the last axis"


@lowers(
    "TopK", precisions=INTEGER, scale=Scale.SAME, dtypes=NUMBERS, objects=_top_k_objection, risk="rounding makes ties"
)
def top_k(out: Emitter, node: Node) -> None:
    places = out.temporary(node.outputs[1], np.int32)
    out.add("TOPK_V2", [node.inputs[0], out.int32(node.inputs[1])], [node.output, places])
    if node.wants(1):
        out.add("CAST", [places], [node.outputs[1]])


@lowers("CumSum", dtypes=NUMBERS)
def cumulative_sum(out: Emitter, node: Node) -> None:
    options = {"Exclusive": bool(node.attr("exclusive")), "Reverse": bool(node.attr("reverse"))}
    out.add("CUMSUM", [node.inputs[0], out.int32(node.inputs[1])], node.outputs, "Cumsum", **options)


def _rescales_int8(operator: Operator) -> bool:
    return operand(operator).dtype == np.int8 and operand(operator).quant is not None


declare("MEAN REDUCE_MAX REDUCE_MIN TOPK_V2", Versions(int8=2, int16=3))
declare("ARG_MAX ARG_MIN", Versions(int8=2))
declare("SUM", Versions(int8=2, recent_types=("int16",), recent_form=_rescales_int8))
