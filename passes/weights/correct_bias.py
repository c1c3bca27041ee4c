"""Bias correction (Nagel et al., 2019, arXiv:1906.04721): bias -= (rounded weights - weights) . E[input]."""

import functools
import math

import numpy as np

from qcompiler.ir import Array, Builder, Graph, Node, Precision, ops
from qcompiler.ir.windows import Window
from qcompiler.quantization.capability import quantized_layers
from qcompiler.rewrites.affine import Affine
from qcompiler.rewrites.weight_rows import bias_of, response
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("correct-bias", Stage.WEIGHTS, level=1, order=20)
def correct_bias(graph: Graph, context: Context) -> None:
    """Take out of each bias what rounding the weights adds to the output on average."""
    for node in quantized_layers(graph):
        rounding = node.rounding
        if rounding is None or rounding.bias is not None or node.channels is None:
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
    x, axis = node.inputs[0], ops.channel_axis(node)
    unpadded = x.inputs[0].inputs[0] if x.made_by("Pad") else x
    add = unpadded.made_by("Add")
    affine = Affine.of(add)
    if add is None or affine is None:
        return 0.0
    qparams = next((tensor.quant for tensor in add.inputs if tensor.value is not None), None)
    scale_and_shift = affine.per_channel(axis)
    if qparams is None or scale_and_shift is None or len(scale_and_shift[1]) != x.dims[axis]:
        return 0.0
    shift = scale_and_shift[1]
    rounded = qparams.dequantize(qparams.quantize(shift))
    return response(node, node.inputs[1].array, rounded - shift, _tap_shares(node))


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
