"""A kernel computes many output channels at once, so a convolution in narrow groups wastes most of it.

Neighbouring groups become one, with zeros for the weights between them. Every code that was there stays the same.
"""

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Precision, Replacement, ops, rewrite
from qcompiler.rewrites.codes import coded
from qcompiler.target.target import Context, Stage, graph_pass

_FEWEST_PIXELS = 14 * 14  # smaller maps have the most weights, and gain the least


@graph_pass("merge-groups", Stage.ACCELERATE, level=1)
def merge_groups_for_xnnpack(graph: Graph, context: Context) -> None:
    """Join the groups of a convolution until each has eight outputs."""
    rewrite(graph, lambda b, node: None if ops.is_depthwise(node) else _merge(b, node, 8))  # NPUs take no groups


@graph_pass("merge-groups", Stage.ACCELERATE, level=1)
def merge_groups_for_onnx_runtime(graph: Graph, context: Context) -> None:
    """Join the groups of a convolution until each has sixteen outputs."""
    rewrite(graph, lambda b, node: _merge(b, node, 16))


def _merge(b: Builder, node: Node, lanes: int) -> Replacement:
    if node.op != "Conv" or node.precision is not Precision.INT8 or ops.is_channelwise(node):
        return None
    weights, groups = node.inputs[1], node.attr("group")
    few_pixels = node.output.typical_size < _FEWEST_PIXELS * weights.extent(0)
    if weights.quant is None or (few_pixels and not ops.is_depthwise(node)):
        return None
    outputs = weights.extent(0) // groups
    joined = max(n for n in range(1, max(lanes // outputs, 1) + 1) if groups % n == 0)
    if joined == 1:
        return None
    blocks = weights.array.reshape(-1, joined, outputs, *weights.static_shape[1:])
    zeros = weights.quant.quantize(np.zeros(weights.static_shape)).reshape(blocks.shape)
    wide = np.stack([zeros] * joined, 3)
    for place in range(joined):
        wide[:, place, :, place] = blocks[:, place]
    wide = wide.reshape(weights.extent(0), -1, *weights.static_shape[2:])
    return b.again(node, node.inputs[0], coded(b, wide, weights.quant), node.input(2), group=groups // joined)
