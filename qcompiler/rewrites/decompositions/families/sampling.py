"""Ops that read an image at computed positions, toward Gather. Positions need more than 8 bits."""

import functools
import math

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.ir.builder import Size
from qcompiler.ir.windows import Window
from qcompiler.rewrites.decompositions.indices import element
from qcompiler.rewrites.decompositions.interpolation import Tap, clamped, taps_around, weighted_corners, zero_outside
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.rewrites.decompositions.spatial import arange, real, reshaped


@decomposes("GridSample", fragile=True)
def grid_sample(b: Builder, node: Node) -> Replacement:
    x, grid = node.inputs
    rank, batch = x.rank - 2, b.size(x, 0)
    points = reshaped(b, grid, [batch, b.size(grid, *range(1, rank + 1)), rank])
    taps = [_grid_taps(b, node, b.Gather(points, rank - 1 - axis, axis=2), b.size(x, 2 + axis)) for axis in range(rank)]
    total = functools.reduce(b.Add, weighted_corners(b, x, b.reshape(arange(b, batch), [-1, 1]), taps))
    return b.move_axis(reshaped(b, total, [batch, *b.sizes(grid)[1:-1], b.size(x, 1)]), -1, 1)


def _grid_taps(b: Builder, node: Node, unit: Tensor, size: Size) -> list[Tap]:
    margin, mode, padding = 0.0 if node.attr("align_corners") else 0.5, node.attr("mode"), node.attr("padding_mode")
    width = b.Add(real(b, size), 2 * margin - 1)
    taps = taps_around(b, b.Sub(b.Mul(b.Add(unit, 1.0), b.Mul(width, 0.5)), margin), mode)
    if padding == "zeros":
        return [zero_outside(b, tap, size) for tap in taps]
    if padding == "reflection":
        taps = [Tap(b.Sub(_reflected(b, b.Add(position, margin), width), margin), weight) for position, weight in taps]
    return [Tap(clamped(b, position, size), weight) for position, weight in taps]


def _reflected(b: Builder, position: Tensor, width: Tensor) -> Tensor:
    """The position, bounced back between 0 and `width`."""
    period = b.Max(b.Mul(width, 2.0), 1.0)
    return b.Abs(b.Sub(position, b.Mul(b.Round(b.Div(position, period)), period)))


@decomposes("AffineGrid", fragile=True)
def affine_grid(b: Builder, node: Node) -> Replacement:
    theta, rank = node.inputs[0], node.inputs[1].extent(0) - 2
    sizes = [element(b, node.inputs[1], 2 + axis) for axis in range(rank)]
    columns = []
    for axis, size in reversed(list(enumerate(sizes))):
        steps, length = b.cast(arange(b, size), np.float32), real(b, size)
        if node.attr("align_corners"):
            unit = b.Div(steps, b.Max(b.Sub(length, 1.0), 1.0))
        else:
            unit = b.Div(b.Add(steps, 0.5), length)
        along = b.reshape(b.Sub(b.Mul(unit, 2.0), 1.0), [-1, *[1] * (rank - 1 - axis)])
        columns.append(b.reshape(b.Expand(along, b.vector(sizes)), [-1, 1]))
    matrix = b.transpose(theta, (0, 2, 1))
    grid = b.Add(b.MatMul(b.concat(columns, 1), b.slice(matrix, 1, 0, rank)), b.slice(matrix, 1, rank))
    return reshaped(b, grid, [b.size(theta, 0), *sizes, rank])


@decomposes("RoiAlign", fragile=True)
def roi_align(b: Builder, node: Node) -> Replacement:
    x, boxes, images = node.inputs
    height, width, channels = node.attr("output_height"), node.attr("output_width"), b.size(x, 1)
    (rows, down), (columns, across) = _roi_taps(b, node, 0, height), _roi_taps(b, node, 1, width)
    taps = [
        [Tap(*(b.Unsqueeze(part, [new_axis]) for part in tap)) for tap in axis]
        for axis, new_axis in ((rows, 2), (columns, 1))
    ]
    corners = weighted_corners(b, x, b.reshape(images, [-1, 1, 1]), taps)
    join, reduce = (b.Max, b.ReduceMax) if node.attr("mode") == "max" else (b.Add, b.ReduceSum)
    cells = reduce(b.reshape(functools.reduce(join, corners), [-1, across, channels]), [1], keepdims=0)
    cells = reduce(b.reshape(cells, [-1, down, b.times(width, channels)]), [1], keepdims=0)
    return b.move_axis(reshaped(b, cells, [b.size(boxes, 0), height, width, channels]), -1, 1)


