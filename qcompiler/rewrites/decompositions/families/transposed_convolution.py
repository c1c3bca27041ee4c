"""Transposed convolutions, toward plain 2-D ones that are cropped afterward, or toward ordinary convolutions."""

import math
from collections.abc import Sequence

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.ir.windows import Window
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.rewrites.decompositions.spatial import as_2d, padded, reshaped

decomposes("ConvTranspose")(as_2d)


@decomposes("ConvTranspose")
def crop_afterward(b: Builder, node: Node) -> Replacement:
    x, window = node.inputs[0], Window.of(node)
    if window.rank != 2 or node.attr("group") > 1 or not x.is_static:
        return None
    kernel, crops = _dense_kernel(b, node, (1, 1))
    if kernel is node.inputs[1] and not any(crops) and not node.attr("output_shape"):
        return None
    return _cropped(b, b.ConvTranspose(x, kernel, node.input(2), strides=list(window.strides)), crops)


@decomposes("ConvTranspose")
def subpixel_convolution(b: Builder, node: Node) -> Tensor:
    """A convolution that gives each phase of the stride its own output channels, which are then interleaved."""
    strides, groups, bias = Window.of(node).strides, node.attr("group"), node.input(2)
    rank, phases = len(strides), math.prod(strides)
    kernel, crops = _dense_kernel(b, node, strides)
    inputs, outputs, *lengths = kernel.static_shape
    taps = [length // stride for length, stride in zip(lengths, strides)]
    # The position in the kernel that each tap of each phase reads. A convolution walks its taps the other way.
    grid = np.arange(math.prod(lengths)).reshape([size for pair in zip(taps, strides) for size in pair])
    tap_axes = tuple(range(0, 2 * rank, 2))
    order = np.flip(grid, tap_axes).transpose([*(axis + 1 for axis in tap_axes), *tap_axes])
    kernel = b.Gather(b.reshape(kernel, [groups, inputs // groups, outputs, -1]), order.reshape(phases, -1), axis=3)
    kernel = b.reshape(b.transpose(kernel, (0, 2, 3, 1, 4)), [-1, inputs // groups, *taps])
    bias = bias and b.Gather(bias, np.arange(groups * outputs).repeat(phases))
    skipped = [min(crop // stride, count - 1) for crop, stride, count in zip(crops, strides * 2, taps * 2)]
    pads = [count - 1 - skip for count, skip in zip(taps * 2, skipped)]
    y = _interleaved(b, b.Conv(node.inputs[0], kernel, bias, pads=pads, group=groups), strides)
    return _cropped(b, y, [crop - skip * stride for crop, skip, stride in zip(crops, skipped, strides * 2)])


@decomposes("Col2Im")
def col2im(b: Builder, node: Node) -> Replacement:
    """Each tap is a channel that a one-hot kernel puts in its place."""
    x, image, block = node.inputs[0], node.inputs[1].ints, node.inputs[2].ints
    rank, taps = len(image), math.prod(block)
    strides, dilations = (node.attr(name) or [1] * rank for name in ("strides", "dilations"))
    pads = node.attr("pads") or [0] * 2 * rank
    room = np.add(image, np.reshape(pads, (2, -1)).sum(0)) - np.subtract(block, 1) * dilations - 1
    steps, unread = (part.tolist() for part in np.divmod(room, strides))
    planes = b.reshape(x, [-1, taps, *(count + 1 for count in steps)])
    kernel = np.eye(taps, dtype=np.float32).reshape(taps, 1, *block)
    y = b.ConvTranspose(planes, kernel, strides=strides, dilations=dilations, pads=pads, output_padding=unread)
    return b.reshape(y, [-1, x.extent(1) // taps, *image])


def _dense_kernel(b: Builder, node: Node, multiples: Sequence[int]) -> tuple[Tensor, list[int]]:
    """The kernel with zeros in place of dilation and output padding, and the crops that go with it."""
    kernel, window = node.inputs[1], Window.of(node)
    crops, grown = list(window.crops(node)), []
    for axis, (size, span, stride) in enumerate(zip(window.kernel, window.spans, window.strides)):
        if span > size:
            steps, between = np.divmod(np.arange(span), window.dilations[axis])
            with_zero = padded(b, kernel, [0] * window.rank + [int(i == axis) for i in range(window.rank)])
            kernel = b.Gather(with_zero, np.where(between, size, steps), axis=2 + axis)
        length = max(span, span - crops[window.rank + axis], stride)
        grown.append(length + -length % multiples[axis] - span)
        crops[window.rank + axis] += grown[-1]
    return padded(b, kernel, [0] * window.rank + grown), crops


def _interleaved(b: Builder, x: Tensor, strides: Sequence[int]) -> Tensor:
    rank, phases = len(strides), math.prod(strides)
    if phases == 1:
        return x
    if rank == 2 and strides[0] == strides[1]:
        return b.DepthToSpace(x, blocksize=strides[0], mode="CRD")
    batch, channels, sizes = b.size(x, 0), x.extent(1) // phases, b.sizes(x)[2:]
    split = reshaped(b, x, [batch, channels, *strides, *sizes])
    moved = b.transpose(split, [0, 1, *(first + axis for axis in range(rank) for first in (2 + rank, 2))])
    return reshaped(b, moved, [batch, channels, *map(b.times, sizes, strides)])


def _cropped(b: Builder, x: Tensor, crops: Sequence[int]) -> Tensor:
    rank = len(crops) // 2
    ends = [-crop or np.iinfo(np.int32).max for crop in crops[rank:]]
    return b.Slice(x, list(crops[:rank]), ends, list(range(2, x.rank))) if any(crops) else x
