"""An operator that XNNPACK does not take splits the model in two, and runs on a slower kernel."""

import math
from collections.abc import Callable

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Precision, Quant, Replacement, Tensor, ops, resampling, rewrite
from qcompiler.ir.windows import Window
from qcompiler.rewrites.codes import averaging_weights, coded, with_qparams
from qcompiler.rewrites.decompositions.spatial import reshaped
from qcompiler.target.rules import OpRule
from qcompiler.target.target import Context, Stage, graph_pass

_WIDEST_CONCAT = 5
_LARGEST_AVERAGE = 25  # taps that a depthwise kernel takes in one pass


@graph_pass("stay-delegated", Stage.ACCELERATE, level=1)
def stay_delegated(graph: Graph, context: Context) -> None:
    """Replace the operators that XNNPACK lacks by equivalents that it has."""
    fused = context.target.rules.get("Add", OpRule()).fuses

    def replace(b: Builder, node: Node) -> Replacement:
        if node.op == "Concat":
            return _narrow_concats(b, node)
        if node.op == "Resize" and context.target.quantizes and node.precision is not Precision.INT16:
            return _repeat_by_joining(b, node)
        qparams = node.inputs[0].quant if node.op in _RULES and node.precision is Precision.INT8 else None
        if qparams is None or (node.op in ops.CLAMPS and ops.clamp_bounds(node) not in fused):
            return None
        return _RULES[node.op](b, node, qparams)

    rewrite(graph, replace, revisit=True)


def _narrow_concats(b: Builder, node: Node) -> Replacement:
    if len(node.inputs) <= _WIDEST_CONCAT or not node.output.is_float or node.precision is Precision.INT16:
        return None
    return b.concat_in_groups(node.inputs, node.attr("axis"), _WIDEST_CONCAT)


def _number(b: Builder, value: float, like: Quant) -> Tensor:
    """A positive constant on a scale that holds it exactly."""
    qparams = Quant.covering(0, value, like.dtype)
    return coded(b, qparams.quantize(value), qparams)


def _clamp_by_adding(b: Builder, node: Node, qparams: Quant) -> Replacement:
    return b.Add(node.inputs[0], coded(b, qparams.quantize(0.0), qparams), _clamp=ops.clamp_bounds(node))


def _gated_hard_swish(b: Builder, node: Node, qparams: Quant) -> Replacement:
    """x * (x / 6 + 1 / 2), where the gate's own scale clamps it to 0..1."""
    x, result = node.inputs[0], node.output.quant
    if result is None or x.rank > 4 or not (1e-3 < qparams.step < 1 and 2**-7 < qparams.step / result.step < 2**7):
        return None  # ADD or MUL would be outside its limits on ranks or ratios
    sixth = with_qparams(
        b.Mul(x, _number(b, 1 / 6, qparams)), Quant.of(qparams.scale / 6, qparams.zero_point, qparams.dtype)
    )
    return b.Mul(x, with_qparams(b.Add(sixth, _number(b, 0.5, qparams)), Quant.covering(0, 1, qparams.dtype)))


def _average_otherwise(b: Builder, node: Node, qparams: Quant) -> Replacement:
    x, window = node.inputs[0], Window.of(node)
    if window.padding() != "VALID":
        return None
    if window.kernel == window.sizes and "_clamp" not in node.marks:
        return b.ReduceMean(x, [2, 3])
    if math.prod(window.kernel) > _LARGEST_AVERAGE:
        return None
    weights = averaging_weights(b, x.extent(1), window.kernel, qparams.dtype)
    return b.Conv(x, weights, group=x.extent(1), strides=list(window.strides), _clamp=node.marks.get("_clamp"))


def _repeat_by_joining(b: Builder, node: Node) -> Replacement:
    """Channels-last, joining a pixel to itself repeats it, and so does joining a row."""
    x, y = node.inputs[0], node.output
    factors = [_repeats(node, axis) for axis in (2, 3)]
    if node.attr("mode") != "nearest" or not 0 < min(factors) <= max(factors) <= _WIDEST_CONCAT:
        return None
    batch, channels = b.size(x, 0), x.extent(1)
    pixels = b.concat([b.move_axis(x, 1, -1)] * factors[1], 3)
    rows = b.concat([reshaped(b, pixels, [batch, x.extent(2), y.extent(3) * channels])] * factors[0], 2)
    return b.move_axis(reshaped(b, rows, [batch, y.extent(2), y.extent(3), channels]), -1, 1)


def _repeats(node: Node, axis: int) -> int:
    """How often a Resize repeats each element along an axis, or 0 if it does anything else."""
    length, resized = node.inputs[0].extent(axis), node.output.extent(axis)
    scales, named = resampling.given_scales(node), resampling.named_axes(node)
    target = float(scales.array[named.index(axis)]) if scales and axis in named else resized
    repeated = np.arange(length).repeat(resized // length)
    return resized // length if np.array_equal(resampling.source_positions(node, length, target), repeated) else 0


_RULES: dict[str, Callable[[Builder, Node, Quant], Replacement]] = {
    **dict.fromkeys(ops.CLAMPS, _clamp_by_adding),
    "AveragePool": _average_otherwise,
    "HardSwish": _gated_hard_swish,
}
