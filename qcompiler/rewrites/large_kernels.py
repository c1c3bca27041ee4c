"""A window that is larger than a target takes, as smaller ones that compute the same."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.ir.windows import Window
from qcompiler.rewrites.decompositions.spatial import padded


def split_kernel(b: Builder, node: Node, most: int) -> Replacement:
    """A step toward kernels of at most `most` taps along each axis."""
    if node.op not in _SPLITS or node.wants(1):
        return None
    window = Window.of(node)
    if max(window.kernel) <= most or window.auto_pad != "NOTSET":
        return None
    return _SPLITS[node.op](b, node, window, most)


def _sum_of_square_tiles(b: Builder, node: Node, window: Window, most: int) -> Replacement:
    return sum_of_tiles(b, node, [most] * window.rank)


def sum_of_tiles(b: Builder, node: Node, shape: Sequence[int]) -> Replacement:
    """Each tile of the kernel sees the input shifted, which other pads do for it as far as the node has any."""
    window, weights, parts = Window.of(node), node.inputs[1].array, list[tuple[float, Tensor]]()
    whole, pads = node.inputs[0], window.pads
    if not all(isinstance(size, int) for size in window.sizes):  # which may be shorter than a crop
        whole, pads = padded(b, whole, pads), (0,) * len(pads)
    for corner in itertools.product(*(range(0, size, most) for size, most in zip(window.kernel, shape))):
        # The last tile reaches back over zeros, so that all have one size and fewer need the input cropped.
        starts = [max(min(at, size - most), 0) for at, size, most in zip(corner, window.kernel, shape)]
        tile = weights[(slice(None), slice(None), *(slice(at, at + most) for at, most in zip(corner, shape)))]
        tile = np.pad(tile, [(0, 0), (0, 0), *((at - start, 0) for at, start in zip(corner, starts))])
        x, begins, ends = whole, list[int](), list[int]()
        for axis, (start, dilation) in enumerate(zip(starts, window.dilations)):
            begin = pads[axis] - start * dilation
            end = pads[window.rank + axis] - (window.kernel[axis] - start - tile.shape[2 + axis]) * dilation
            x = b.slice(x, 2 + axis, max(-begin, 0), min(end, 0) or None)
            begins.append(max(begin, 0))
            ends.append(max(end, 0))
        if 0 in x.dims:  # the tile only ever meets padding
            continue
        constant = b.const(tile)
        constant.pinned = node.inputs[1].pinned
        bias = None if parts else node.input(2)
        parts.append((np.square(tile).sum(), b.again(node, x, constant, bias, pads=begins + ends, kernel_shape=None)))
    # The quiet ones are added first, so that few sums are rounded on a coarse scale.
    return functools.reduce(b.Add, (part for _, part in sorted(parts, key=lambda each: each[0]))) if parts else None


def _maximum_of_maxima(b: Builder, node: Node, window: Window, most: int) -> Replacement:
    """Windows of m and n, one after the other, see m + n - 1 elements."""
    if window.spans != window.kernel or most < 2:
        return None
    first = [most if size > most else 1 for size in window.kernel]
    rest = [size - taken + 1 for size, taken in zip(window.kernel, first)]
    pads = window.ceiled_pads() if node.attr("ceil_mode") else window.pads
    # Each pad stays smaller than its kernel, so every window holds an element.
    early = [max(min(pad, m // 2), pad - n + 1) for pad, m, n in zip(pads, first * 2, rest * 2)]
    x = node.inputs[0]
    room = zip(window.sizes, early, early[window.rank :], first)
    if any(isinstance(size, int) and size + before + after < m for size, before, after, m in room):
        return None
    x = b.MaxPool(x, kernel_shape=first, pads=early)
    return b.MaxPool(x, kernel_shape=rest, strides=list(window.strides), pads=[p - e for p, e in zip(pads, early)])


def _mean_of_means(b: Builder, node: Node, window: Window, most: int) -> Replacement:
    """Blocks that tile every window are averaged first."""
    if window.spans != window.kernel or any(window.pads) or node.attr("ceil_mode"):
        return None
    strides = [k if count == 1 else s for k, s, count in zip(window.kernel, window.strides, node.output.dims[2:])]
    blocks = [
        max(m for m in range(1, most + 1) if size % m == stride % m == 0) if size > most else 1
        for size, stride in zip(window.kernel, strides)
    ]
    if max(blocks) == 1:
        return None
    x = b.AveragePool(node.inputs[0], kernel_shape=blocks, strides=blocks)
    kernel, steps = ([n // m for n, m in zip(each, blocks)] for each in (window.kernel, strides))
    return b.AveragePool(x, kernel_shape=kernel, strides=steps)


_SPLITS = {"Conv": _sum_of_square_tiles, "MaxPool": _maximum_of_maxima, "AveragePool": _mean_of_means}
