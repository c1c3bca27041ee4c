"""ONNX Runtime's fastest convolution takes signed weights, and channels only in multiples of four in and eight out.

Channels of zeros bring an image's three, or a head's odd number, up to that. Every code that was there stays the same.
"""

from dataclasses import replace

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Precision, Replacement, Tensor, rewrite
from qcompiler.rewrites.codes import coded, with_qparams
from qcompiler.target.target import Context, Stage, graph_pass

_INPUTS, _OUTPUTS = 4, 8
# Below this, slicing added outputs off again takes what the kernel saves. From it on, so do added inputs.
_LEAST_FAN_IN = 128


@graph_pass("align-channels", Stage.ACCELERATE, level=1)
def align_channels(graph: Graph, context: Context) -> None:
    """Add channels of zeros to a convolution whose counts keep it from the fastest kernel."""
    rewrite(graph, _align)


def _align(b: Builder, node: Node) -> Replacement:
    if node.op != "Conv" or node.precision is not Precision.INT8 or node.attr("group") > 1:
        return None
    x, weights, bias = node.inputs[0], node.inputs[1], node.input(2)
    outputs, inputs = weights.static_shape[:2]
    more_outputs, more_inputs = -outputs % _OUTPUTS, -inputs % _INPUTS
    convert = x.made_by("Convert")  # Pad has no integer kernel, so only an input that is still float can take it
    can_pad = convert is not None and convert.inputs[0].quant is None and x.sole_consumer is node
    can_pad = can_pad and more_inputs < inputs  # a gray image would take four times the work
    can_pad = can_pad and weights.typical_size // outputs < _LEAST_FAN_IN
    if weights.stored_dtype != np.int8 or not (more_inputs or more_outputs) or (more_inputs and not can_pad):
        return None
    if more_outputs and weights.typical_size // outputs < _LEAST_FAN_IN:
        return None
    if convert and more_inputs:
        pads = [more_inputs * (axis == x.rank + 1) for axis in range(2 * x.rank)]
        x = with_qparams(b.Convert(b.Pad(convert.inputs[0], pads)), x.quant)
    y = b.again(node, x, _grown(b, weights, more_outputs, more_inputs), bias and _grown(b, bias, more_outputs))
    return b.slice(with_qparams(y, node.output.quant), 1, 0, outputs)


def _grown(b: Builder, constant: Tensor, *more: int) -> Tensor:
    qparams = constant.quant
    assert qparams is not None
    if qparams.axis is not None:
        qparams = replace(
            qparams,
            scale=np.pad(qparams.scale, (0, more[0]), "edge"),
            zero_point=np.pad(qparams.zero_point, (0, more[0])),
        )
    widths = [(0, count) for count in (*more, *[0] * (constant.rank - len(more)))]
    return coded(b, np.pad(constant.array, widths), qparams)
