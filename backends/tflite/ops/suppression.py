"""Non-maximum suppression."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from qcompiler.backend import Node
from qcompiler.backends.tflite.program import Emitter, Slot
from qcompiler.backends.tflite.table import lowers

_MOST_RESERVED = 2**16  # a limit above this stands for "all", and is not worth a buffer of its size


def _objection(node: Node) -> str | None:
    if node.attr("center_point_box") or node.inputs[1].dims[:2] != (1, 1):
        return "NON_MAX_SUPPRESSION takes the corner boxes of one image and one class"
    return None


def _scratch(out: Emitter, shape: tuple[int, ...], dtype: DTypeLike = np.int32) -> Slot:
    return replace(out.vector(1, dtype), shape=shape)


def _list(out: Emitter, dtype: DTypeLike = np.int32) -> Slot:
    """A vector whose length depends on the data."""
    return replace(out.vector(1, dtype), signature=(-1,))


def _reshape(out: Emitter, x: Slot, sizes: tuple[int, ...]) -> Slot:
    """At most one size is -1, which is as dynamic as `x`."""
    shape = np.empty(x.shape, np.bool_).reshape(sizes).shape
    result = _scratch(out, shape, x.dtype)
    result.signature = sizes if x.signature and -1 in sizes else None
    return out.add("RESHAPE", [x, out.const(sizes)], [result])


def _limit(out: Emitter, node: Node, scores: Slot) -> Slot:
    limit, boxes = node.input(2), node.inputs[1].dims[2]
    if limit is None or limit.value is not None:
        most = max(limit.ints[0], 0) if limit else 0
        if isinstance(boxes, int) or most <= _MOST_RESERVED:
            return out.const(min(most, boxes) if isinstance(boxes, int) else most)
    count = out.add("SHAPE", [scores], [_scratch(out, (1,), np.int64)], "Shape", OutType=4)
    least = out.add("MINIMUM", [count, limit], [_scratch(out, (1,), np.int64)], "MaximumMinimum")
    return _reshape(out, out.add("CAST", [least], [_scratch(out, (1,))]), ())


def _threshold(out: Emitter, node: Node, position: int, default: float) -> Slot:
    given = node.input(position)
    if given is not None and given.value is None:
        return _reshape(out, out.slot(given), ())
    return out.const(default if given is None else given.array.item(), np.float32)


def _ranked(out: Emitter, scores: Slot, threshold: Slot) -> tuple[Slot, Slot]:
    """The places of the scores above the threshold, best first, and positive stand-ins for them that all differ.

    ONNX Runtime takes the first of equal scores, as TOPK_V2 does. The kernel's heap takes any.
    """

    def scalar(code: str, *operands: Slot) -> Slot:
        return out.add(code, operands, [_scratch(out, ())], "Sub" if code == "SUB" else "MaximumMinimum")

    def each(dtype: DTypeLike) -> Slot:
        return replace(_scratch(out, scores.shape, dtype), signature=scores.signature)

    ones = out.add("CAST", [out.add("GREATER", [scores, threshold], [each(np.bool_)])], [each(np.int32)])
    count = out.add("SUM", [ones, out.const([0])], [_scratch(out, ())], "Reducer")
    total = _reshape(out, out.add("SHAPE", [scores], [out.vector(1)], "Shape", OutType=2), ())
    taken = scalar("MINIMUM", scalar("MAXIMUM", count, out.const(1)), total)
    places = _list(out)
    out.add("TOPK_V2", [scores, taken], [replace(_list(out, np.float32), name=f"{places.name}/scores"), places])
    ranks = out.add("RANGE", [count, scalar("SUB", count, taken), out.const(-1)], [_list(out)])
    return places, out.add("CAST", [ranks], [_list(out, np.float32)])


@lowers("NonMaxSuppression", objects=_objection)
def suppress(out: Emitter, node: Node) -> None:
    boxes, scores = _reshape(out, out.slot(node.inputs[0]), (-1, 4)), _reshape(out, out.slot(node.inputs[1]), (-1,))
    limit, overlap = _limit(out, node, scores), _threshold(out, node, 3, 0.0)
    # The kernel drops a box whose overlap equals the threshold, and ONNX keeps it.
    if overlap.data is None:
        overlap = out.add("ADD", [overlap, out.const(2**-24, np.float32)], [_scratch(out, (), np.float32)], "Add")
    else:
        overlap.data = np.asarray(overlap.data + np.float32(2**-24))
    length = 1 if limit.data is None else int(limit.data)
    kept, kept_scores, count = _scratch(out, (length,)), _scratch(out, (length,), np.float32), _scratch(out, ())
    kept.signature = kept_scores.signature = (-1,) if limit.data is None else None
    places, ranks = _ranked(out, scores, _threshold(out, node, 4, -np.inf))
    ranked = replace(_scratch(out, (1, 4), np.float32), signature=(-1, 4))
    out.add("GATHER", [boxes, places], [ranked], "Gather")
    settings = (limit, overlap, out.const(0, np.float32), out.const(0, np.float32))
    # V4 crashes when its limit is not a constant; V5 with a sigma of zero is the same algorithm.
    out.add("NON_MAX_SUPPRESSION_V5", [ranked, ranks, *settings], [kept, kept_scores, count], "NonMaxSuppressionV5")
    found = out.add("SLICE", [kept, out.const([0]), _reshape(out, count, (1,))], [_list(out)], "Slice")
    found = _reshape(out, out.add("GATHER", [places, found], [_list(out)], "Gather"), (-1, 1))
    rows = out.add("PAD", [found, out.const([[0, 0], [2, 0]])], [out.temporary(node.output, np.int32)], "Pad")
    out.add("CAST", [rows], node.outputs)
