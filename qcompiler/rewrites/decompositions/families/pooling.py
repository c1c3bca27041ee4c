"""Pools, toward 2-D ones with VALID or SAME padding."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor, ops
from qcompiler.ir.builder import Size
from qcompiler.ir.windows import Window
from qcompiler.rewrites.decompositions.indices import element
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.rewrites.decompositions.spatial import (
    arange,
    as_2d,
    padded,
    plus,
    reshaped,
    window_attrs,
    window_count,
    window_pads,
)

decomposes("AveragePool", "MaxPool")(as_2d)


@decomposes("GlobalAveragePool", "GlobalMaxPool")
def global_pool(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    return b.op("ReduceMax" if node.op == "GlobalMaxPool" else "ReduceMean", [x, list(range(2, x.rank))], {})


@decomposes("GlobalLpPool", "LpPool", fragile=True)
def lp_pool(b: Builder, node: Node) -> Replacement:
    x, power = node.inputs[0], float(node.attr("p"))
    raised = b.Mul(x, x) if power == 2 else b.Pow(b.Abs(x), power)
    if node.op == "GlobalLpPool":
        total = b.ReduceSum(raised, list(range(2, x.rank)))
    else:
        window = Window.of(node)
        mean = b.AveragePool(padded(b, raised, window_pads(b, node)), **_unpadded(window))
        total = b.Mul(mean, math.prod(window.kernel))
    return b.Sqrt(total) if power == 2 else b.Pow(total, 1 / power)


@decomposes("MaxPool", fragile=True)
def max_pool_indices(b: Builder, node: Node) -> Replacement:
    if not node.wants(1):
        return None
    x, window, pads = node.inputs[0], Window.of(node), window_pads(b, node)
    wide = padded(b, b.cast(x, np.float32), pads, np.float32(-np.inf), _saturating=True)
    counts = [window_count(b, *axis) for axis in zip(b.sizes(wide)[2:], window.spans, window.strides)]
    starts, taps = _flat_positions(b, window, counts, _steps(b, wide, False), [0] * window.rank)
    planes = reshaped(b, wide, [b.size(x, 0, 1), b.size(wide, *range(2, x.rank))])
    patches = b.Gather(planes, b.Add(b.reshape(starts, [-1, 1]), taps), axis=1)
    starts, taps = _flat_positions(b, window, counts, _steps(b, x, node.attr("storage_order")), pads)
    offsets = b.Mul(arange(b, b.size(x, 0, 1)), b.vector([b.size(x, *range(2, x.rank))]))
    indices = b.Add(b.Gather(taps, b.ArgMax(patches, axis=2, keepdims=0)), b.Add(b.reshape(offsets, [-1, 1]), starts))
    largest = b.cast(b.ReduceMax(patches, [2], keepdims=0), x.dtype)
    return [reshaped(b, result, [*b.sizes(x)[:2], *counts]) for result in (largest, indices)]


@decomposes("MaxUnpool")
def max_unpool(b: Builder, node: Node) -> Replacement:
    x, window, sizes = node.inputs[0], Window.of(node), b.sizes(node.inputs[0])
    for axis, (kernel, stride) in enumerate(zip(window.kernel, window.strides)):
        grown = kernel - stride - sum(window.pads[axis :: window.rank])
        sizes[2 + axis] = plus(b, b.times(sizes[2 + axis], stride), grown)
    if given := node.input(2):
        sizes[2:] = [element(b, given, axis) for axis in range(2, x.rank)]
    zeros = b.Expand(np.zeros(1, x.dtype), b.vector([functools.reduce(b.times, sizes)]))
    return reshaped(b, b.ScatterND(zeros, b.reshape(node.inputs[1], [-1, 1]), b.reshape(x, [-1])), sizes)


@decomposes("AveragePool", "MaxPool")
def pool_depth_apart(b: Builder, node: Node) -> Replacement:
    """Pools are separable: first within each plane, then across the planes."""
    x = node.inputs[0]
    if x.rank < 5:
        return None
    batch, channels, depth, *rest = b.sizes(x)
    planes = reshaped(b, x, [batch, b.times(channels, depth), *rest])
    planes = b.again(node, planes, **window_attrs(node, range(1, x.rank - 2)))
    columns = reshaped(b, planes, [batch, channels, depth, b.size(planes, *range(2, planes.rank))])
    y = b.again(node, columns, **window_attrs(node, [0, None]))
    return reshaped(b, y, [batch, channels, b.size(y, 2), *b.sizes(planes)[2:]])


@decomposes("MaxPool")
def plain_max_pool(b: Builder, node: Node) -> Replacement:
    """Pad with a value that never wins. `_saturating` keeps it out of the scale."""
    x, window = node.inputs[0], Window.of(node)
    if x.dtype != np.float32:
        return None
    if (simpler := _without_extras(b, node)) is not None:
        return simpler
    bounds = ops.clamp_bounds(x.producer) if x.producer else None
    lowest = None if bounds and min(bounds) >= 0 else np.float32(-np.inf)
    wide = padded(b, x, window_pads(b, node), lowest, _saturating=True)
    if window.spans == window.kernel:
        return None if wide is x else b.MaxPool(wide, **_unpadded(window))
    for axis, (span, stride, dilation) in enumerate(zip(window.spans, window.strides, window.dilations), 2):
        taps = [b.slice(wide, axis, at, at + 1 - span or None, stride) for at in range(0, span, dilation)]
        wide = functools.reduce(b.Max, taps)
    return wide


@decomposes("AveragePool")
def plain_average_pool(b: Builder, node: Node) -> Replacement:
    """Average over zeros too, then scale each window by the share of it that counts."""
    if (simpler := _without_extras(b, node)) is not None:
        return simpler
    x, window, pads = node.inputs[0], Window.of(node), window_pads(b, node)
    if not (any(pads) or node.attr("ceil_mode")) and window.spans == window.kernel:
        return None
    mean = _window_mean(b, padded(b, x, pads), window)
    sizes, uncounted = b.sizes(x)[2:], pads
    if node.attr("count_include_pad"):
        if window.auto_pad.startswith("SAME") or not node.attr("ceil_mode"):
            return mean
        counted = np.minimum(window.pads, window.ceiled_pads())
        sizes = [plus(b, size, int(counted[axis :: window.rank].sum())) for axis, size in enumerate(sizes)]
        uncounted = (window.ceiled_pads() - counted).tolist()
    if not any(uncounted):
        return mean
    shares = _window_mean(b, padded(b, b.Expand(np.float32(1), b.vector([1, 1, *sizes])), uncounted), window)
    return b.Mul(mean, b.Div(1.0, shares))


def _without_extras(b: Builder, node: Node) -> Replacement:
    """Drop an unread indices output, and a `ceil_mode` that pads can stand for."""
    x, window = node.inputs[0], Window.of(node)
    if len(node.outputs) > 1:
        return b.again(node, x)
    same = window.auto_pad.startswith("SAME")
    if not node.attr("ceil_mode") or window.spans != window.kernel or (node.attr("count_include_pad") and not same):
        return None
    return b.again(node, x, ceil_mode=None, pads=None if same else list(window.ceiled_pads()))


def _unpadded(window: Window) -> dict[str, list[int] | None]:
    dilations = None if window.spans == window.kernel else list(window.dilations)
    return {"kernel_shape": list(window.kernel), "strides": list(window.strides), "dilations": dilations}


def _window_mean(b: Builder, x: Tensor, window: Window) -> Tensor:
    if window.spans == window.kernel:
        return b.AveragePool(x, **_unpadded(window))
    weights = np.full((x.extent(1), 1, *window.kernel), 1 / math.prod(window.kernel), np.float32)
    return b.Conv(x, weights, group=x.extent(1), **_unpadded(window))


def _steps(b: Builder, x: Tensor, column_major: bool) -> list[Size]:
    """How far apart the neighbours along each spatial axis lie in a flattened plane."""
    return [b.size(x, *(range(2, axis) if column_major else range(axis + 1, x.rank))) for axis in range(2, x.rank)]


def _flat_positions(
    b: Builder, window: Window, counts: Sequence[Size], steps: Sequence[Size], pads: Sequence[Size]
) -> tuple[Tensor, Tensor]:
    """In a flattened plane: where each window starts, and how far each tap is from that."""
    starts = taps = b.const([0])
    for axis, (count, step) in enumerate(zip(counts, steps)):
        first = b.Sub(b.Mul(arange(b, count), window.strides[axis]), pads[axis])
        offsets = b.const(np.arange(window.kernel[axis]) * window.dilations[axis])
        starts, taps = (
            b.reshape(b.Add(b.reshape(outer, [-1, 1]), b.Mul(inner, step)), [-1])
            for outer, inner in ((starts, first), (taps, offsets))
        )
    return starts, taps
