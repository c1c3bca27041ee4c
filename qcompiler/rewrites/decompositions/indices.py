"""Arithmetic on indices and sizes, for decompositions. Indices are int32, which every kernel takes."""

from collections.abc import Sequence

import numpy as np

from qcompiler.ir import Builder, Tensor, integers
from qcompiler.ir.builder import Size


def scalar(b: Builder, size: Size) -> Tensor:
    return b.const(size, np.int32) if isinstance(size, int) else b.cast(b.reshape(size, []), np.int32)


def count(b: Builder, size: Size, trailing: int = 0) -> Tensor:
    """0, 1, ... up to `size`, followed by `trailing` unit axes."""
    if isinstance(size, int):
        return b.const(np.arange(size).reshape(size, *[1] * trailing), np.int32)
    numbers = b.Range(np.int32(0), scalar(b, size), np.int32(1), _counts=True)
    return b.reshape(numbers, [size, *[1] * trailing]) if trailing else numbers


def wrap(b: Builder, indices: Tensor, size: Tensor) -> Tensor:
    """Indices where those that count from the end count from the start."""
    narrow = b.cast(indices, np.int32)
    if integers.is_position(indices):
        return narrow
    return b.Add(narrow, b.Mul(b.cast(b.Less(narrow, 0), np.int32), b.cast(size, np.int32)))


def take(b: Builder, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """Gather, by indices that are not negative."""
    return b.Gather(x, indices, axis=axis, _wrapped=True)


def element(b: Builder, vector: Tensor, position: int) -> Size:
    """One size from a list of them."""
    item = b.cast(b.slice(vector, 0, position, position + 1), np.int64)
    return item if item.value is None else item.ints[0]


def filled(b: Builder, value: Tensor, sizes: Sequence[Size]) -> Tensor:
    """`value`, broadcast to exactly these sizes."""
    return b.Expand(value, b.vector(sizes), _whole=True)


def reverse(b: Builder, x: Tensor, axis: int) -> Tensor:
    return b.slice(x, axis, -1, None, -1)


def flat(b: Builder, x: Tensor) -> Tensor:
    return b.reshape(x, [b.size(x, *range(x.rank))])
