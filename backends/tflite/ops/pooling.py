"""Pools and resizing."""

from typing import Any

from qcompiler.backend import Node, Precision, Scale, Window
from qcompiler.backends.tflite.ops.weighted import window_objection, window_options
from qcompiler.backends.tflite.program import FUSABLE, Emitter, activation
from qcompiler.backends.tflite.table import INTEGER, lowers
from qcompiler.backends.tflite.versions import Versions, declare

_ROW: dict[str, Any] = {"precisions": INTEGER, "scale": Scale.SAME, "channels_last": True}


def _pool_objection(node: Node) -> str | None:
    window = Window.of(node)
    if node.attr("ceil_mode") or set(window.dilations) != {1} or len(node.outputs) > 1:
        return f"{node.op} has no ceil_mode, dilations or indices"
    if node.attr("count_include_pad") and window.padding() != "VALID":
        return "AveragePool leaves padding out of the count"
    return window_objection(node)


@lowers("MaxPool", "AveragePool", **_ROW, objects=_pool_objection, fuses=FUSABLE)
def pool(out: Emitter, node: Node) -> None:
    height, width = Window.of(node).kernel
    options = window_options(node) | {"FilterHeight": height, "FilterWidth": width}
    code = "MAX_POOL_2D" if node.op == "MaxPool" else "AVERAGE_POOL_2D"
    out.add(code, node.inputs, node.outputs, "Pool2D", FusedActivationFunction=activation(node), **options)


def _resize_flags(node: Node) -> dict[str, bool] | None:
    """The operator's options, if it computes the same as this Resize."""
    x, y, mode = node.inputs[0], node.output, node.attr("coordinate_transformation_mode")
    if x.rank != 4 or x.dims[:2] != y.dims[:2] or node.attr("antialias") or node.attr("axes"):
        return None
    scales = node.input(2)
    pairs = [(x.extent(axis), y.extent(axis)) for axis in (2, 3)]
    if (
        scales
        and scales.array.size
        and any(abs(a * float(s) - b) > 1e-6 * b for (a, b), s in zip(pairs, scales.array[2:]))
    ):
        return None
    if mode == "pytorch_half_pixel" and all(b > 1 for _, b in pairs):
        mode = "half_pixel"
    if node.attr("mode") == "nearest":
        exact = (mode, node.attr("nearest_mode")) == ("asymmetric", "floor") and all(b % a == 0 for a, b in pairs)
        return {} if exact else None
    flags = {"asymmetric": {}, "half_pixel": {"HalfPixelCenters": True}, "align_corners": {"AlignCorners": True}}
    return flags.get(mode) if node.attr("mode") == "linear" else None


def _resize_objection(node: Node) -> str | None:
    return "no operator resizes in this mode" if _resize_flags(node) is None else None


@lowers("Resize", **_ROW, objects=_resize_objection, cost={Precision.INT8: 2})
def resize(out: Emitter, node: Node) -> None:
    nearest = node.attr("mode") == "nearest"
    code, table = (
        ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor") if nearest else ("RESIZE_BILINEAR", "ResizeBilinear")
    )
    mode = node.attr("coordinate_transformation_mode")
    flags = {"HalfPixelCenters": "half_pixel" in mode, "AlignCorners": mode == "align_corners"}
    out.add(code, [node.inputs[0], out.const(node.output.dims[1:3])], node.outputs, table, **flags)


declare("AVERAGE_POOL_2D MAX_POOL_2D", Versions(2, 3))
declare("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", Versions(2, 4))
