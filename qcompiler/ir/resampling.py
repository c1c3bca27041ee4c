"""Where a Resize reads its input."""

import numpy as np

from qcompiler.ir.folding import fold
from qcompiler.ir.graph import Node
from qcompiler.ir.quant import Array
from qcompiler.ir.tensor import Tensor
from qcompiler.support.errors import Unsupported

# What qcompiler.backend promises of this module. The rest is private to the compiler.
__all__ = ["given_scales", "named_axes", "resized_axes", "source_positions"]


def named_axes(node: Node) -> list[int]:
    """The axes that its scales, sizes and region speak of."""
    rank = node.inputs[0].rank
    return [axis % rank for axis in node.attr("axes") or range(rank)]


def given_scales(node: Node) -> Tensor | None:
    """Its scales, unless it has sizes. Older exporters pass an empty tensor for the one that they leave out."""
    sizes = node.input(3)
    return node.input(2) if sizes is None or sizes.dims == (0,) else None


def resized_axes(node: Node) -> list[int]:
    """The axes that it may change."""
    x, y, scales, axes = node.inputs[0], node.output, given_scales(node), named_axes(node)
    if node.attr("coordinate_transformation_mode") == "tf_crop_and_resize":
        return axes
    if scales and scales.value is not None:
        return [axis for axis, scale in zip(axes, scales.value) if scale != 1]
    stretches = node.attr("keep_aspect_ratio_policy") == "stretch"
    return [axis for axis in axes if not stretches or y.shape is None or x.dims[axis] != y.dims[axis]]


def source_positions(node: Node, length: int, target: int | float) -> Array:
    """The position that each output of a nearest or linear Resize reads, given a size or a scale for one axis.

    They come from resizing a ramp, so that ties fall exactly as they do when the source model runs.
    """
    if node.attr("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unsupported("a Resize that crops reads by its region, not by its sizes alone")
    ramp = Tensor.constant("ramp", np.arange(length, dtype=np.float32).reshape(1, 1, 1, -1))
    wanted = Tensor.constant("wanted", np.array([1, 1, 1, target], np.int64 if isinstance(target, int) else np.float32))
    inputs = [ramp, None, None, wanted] if isinstance(target, int) else [ramp, None, wanted]
    attrs = {name: node.attr(name) for name in ("mode", "nearest_mode", "coordinate_transformation_mode")}
    results = fold(Node("Resize", "probe", inputs, [Tensor("positions")], attrs))
    if results is None:
        raise Unsupported("ONNX Runtime cannot resize in this mode")
    return results[0].ravel()
