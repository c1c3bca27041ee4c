"""Rewrites toward HTP's kernels that no other target needs."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from qcompiler.backend import Builder, Node, Replacement, Window, ops
from qcompiler.backends.qdq.qnn.kernels import is_padded_column


def _batch_norm(b: Builder, node: Node) -> Replacement:
    """A depthwise convolution rounds once where a Mul and an Add would round twice, and has a 32-bit bias."""
    x, *statistics = node.inputs
    if node.attr("training_mode") or x.rank != 4 or any(tensor.value is None for tensor in statistics):
        return None
    scale, bias, mean, variance = (tensor.array for tensor in statistics)
    gain = (scale / np.sqrt(variance + node.attr("epsilon"))).astype(np.float32)
    return b.Conv(x, gain.reshape(-1, 1, 1, 1), bias - mean * gain, group=len(gain), kernel_shape=[1, 1])


def average_by_convolution(b: Builder, node: Node) -> Replacement:
    x, window = node.inputs[0], Window.of(node)
    if window.rank != 2 or window.spans != window.kernel or node.attr("ceil_mode") or not x.is_static:
        return None
    channels, attrs = x.extent(1), {"strides": list(window.strides), "pads": list(window.pads)}
    taps = np.full((channels, 1, *window.kernel), 1 / math.prod(window.kernel), np.float32)
    mean = b.Conv(x, taps, group=channels, **attrs)
    if node.attr("count_include_pad") or not any(window.pads):
        return mean
    shares = b.Conv(np.ones((1, 1, *x.static_shape[2:]), np.float32), taps[:1], **attrs)
    return b.Mul(mean, 1 / shares.array)


def _repeat_the_only(b: Builder, node: Node) -> Replacement:
    x, indices = node.inputs
    axis, sizes = node.attr("axis") % x.rank, b.sizes(x)
    if x.dims[axis] != 1 or not node.output.is_static:
        return None
    x = b.reshape(x, [*sizes[:axis], *[1] * indices.rank, *sizes[axis + 1 :]])
    return x if x.shape == node.output.shape else b.Expand(x, list(node.output.static_shape))


def _by_flat_indices(b: Builder, node: Node) -> Replacement:
    x, indices = node.inputs
    if indices.rank <= 2:
        return None
    axis, sizes = node.attr("axis") % x.rank, b.sizes(x)
    return b.reshape(b.again(node, x, b.reshape(indices, [-1])), [*sizes[:axis], *b.sizes(indices), *sizes[axis + 1 :]])


def _along_a_row(b: Builder, node: Node) -> Replacement:
    if not is_padded_column(node):
        return None
    window, (x, weights) = Window.of(node), (b.transpose(tensor, (0, 1, 3, 2)) for tensor in node.inputs[:2])
    attrs = {"strides": list(window.strides[::-1]), "dilations": list(window.dilations[::-1]), "kernel_shape": None}
    y = b.again(node, x, weights, node.input(2), pads=[0, window.pads[0], 0, window.pads[2]], **attrs)
    return b.transpose(y, (0, 1, 3, 2))


def stride_afterward(b: Builder, node: Node) -> Replacement:
    """Compute every window, and keep those that the strides pick."""
    window = Window.of(node)
    if max(window.strides) == 1 or window.auto_pad != "NOTSET":
        return None
    y = b.again(node, *node.operands, strides=None)
    for axis, stride in enumerate(window.strides, 2):
        y = y if y.dims[axis] == 1 else b.slice(y, axis, 0, None, stride)
    return y


def _arg_min_of_integers(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    return b.op("ArgMax", [b.Sub(-1, x)], node.attrs) if x.dtype.kind == "i" else None


def _without_unit_axes(b: Builder, node: Node) -> Replacement:
    x, axes = node.inputs[0], ops.reduced_axes(node)
    kept = [axis for axis in range(x.rank) if axis not in axes or x.dims[axis] != 1]
    if len(kept) == x.rank:
        return None
    y = b.reshape(x, [b.size(x, axis) for axis in kept])
    if places := [place for place, axis in enumerate(kept) if axis in axes]:
        y = b.again(node, y, places)
    shown = [axis for axis in range(x.rank) if node.attr("keepdims") or axis not in axes]
    return b.reshape(y, [1 if axis in axes else b.size(x, axis) for axis in shown])


def _index_of_the_only(b: Builder, node: Node) -> Replacement:
    only = node.inputs[0].dims[node.attr("axis")] == 1 and node.output.is_static
    return b.const(np.zeros(node.output.static_shape, np.int64)) if only else None


def _same_scalar(b: Builder, node: Node) -> Replacement:
    return node.inputs[0] if node.output.shape == () else None


def _strictly_or_equal(b: Builder, node: Node) -> Replacement:
    return b.Or(b.op(node.op.removesuffix("OrEqual"), node.inputs, {})[0], b.Equal(*node.inputs))


def _negated_integers(b: Builder, node: Node) -> Replacement:
    return None if node.output.is_float else b.Sub(0, node.inputs[0])


def _reciprocal(b: Builder, node: Node) -> Replacement:
    return b.Div(1.0, b.Sqrt(node.inputs[0]) if node.op == "Rsqrt" else node.inputs[0])


def _remainder(b: Builder, node: Node) -> Replacement:
    x, divisor = node.inputs
    if x.is_float:
        return None
    rest = b.Sub(x, b.Mul(b.Div(x, divisor), divisor))
    if node.attr("fmod") or x.dtype.kind == "u":
        return rest
    differs = b.Where(b.Less(divisor, 0), b.Greater(rest, 0), b.Less(rest, 0))
    return b.Where(differs, b.Add(rest, divisor), rest)


def _cast_by_way_of_int32(b: Builder, node: Node) -> Replacement:
    x, result = node.inputs[0], node.output.dtype
    return b.cast(b.cast(x, np.int32), result) if result == np.int64 and x.dtype in (np.bool_, np.uint8) else None


def _running_sum(b: Builder, node: Node) -> Replacement:
    x, given = node.inputs
    if given.value is None or not (node.attr("reverse") or node.attr("exclusive")):
        return None
    axis = given.ints[0] % x.rank
    if node.attr("reverse"):
        return b.slice(b.again(node, b.slice(x, axis, -1, None, -1), given, reverse=None), axis, -1, None, -1)
    zeros = b.Expand(b.const(0, x.dtype), b.vector([1 if i == axis else b.size(x, i) for i in range(x.rank)]))
    return b.CumSum(b.slice(b.concat([zeros, x], axis), axis, 0, -1), given)


DECOMPOSITIONS: Mapping[str, Sequence[Callable[[Builder, Node], Replacement]]] = {
    "ArgMax": [_index_of_the_only],
    "ArgMin": [_index_of_the_only, _arg_min_of_integers],
    "Conv": [_along_a_row, stride_afterward],
    "Neg": [_negated_integers],
    "AveragePool": [average_by_convolution],
    "Gather": [_repeat_the_only, _by_flat_indices],
    "BatchNormalization": [_batch_norm],
    "Cast": [_cast_by_way_of_int32],
    "CumSum": [_running_sum],
    "Mod": [_remainder],
    "Reciprocal": [_reciprocal],
    **{op: [_without_unit_axes] for op in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")},
    "Rsqrt": [_reciprocal],
    **{op: [_same_scalar] for op in ("Expand", "Tile")},
    **{op: [_strictly_or_equal] for op in ("GreaterOrEqual", "LessOrEqual")},
}
