import functools
import math

import numpy as np

from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.ir import Array, Builder, Graph, Node, Precision, ops
from qcompiler.ir.windows import Window
from qcompiler.passes.canonicalize.affine import Affine
from qcompiler.passes.weights.round_weights import quantized_layers
from qcompiler.passes.weights.rows import bias_of, response


@graph_pass("correct-bias", Stage.WEIGHTS, level=1)
def correct_bias(graph: Graph, context: Context) -> None:
    """Take out of each bias what rounding the weights adds to the output on average."""
    for node in quantized_layers(graph):
        rounding = node.rounding
        if rounding is None or node.channels is None:
            continue
        error = rounding.mean_error
        if error is None and node.precision is Precision.DYNAMIC:
            continue  # a plain mean over tokens is mostly padding, and correcting for it harms the tokens that count
        if error is None:
            difference = rounding.quant.dequantize(rounding.codes)
            difference -= node.inputs[1].array
            error = response(node, difference, node.channels.mean, _tap_shares(node))
        error = error + _shift_error(node)
        node.inputs = [*node.inputs[:2], Builder(graph, node).const(bias_of(node) - error, np.float32)]


def _shift_error(node: Node) -> Array | float:
    """A constant that is added just before the node is rounded too, and its error is the same at every position."""
    x = node.inputs[0]
    add = (x.inputs[0].inputs[0] if x.made_by("Pad") else x).made_by("Add")
    affine = Affine.of(add)
    grid = add and next((tensor.quant for tensor in add.inputs if tensor.value is not None), None)
    vectors = affine and affine.per_channel(ops.channel_axis(node))
    if not (grid and vectors) or len(vectors[1]) != x.dims[ops.channel_axis(node)]:
        return 0.0
    return response(
        node, node.inputs[1].array, grid.dequantize(grid.quantize(vectors[1])) - vectors[1], _tap_shares(node)
    )


def _tap_shares(node: Node) -> Array | float:
    """The share of output positions at which each tap of the kernel reads data rather than padding."""
    if node.op == "Linear":
        return 1.0
    window = Window.of(node)
    if node.op == "ConvTranspose":
        return 1 / math.prod(window.strides)
    shares = []
    for axis, (size, count) in enumerate(zip(window.sizes, node.output.dims[2:])):
        taps = np.arange(window.kernel[axis]) * window.dilations[axis] - window.pads[axis]
        if isinstance(size, int) and isinstance(count, int) and count:
            positions = taps[:, None] + np.arange(count) * window.strides[axis]
            shares.append(((positions >= 0) & (positions < size)).mean(1))
        else:
            shares.append(np.ones(len(taps)))
    return np.asarray(functools.reduce(np.multiply.outer, shares), np.float32).ravel()