def _roi_taps(b: Builder, node: Node, axis: int, cells: int) -> tuple[list[Tap], Size]:
    """Taps as [boxes, cells * samples], and the samples in a cell. A box that needs fewer repeats its last."""
    size, ratio = b.size(node.inputs[0], 2 + axis), node.attr("sampling_ratio")
    boxes = b.Mul(b.reshape(node.inputs[1], [-1, 1, 4]), node.attr("spatial_scale"))
    start, end = (b.slice(boxes, 2, at, at + 1) for at in (1 - axis, 3 - axis))
    centred = node.attr("coordinate_transformation_mode") == "half_pixel"
    cell = b.Div(b.Sub(end, start) if centred else b.Max(b.Sub(end, start), 1.0), cells)
    needed = b.const([float(ratio)]) if ratio > 0 else b.Ceil(cell)
    most = b.ReduceMax(b.concat([b.reshape(needed, [-1]), b.const([1.0])], 0))
    samples, count = element(b, b.cast(most, np.int64), 0), b.Max(needed, 1.0)
    steps = b.cast(arange(b, samples), np.float32)
    within = b.Div(b.Add(b.Min(steps, b.Sub(count, 1.0)), 0.5), count)
    offsets = b.Add(np.arange(cells, dtype=np.float32).reshape(1, -1, 1), within)
    positions = b.Add(b.Sub(start, 0.5 * centred), b.Mul(offsets, cell))
    shares = b.cast(b.And(b.GreaterOrEqual(positions, -1.0), b.LessOrEqual(positions, real(b, size))), np.float32)
    if node.attr("mode") == "max":
        shares = b.Mul(shares, b.cast(b.Greater(needed, 0.0), np.float32))
    else:
        shares = b.Mul(shares, b.Div(b.cast(b.Less(steps, needed), np.float32), count))
    positions, shares = (b.reshape(part, [-1, b.times(cells, samples)]) for part in (positions, shares))
    taps = taps_around(b, clamped(b, positions, size), "linear")
    return [Tap(clamped(b, position, size), b.Mul(weight, shares)) for position, weight in taps], samples


@decomposes("DeformConv", fragile=True)
def deform_conv(b: Builder, node: Node) -> Replacement:
    """Sample what each tap reads into channels of its own, for a pointwise convolution."""
    x, weights, offsets = node.inputs[:3]
    window, groups, outputs = Window.of(node), node.attr("offset_group"), b.sizes(offsets)[2:]
    count, images = math.prod(window.kernel), b.times(b.size(x, 0), groups)
    points = b.size(offsets, *range(2, x.rank))
    grouped = reshaped(b, x, [images, x.extent(1) // groups, *b.sizes(x)[2:]])
    offsets = reshaped(b, offsets, [images, count, window.rank, points])
    taps = []
    for axis, (size, within) in enumerate(zip(outputs, np.indices(window.kernel))):
        starts = b.reshape(b.Mul(arange(b, size), window.strides[axis]), [-1, *[1] * (window.rank - 1 - axis)])
        starts = b.cast(b.reshape(b.Expand(starts, b.vector(outputs)), [-1]), np.float32)
        regular = b.Add(starts, (within.reshape(-1, 1) * window.dilations[axis] - window.pads[axis]).astype(np.float32))
        around = taps_around(b, b.Add(b.Gather(offsets, axis, axis=2), regular), "linear")
        taps.append([zero_outside(b, tap, b.size(x, 2 + axis)) for tap in around])
    read = functools.reduce(b.Add, weighted_corners(b, grouped, b.reshape(arange(b, images), [-1, 1, 1]), taps))
    if mask := node.input(4):
        read = b.Mul(read, reshaped(b, mask, [images, count, points, 1]))
    columns = reshaped(b, b.move_axis(read, -1, 1), [b.size(x, 0), x.extent(1) * count, *outputs])
    pointwise = b.reshape(weights, [weights.extent(0), -1, *[1] * window.rank])
    return b.Conv(columns, pointwise, node.input(3), group=node.attr("group"))
