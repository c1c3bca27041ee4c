"""XNNPACK's 8-bit convolution pads every tap to eight channels, and pays for each tap again.

Channels-last, the pixels of a row lie end to end. So a row of the kernel can be one tap, over overlapping windows
of that row. The integers that are summed stay the same, and so does every output code.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from qcompiler.ir import Array, Builder, Graph, Node, Precision, Replacement, Tensor, rewrite
from qcompiler.ir.windows import Window
from qcompiler.rewrites.codes import coded, with_qparams
from qcompiler.rewrites.decompositions.spatial import padded, reshaped
from qcompiler.target.target import Context, Stage, graph_pass

# Costs in multiply-adds, as measured on the AVX2 kernels.
_LANES = 8
_TAP, _OUTPUT, _COPY, _COPIED_BYTE, _OPERATOR = 8, 25, 320, 14, 100_000
_LEAST_GAIN = 0.05
_MOST_OUTPUTS = 8


@graph_pass("widen-taps", Stage.ACCELERATE, level=1)
def widen_taps(graph: Graph, context: Context) -> None:
    """Give a convolution with few input channels fewer and wider taps, by reading a row of pixels as channels."""
    rewrite(graph, _widen)


@dataclass(frozen=True)
class _Plan:
    outputs: int  # neighbouring output pixels that one window serves
    step: int  # pixels from one window to the next
    phases: int  # windows that overlap: every one in this many can be had by a reshape
    stacked: bool  # the kernel's rows become channels too

    @property
    def length(self) -> int:
        return self.step * self.phases


def _widen(b: Builder, node: Node) -> Replacement:
    if node.op != "Conv" or node.precision is not Precision.INT8 or node.attr("group") > 1:
        return None
    window = Window.of(node)
    if window.auto_pad != "NOTSET" or window.kernel[1] == 1 or not all(isinstance(size, int) for size in window.sizes):
        return None
    plan = min(_plans(node, window), key=lambda plan: _cost(node, window, plan))
    channels, inputs, *kernel = node.inputs[1].static_shape
    usual = node.output.extent(2) * node.output.extent(3) * _pixel_cost(channels, inputs, math.prod(kernel))
    if _cost(node, window, plan) > usual * (1 - _LEAST_GAIN):
        return None
    bias, vertical = node.input(2), (1, 1) if plan.stacked else (window.strides[0], window.dilations[0])
    y = b.again(
        node,
        b.move_axis(_windows(b, node, window, plan), -1, 1),
        _repeated(b, node.inputs[1], _weights(node, window, plan), plan.outputs),
        bias and _repeated(b, bias, np.tile(bias.array, plan.outputs), plan.outputs),
        strides=[vertical[0], 1],
        dilations=[vertical[1], 1],
        pads=None,
        kernel_shape=None,
    )
    y = b.move_axis(with_qparams(y, node.output.quant), 1, -1)
    return b.move_axis(reshaped(b, y, [b.size(y, 0), y.extent(1), node.output.extent(3), channels]), -1, 1)


def _plans(node: Node, window: Window) -> list[_Plan]:
    plans = []
    for outputs in range(1, _MOST_OUTPUTS + 1):
        step = outputs * window.strides[1]
        phases = math.ceil((window.spans[1] + step - window.strides[1]) / step)
        if node.output.extent(3) % outputs == 0:
            plans += [_Plan(outputs, step, phases, stacked) for stacked in {False, window.strides[0] == 1}]
    return plans


def _pixel_cost(outputs: int, inputs: int, taps: int) -> int:
    return (outputs + -outputs % _LANES) * (taps * (inputs + -inputs % _LANES + _TAP) + _OUTPUT)


def _cost(node: Node, window: Window, plan: _Plan) -> float:
    channels, inputs, rows, _ = node.inputs[1].static_shape
    width, stacked = plan.length * inputs, rows if plan.stacked else 1
    copies = window.strides[0] * (plan.phases > 1) + rows * plan.stacked
    each = _pixel_cost(channels * plan.outputs, width * stacked, rows // stacked)
    each += copies * (_COPY + width * _COPIED_BYTE)
    operators = 1 + plan.phases + stacked
    return node.output.extent(2) * node.output.extent(3) / plan.outputs * each + operators * _OPERATOR


def _windows(b: Builder, node: Node, window: Window, plan: _Plan) -> Tensor:
    """[batch, rows, windows, pixels * channels]"""
    x, (top, left, bottom, _) = _before_padding(node, window)
    batch, channels, count = b.size(x, 0), x.extent(1), node.output.extent(3) // plan.outputs
    runs, width = math.ceil(count / plan.phases), plan.length * channels
    right = max((plan.phases - 1) * plan.step + runs * plan.length - left - x.extent(3), 0)
    x = b.move_axis(x, 1, -1)
    rows = reshaped(b, x, [batch, x.extent(1), x.extent(2) * channels])
    rows = padded(b, rows, [top, left * channels, bottom, right * channels])
    height, starts = rows.extent(1), range(0, width, plan.step * channels)
    phases = [reshaped(b, b.slice(rows, 2, at, at + runs * width), [batch, height, runs, width]) for at in starts]
    windows = b.slice(reshaped(b, b.concat(phases, 3), [batch, height, runs * plan.phases, width]), 2, 0, count)
    if not plan.stacked:
        return windows
    tops = range(0, window.spans[0], window.dilations[0])
    return b.concat([b.slice(windows, 1, at, at + node.output.extent(2)) for at in tops], 3)


def _before_padding(node: Node, window: Window) -> tuple[Tensor, list[int]]:
    """The input and all the zeros around it, those of a Pad that it reads included."""
    pad = node.inputs[0].made_by("Pad")
    if pad is None or pad.attr("mode") != "constant" or pad.input(2) or pad.inputs[1].value is None:
        return node.inputs[0], list(window.pads)
    sides = pad.inputs[1].array.reshape(2, -1)
    if sides[:, :2].any():
        return node.inputs[0], list(window.pads)
    return pad.inputs[0], (sides[:, 2:].ravel() + window.pads).tolist()


def _weights(node: Node, window: Window, plan: _Plan) -> Array:
    codes, qparams = node.inputs[1].array.transpose(0, 2, 3, 1), node.inputs[1].quant
    assert qparams is not None
    channels, rows, _, inputs = codes.shape
    wide = np.full((plan.outputs, channels, rows, plan.length, inputs), qparams.zero_point.flat[0], codes.dtype)
    for output, start in enumerate(range(0, plan.step, window.strides[1])):
        wide[output, :, :, start : start + window.spans[1] : window.dilations[1]] = codes
    return wide.reshape(plan.outputs * channels, 1 if plan.stacked else rows, 1, -1).transpose(0, 3, 1, 2)


def _repeated(b: Builder, like: Tensor, codes: Array, times: int) -> Tensor:
    qparams = like.quant
    assert qparams is not None
    if qparams.axis is not None:
        qparams = replace(qparams, scale=np.tile(qparams.scale, times), zero_point=np.tile(qparams.zero_point, times))
    return coded(b, codes, qparams)
