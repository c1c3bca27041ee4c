"""Ops that make their elements from positions."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, integers
from qcompiler.rewrites.decompositions.indices import count, scalar, wrap
from qcompiler.rewrites.decompositions.registry import decomposes


@decomposes("Range", fragile=True)
def by_counting(b: Builder, node: Node) -> Replacement:
    if node.marks.get("_counts"):
        return None
    start, limit, delta = (b.reshape(tensor, []) for tensor in node.inputs)
    span = limit if start.scalar == 0 else b.Sub(limit, start)
    if start.is_float:
        steps = b.Ceil(b.Div(span, delta))
    else:
        steps = span if delta.scalar == 1 else b.Div(b.Add(span, b.Sub(delta, b.Sign(delta))), delta)
    steps = b.cast(steps, np.int32)
    numbers = b.cast(count(b, steps if integers.is_position(steps) else b.Max(steps, 0)), start.dtype)
    numbers = numbers if delta.scalar == 1 else b.Mul(numbers, delta)
    return numbers if start.scalar == 0 else b.Add(numbers, start)


@decomposes("Trilu")
def triangle(b: Builder, node: Node) -> Replacement:
    x, k = node.inputs[0], node.input(1)
    rows, columns = count(b, b.size(x, -2), 1), count(b, b.size(x, -1))
    diagonal = b.Add(rows, scalar(b, b.Clip(k, -(2**30), 2**30))) if k else rows
    kept = (b.GreaterOrEqual if node.attr("upper") else b.LessOrEqual)(columns, diagonal)
    return b.And(kept, x) if x.dtype == np.bool_ else b.Where(kept, x, 0)


@decomposes("EyeLike")
def eye(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    diagonal = b.Add(count(b, b.size(x, 0), 1), node.attr("k"))
    return b.cast(b.Equal(diagonal, count(b, b.size(x, 1))), node.output.dtype)


@decomposes("OneHot")
def one_hot(b: Builder, node: Node) -> Replacement:
    indices, depth, values = node.inputs
    axis, sizes = node.attr("axis") % (indices.rank + 1), b.sizes(indices)
    depth = b.cast(b.reshape(depth, [1]), np.int64)
    length = depth if depth.value is None else depth.ints[0]
    places = b.reshape(wrap(b, indices, scalar(b, length)), [*sizes[:axis], 1, *sizes[axis:]])
    hot = b.Equal(places, count(b, length, indices.rank - axis))
    return b.Where(hot, b.slice(values, 0, 1, 2), b.slice(values, 0, 0, 1))
