"""Reductions, scans and selections, toward the plain forms that kernels take."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor, ops
from qcompiler.rewrites.decompositions.indices import count, filled, reverse, scalar
from qcompiler.rewrites.decompositions.ranks import merge_axes
from qcompiler.rewrites.decompositions.registry import decomposes


def _reduce(b: Builder, op: str, x: Tensor, node: Node, keepdims: int | None = None) -> Tensor:
    """Another reduction over the node's axes."""
    axes = ops.reduced_axes(node)
    return b.op(op, [x, axes], {"keepdims": node.attr("keepdims") if keepdims is None else keepdims})[0] if axes else x


@decomposes("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
def without_axes(b: Builder, node: Node) -> Replacement:
    return None if ops.reduced_axes(node) else node.inputs[0]


@decomposes("ReduceMean")
def mean_of_integers(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    if x.is_float:
        return None
    return b.Div(_reduce(b, "ReduceSum", x, node), b.cast(scalar(b, b.size(x, *ops.reduced_axes(node))), x.dtype))


@decomposes("ReduceL1")
def l1(b: Builder, node: Node) -> Replacement:
    return _reduce(b, "ReduceSum", b.Abs(node.inputs[0]), node)


@decomposes("ReduceSumSquare", fragile=True)
def sum_of_squares(b: Builder, node: Node) -> Replacement:
    return _reduce(b, "ReduceSum", b.Mul(node.inputs[0], node.inputs[0]), node)


@decomposes("ReduceL2", fragile=True)
def l2(b: Builder, node: Node) -> Replacement:
    x = b.cast(node.inputs[0], np.float32)
    return b.cast(b.Sqrt(_reduce(b, "ReduceSum", b.Mul(x, x), node)), node.output.dtype)


@decomposes("ReduceLogSum", fragile=True)
def log_sum(b: Builder, node: Node) -> Replacement:
    return b.cast(b.Log(_reduce(b, "ReduceSum", b.cast(node.inputs[0], np.float32), node)), node.output.dtype)


@decomposes("ReduceLogSumExp", fragile=True)
def log_sum_exp(b: Builder, node: Node) -> Replacement:
    x, largest = b.cast(node.inputs[0], np.float32), float(np.finfo(np.float32).max)
    peak = b.Clip(_reduce(b, "ReduceMax", x, node, keepdims=1), -largest, largest)  # inf - inf would be NaN
    rest = b.Log(_reduce(b, "ReduceSum", b.Exp(b.Sub(x, peak)), node))
    return b.cast(b.Add(rest, b.reshape(peak, b.sizes(rest))), node.output.dtype)


@decomposes("ArgMax", "ArgMin")
def plain_arg_extremum(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    axis = node.attr("axis") % x.rank
    if node.attr("keepdims"):
        return b.reshape(b.again(node, x, keepdims=0), [1 if i == axis else b.size(x, i) for i in range(x.rank)])
    if node.attr("select_last_index"):
        last = b.Sub(b.cast(scalar(b, b.size(x, axis)), np.int64), 1)
        return b.Sub(last, b.again(node, reverse(b, x, axis), select_last_index=0))
    if x.dtype != np.int64:
        return None
    best = (b.ReduceMax if node.op == "ArgMax" else b.ReduceMin)(x, [axis])
    return b.ArgMax(b.cast(b.Equal(x, best), np.int32), axis=axis, keepdims=0)


@decomposes("Hardmax")
def hardmax(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    axis = node.attr("axis") % x.rank
    best = b.cast(b.ArgMax(x, axis=axis), np.int32)
    return b.cast(b.Equal(best, count(b, b.size(x, axis), x.rank - axis - 1)), x.dtype)


@decomposes("TopK")
def largest_along_last_axis(b: Builder, node: Node) -> Replacement:
    x, k, axis = *node.inputs, node.attr("axis")
    if axis % x.rank != x.rank - 1:
        results = b.op("TopK", [b.move_axis(x, axis, -1), k], node.attrs | {"axis": -1}, 2)
        return [b.move_axis(result, -1, axis) for result in results]
    if node.attr("largest") or x.dtype.kind == "u":
        return None

    def flipped(values: Tensor) -> Tensor:
        return b.Neg(values) if x.is_float else b.Sub(-1, values)  # the lowest integer has no negative

    values, places = b.op("TopK", [flipped(x), k], {}, 2)
    return [flipped(values), places]


@decomposes("CumProd", "CumSum", fragile=True)
def by_doubling(b: Builder, node: Node) -> Replacement:
    """Each round doubles the number of factors or terms that an element holds."""
    (x, given), multiplies = node.inputs, node.op == "CumProd"
    if not multiplies and x.dtype not in (np.float32, np.int32, np.int64):
        return None  # a wider type has a kernel
    if given.value is None:  # compute along every axis, and choose
        total = b.again(node, x, 0)
        for axis in range(1, x.rank):
            total = b.Where(b.Equal(b.Mod(b.reshape(given, []), x.rank), axis), b.again(node, x, axis), total)
        return total
    axis = given.ints[0] % x.rank
    length = x.extent(axis)

    def shifted(y: Tensor, by: int) -> Tensor:
        idle = filled(b, b.const(int(multiplies), x.dtype), [by if i == axis else b.size(x, i) for i in range(x.rank)])
        parts = [b.slice(y, axis, by), idle] if node.attr("reverse") else [idle, b.slice(y, axis, 0, length - by)]
        return b.concat(parts, axis)

    total = shifted(x, 1) if node.attr("exclusive") else x
    for power in range((length - 1).bit_length()):
        total = (b.Mul if multiplies else b.Add)(total, shifted(total, 2**power))
    return total


@decomposes("ReduceMean", "ReduceSum")
def along_one_axis(b: Builder, node: Node) -> Replacement:
    return merge_axes(b, node, 2) if len(ops.reduced_axes(node)) > 1 else None
