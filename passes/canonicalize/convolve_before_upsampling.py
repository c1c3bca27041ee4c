"""A pointwise convolution commutes with a Resize, so it can run on the smaller image."""

import math

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Replacement, Tensor, ops, resampling, rewrite
from qcompiler.ir.windows import Window
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("convolve-before-upsampling", Stage.CANONICALIZE, level=1)
def convolve_before_upsampling(graph: Graph, context: Context) -> None:
    """Run a pointwise convolution on an image before it is enlarged, and just once on a pixel that is spread out."""
    if not graph.prequantized:  # it has no scales for the new tensors
        rewrite(graph, _reorder)


def _reorder(b: Builder, node: Node) -> Replacement:
    if node.op != "Conv" or not ops.has_weights(node) or node.inputs[0].sole_consumer is not node:
        return None
    window, x = Window.of(node), node.inputs[0]
    if any(window.pads) or {*window.kernel, *window.strides} != {1}:
        return None
    resize = _enlargement(x)
    if resize and (scales := resampling.given_scales(resize)) and node.output.extent(1) <= x.extent(1):
        y = b.again(resize, b.again(node, resize.inputs[0], *map(node.input, (1, 2))), None, scales)
        b.nodes[-1].origins = resize.origins
        return y
    concat = x.made_by("Concat")
    return _split_off_pixels(b, node, concat) if concat and concat.attr("axis") % x.rank == 1 else None


def _enlargement(y: Tensor) -> Node | None:
    """Its producer, if that enlarges the image with weights that sum to one."""
    node = y.made_by("Resize")
    if node is None or node.attr("coordinate_transformation_mode") == "tf_crop_and_resize":
        return None
    scales = resampling.given_scales(node)
    grows = math.prod(scales.array) > 1 if scales else y.typical_size > node.inputs[0].typical_size
    return node if grows and min(resampling.resized_axes(node), default=0) >= 2 else None


def _split_off_pixels(b: Builder, node: Node, concat: Node) -> Replacement:
    """The share of channels that are the same everywhere is computed once, and added to the rest."""
    pixels = [resize and set(resize.inputs[0].dims[2:]) == {1} for resize in map(_enlargement, concat.inputs)]
    if node.attr("group") > 1 or not any(pixels) or all(pixels):
        return None
    spread = np.repeat(list(map(bool, pixels)), [part.extent(1) for part in concat.inputs])
    small = b.concat([part.inputs[0].inputs[0] for part, pixel in zip(concat.inputs, pixels) if pixel], 1)
    rest = b.concat([part for part, pixel in zip(concat.inputs, pixels) if not pixel], 1)
    weights = node.inputs[1].array
    return b.Add(b.again(node, rest, weights[:, ~spread], node.input(2)), b.again(node, small, weights[:, spread]))
