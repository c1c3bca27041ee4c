"""ONNX Runtime's depthwise kernel is ten times as fast as its integer average pool."""

import math

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Precision, Replacement, rewrite
from qcompiler.ir.windows import Window
from qcompiler.rewrites.codes import averaging_weights
from qcompiler.target.target import Context, Stage, graph_pass

_MOST_TAPS, _FEWEST_ELEMENTS = 25, 1 << 13


@graph_pass("convolve-averages", Stage.ACCELERATE, level=1)
def convolve_averages(graph: Graph, context: Context) -> None:
    """Run an 8-bit average pool as a depthwise convolution."""
    rewrite(graph, _convolve)


def _convolve(b: Builder, node: Node) -> Replacement:
    if node.op != "AveragePool" or node.precision is not Precision.INT8:
        return None
    x, window = node.inputs[0], Window.of(node)
    if not isinstance(channels := x.dims[1], int) or x.typical_size < _FEWEST_ELEMENTS:
        return None
    even = not node.attr("ceil_mode") and (node.attr("count_include_pad") or not any(window.pads))
    if not even or window.auto_pad != "NOTSET" or math.prod(window.kernel) > _MOST_TAPS:
        return None
    if not all(isinstance(size, int) and size >= taps for size, taps in zip(window.sizes, window.kernel)):
        return None  # a pool takes a map that is smaller than its window
    weights = averaging_weights(b, channels, window.kernel, np.dtype(np.int8))
    return b.Conv(x, weights, group=channels, strides=list(window.strides), pads=list(window.pads))
