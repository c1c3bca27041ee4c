"""The inputs that each tap of a convolution's kernel reads."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from qcompiler.ir import Array, Node
from qcompiler.ir.windows import Window

Index = tuple[slice, ...]


def padded_shape(node: Node, source: tuple[int, ...], result: tuple[int, ...]) -> tuple[tuple[int, ...], Index]:
    """The input's shape with room for every window, and where the input lies in that."""
    window, sizes, inner = Window.of(node), list(source[:2]), [slice(None), slice(None)]
    for axis, (size, count) in enumerate(zip(source[2:], result[2:])):
        reach, before = (count - 1) * window.strides[axis] + window.spans[axis], window.pads[axis]
        if window.auto_pad.startswith("SAME"):
            before = (max(reach - size, 0) + (window.auto_pad == "SAME_LOWER")) // 2
        sizes.append(max(reach, before + size))
        inner.append(slice(before, before + size))
    return tuple(sizes), tuple(inner)


def pad(node: Node, x: Array, result: tuple[int, ...], value: float = 0.0) -> Array:
    shape, inner = padded_shape(node, x.shape, result)
    if shape == x.shape:
        return x
    padded = np.full(shape, value, np.float32)
    padded[inner] = x
    return padded


def taps(node: Node, result: tuple[int, ...]) -> Iterator[Index]:
    """For each tap, the part of the padded input that it reads. Each has the output's spatial shape."""
    window = Window.of(node)
    for offsets in itertools.product(*map(range, window.kernel)):
        spans = zip(offsets, window.dilations, window.strides, result[2:])
        yield slice(None), slice(None), *(slice(k * d, k * d + (n - 1) * s + 1, s) for k, d, s, n in spans)


def patches(node: Node, x: Array, result: tuple[int, ...], positions: Array) -> Array:
    """What a Conv or Linear multiplies its weights by at these flat output positions: [inputs * taps, positions]."""
    if node.op == "Linear":
        return np.asarray(x.reshape(-1, x.shape[-1])[positions].T)
    window, (_, inner) = Window.of(node), padded_shape(node, x.shape, result)
    batch, *place = np.unravel_index(positions, (result[0], *result[2:]))
    offsets = np.unravel_index(np.arange(math.prod(window.kernel)), window.kernel)
    flat, inside = batch[None], np.True_
    for axis, size in enumerate(x.shape[2:]):
        spots = offsets[axis][:, None] * window.dilations[axis] + place[axis] * window.strides[axis]
        spots -= inner[2 + axis].start
        flat, inside = flat * size + spots, inside & (spots >= 0) & (spots < size)
    columns = np.take(np.moveaxis(x, 1, 0).reshape(x.shape[1], -1), flat, 1, mode="clip")
    if not inside.all():
        np.copyto(columns, 0, where=~inside)
    return columns.reshape(-1, len(positions))
