"""Pools. LRN has no row, since its reference kernel leaves the last channel out of each window."""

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


declare("AVERAGE_POOL_2D MAX_POOL_2D", Versions(int8=2, int16=3))
