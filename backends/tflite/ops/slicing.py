"""Ops that take parts of a tensor."""

import numpy as np

from qcompiler.backend import Node, Tensor, ops
from qcompiler.backends.tflite.ops.movement import MOVES
from qcompiler.backends.tflite.program import Emitter, Slot
from qcompiler.backends.tflite.table import COPYABLE, constant_settings, lowers, types
from qcompiler.backends.tflite.versions import Versions, declare

_FAR = 2**30  # past the end of any axis, and safe to add a size to


def _split_objection(node: Node) -> str | None:
    sizes = {tensor.dims[node.attr("axis")] for tensor in node.outputs}
    even = len(sizes) == 1 and isinstance(sizes.pop(), int)
    return None if even and 2 <= len(node.outputs) <= 4 else "SPLIT makes two to four equal parts"


@lowers("Split", **MOVES, dtypes=types("float32 int8 uint8 int16 int32"), max_rank=6, objects=_split_objection)
def split(out: Emitter, node: Node) -> None:
    axis = out.const(node.attr("axis") % node.output.rank)
    out.add("SPLIT", [axis, node.inputs[0]], node.outputs, "Split", NumSplits=len(node.outputs))


def _sliced_axes(node: Node) -> list[int]:
    axes = node.input(3)
    return [axis % node.output.rank for axis in (axes.ints if axes else range(node.inputs[1].extent(0)))]


def _slice_objection(node: Node) -> str | None:
    return None if _sliced_axes(node) else "it slices no axis"


@lowers("Slice", **MOVES, dtypes=COPYABLE, max_rank=5, objects=_slice_objection)
def slice_(out: Emitter, node: Node) -> None:
    x = node.inputs[0]
    if constant_settings(node):
        given = zip((node.inputs[1], node.inputs[2], node.input(4)), (0, _FAR, 1))
        bounds = [_for_every_axis(out, node, tensor, default) for tensor, default in given]
    else:
        ranges = ops.slice_ranges(node)
        spans = [ranges.get(axis, slice(0, _FAR, 1)) for axis in range(x.rank)]
        if x.is_static and all(span.step == 1 for span in spans):
            begin = [span.indices(size)[0] for span, size in zip(spans, x.static_shape)]
            out.add("SLICE", [x, out.const(begin), out.const(node.output.dims)], node.outputs, "Slice")
            return
        # XNNPACK takes an end of 0 for the end of the axis. It leaves strided slices alone.
        spans = [slice(0, 0, 2) if span.stop == 0 and span.step == 1 else span for span in spans]
        bounds = [out.const(row) for row in np.clip([[s.start, s.stop, s.step] for s in spans], -_FAR, _FAR).T]
    out.add("STRIDED_SLICE", [x, *bounds], node.outputs, "StridedSlice")


def _for_every_axis(out: Emitter, node: Node, given: Tensor | None, default: int) -> Slot:
    """ONNX lists bounds for some axes, in any order. TFLite takes one for each."""
    axes, rank = _sliced_axes(node), node.output.rank
    if given is None or given.value is not None:
        values = dict(zip(axes, given.ints if given else ()))
        return out.const(np.clip([values.get(axis, default) for axis in range(rank)], -_FAR, _FAR))
    bounds = out.slot(given)
    for code, limit in (("MINIMUM", _FAR), ("MAXIMUM", -_FAR)):
        bounds = out.add(code, [bounds, out.like(given, limit)], [out.temporary(given)], "MaximumMinimum")
    bounds = out.add("CAST", [bounds], [out.vector(len(axes))])
    if axes == list(range(rank)):
        return bounds
    choices = out.add("CONCATENATION", [bounds, out.const([default])], [out.vector(len(axes) + 1)], "Concatenation")
    picks = out.const([axes.index(axis) if axis in axes else len(axes) for axis in range(rank)])
    return out.add("GATHER", [choices, picks], [out.vector(rank)], "Gather")


declare("SLICE", Versions(int8=2, int16=4, ranks={5: 5}))
declare("SPLIT", Versions(int8=2, int16=4, data=1, types={"int32": 3}))
declare("STRIDED_SLICE", Versions(int8=2, types={"bool": 3}, ranks={5: 4}))
