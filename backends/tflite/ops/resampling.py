"""Ops that change the size of an image."""

from typing import Any

import numpy as np

from qcompiler.backend import Array, Node, Precision, Scale, resampling
from qcompiler.backends.tflite.program import Emitter, Operator, Slot
from qcompiler.backends.tflite.table import INT8, INTEGER, NUMBERS, lowers
from qcompiler.backends.tflite.versions import Versions, declare

_ROW: dict[str, Any] = {"scale": Scale.SAME, "channels_last": True}
_FLAGS = ("", "HalfPixelCenters", "AlignCorners")
# Stand-ins for dynamic sizes. A long axis shows any drift, and no simple ratio hides a difference between modes.
_SOME_LENGTH, _SOME_RESIZED = 1021, 2311


def _kernel_positions(flag: str, nearest: bool, length: int, resized: int) -> Array:
    corners = flag == "AlignCorners" and resized > 1
    scale = np.float32(length - corners) / np.float32(resized - corners)
    half = np.float32(0.5 * (flag == "HalfPixelCenters"))
    positions = (np.arange(resized, dtype=np.float32) + half) * scale
    return np.clip(np.floor(positions + 0.5 * corners) if nearest else positions - half, 0, length - 1)


def _exact_flags(node: Node, axis: int) -> set[str]:
    """The options with which the kernel reads the same positions along this axis as the node."""
    place, nearest = axis - 1 if node.marks.get("_channels_last") else axis, node.attr("mode") == "nearest"
    length, resized, scales = node.inputs[0].dims[place], node.output.dims[place], resampling.given_scales(node)
    if scales:
        target: int | float = _scale(node, axis)
        if isinstance(length, str) and not float(target).is_integer():
            return set()
    elif length == resized:
        return set(_FLAGS)
    elif nearest and (isinstance(length, str) or isinstance(resized, str)):
        return set()  # at some sizes the two would round a tie differently
    else:
        target = resized if isinstance(resized, int) else _SOME_RESIZED
    length = length if isinstance(length, int) else _SOME_LENGTH
    wanted = resampling.source_positions(node, length, target)
    found = {flag: _kernel_positions(flag, nearest, length, len(wanted)) for flag in _FLAGS}
    return {flag for flag, positions in found.items() if np.allclose(positions, wanted, 1e-6 * (not nearest), 1e-5)}


def _scale(node: Node, axis: int) -> float:
    return float(dict(zip(resampling.named_axes(node), node.inputs[2].array)).get(axis, 1.0))


def _exact_flag(node: Node) -> str | None:
    exact = _exact_flags(node, 2) & _exact_flags(node, 3)
    return next((flag for flag in _FLAGS if flag in exact), None)


def _resize_objection(node: Node) -> str | None:
    if node.inputs[0].rank != 4 or min(resampling.resized_axes(node), default=0) < 2:
        return "Resize changes only the height and width of an image"
    special = node.attr("antialias") or node.attr("keep_aspect_ratio_policy") != "stretch"
    crops = node.attr("coordinate_transformation_mode") == "tf_crop_and_resize"
    if special or crops or node.attr("mode") == "cubic" or _exact_flag(node) is None:
        return "no operator resizes in this mode"
    return None


def _new_size(out: Emitter, node: Node) -> Slot:
    size = node.output.dims[1:3]
    if all(isinstance(dim, int) for dim in size):
        return out.const(size)
    shape = out.shape(node.inputs[0])
    if resampling.given_scales(node):
        old = out.add("GATHER", [shape, out.const([1, 2])], [out.vector(2)], "Gather")
        # A scale that is not whole is on a static axis, whose size is known.
        factors = [0 if isinstance(dim, int) else _scale(node, axis) for axis, dim in enumerate(size, 2)]
        scaled = out.add("MUL", [old, out.const(factors)], [out.vector(2)], "Mul")
        fixed = out.const([dim if isinstance(dim, int) else 0 for dim in size])
        return out.add("ADD", [scaled, fixed], [out.vector(2)], "Add")
    named = resampling.named_axes(node)
    both = out.add("CONCATENATION", [shape, out.int32(node.inputs[3])], [out.vector(4 + len(named))], "Concatenation")
    places = [4 + named.index(axis) if axis in named else axis - 1 for axis in (2, 3)]
    return out.add("GATHER", [both, out.const(places)], [out.vector(2)], "Gather")


@lowers("Resize", **_ROW, precisions=INTEGER, objects=_resize_objection, cost={Precision.INT8: 2})
def resize(out: Emitter, node: Node) -> None:
    nearest, flag = node.attr("mode") == "nearest", _exact_flag(node)
    code, table = (
        ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor") if nearest else ("RESIZE_BILINEAR", "ResizeBilinear")
    )
    out.add(code, [node.inputs[0], _new_size(out, node)], node.outputs, table, **({flag: True} if flag else {}))


def _block_order(node: Node) -> str | None:
    one_channel = (node.output if node.op == "DepthToSpace" else node.inputs[0]).dims[1] == 1
    return None if one_channel or node.attr("mode") != "CRD" else f"{node.op} orders channels as DCR"


@lowers("DepthToSpace", "SpaceToDepth", **_ROW, precisions=INT8, dtypes=NUMBERS, objects=_block_order)
def blocks(out: Emitter, node: Node) -> None:
    code = "DEPTH_TO_SPACE" if node.op == "DepthToSpace" else "SPACE_TO_DEPTH"
    out.add(code, node.inputs, node.outputs, node.op, BlockSize=node.attr("blocksize"))


def _flagged(operator: Operator) -> int | None:
    aligned = operator.options.get("AlignCorners") and operator.code == "RESIZE_NEAREST_NEIGHBOR"
    return 3 if aligned or operator.options.get("HalfPixelCenters") else None


declare("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", Versions(int8=2, int16=4, special=_flagged))
declare("DEPTH_TO_SPACE SPACE_TO_DEPTH", Versions(int8=2))
