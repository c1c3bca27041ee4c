"""Pools, over pixels or over channels."""

from qcompiler.backend import Node, Scale, Window
from qcompiler.backends.tflite.ops.weighted import window_objection, window_options
from qcompiler.backends.tflite.program import FUSABLE, Emitter, activation
from qcompiler.backends.tflite.table import INTEGER, lowers
from qcompiler.backends.tflite.versions import Versions, declare


def _pool_objection(node: Node) -> str | None:
    window = Window.of(node)
    if node.attr("ceil_mode") or window.spans != window.kernel or len(node.outputs) > 1:
        return f"{node.op} has no ceil_mode, dilations or indices"
    if node.attr("count_include_pad") and window.padding() != "VALID":
        return "AveragePool leaves padding out of the count"
    return window_objection(node)


@lowers(
    "MaxPool",
    "AveragePool",
    precisions=INTEGER,
    scale=Scale.SAME,
    channels_last=True,
    objects=_pool_objection,
    fuses=FUSABLE,
)
def pool(out: Emitter, node: Node) -> None:
    height, width = Window.of(node).kernel
    options = window_options(node) | {"FilterHeight": height, "FilterWidth": width}
    code = "MAX_POOL_2D" if node.op == "MaxPool" else "AVERAGE_POOL_2D"
    out.add(code, node.inputs, node.outputs, "Pool2D", FusedActivationFunction=activation(node), **options)


def _lrn_objection(node: Node) -> str | None:
    return None if node.output.rank == 4 and node.attr("size") % 2 else "LRN takes an image and an odd size"


@lowers("LRN", objects=_lrn_objection, channels_last=True)
def local_response(out: Emitter, node: Node) -> None:
    size = node.attr("size")
    options = {"Radius": size // 2, "Bias": node.attr("bias"), "Alpha": node.attr("alpha") / size}
    table = "LocalResponseNormalization"
    out.add("LOCAL_RESPONSE_NORMALIZATION", node.inputs, node.outputs, table, Beta=node.attr("beta"), **options)


declare("AVERAGE_POOL_2D MAX_POOL_2D", Versions(2, 3))
