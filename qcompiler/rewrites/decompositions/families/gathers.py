"""Reading by index, toward a Gather along one axis with no negative index."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.rewrites.decompositions.indices import count, flat, scalar, take, wrap
from qcompiler.rewrites.decompositions.registry import decomposes


def element_places(b: Builder, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Where the elements that GatherElements names lie in `x` once it is flat."""

    def strided(places: Tensor, axis: int) -> Tensor:
        stride = b.size(x, *range(axis + 1, x.rank))
        return places if stride == 1 else b.Mul(places, scalar(b, stride))

    places = strided(wrap(b, indices, scalar(b, b.size(x, axis))), axis)
    for other in range(x.rank):
        if other != axis and indices.dims[other] != 1:
            places = b.Add(places, strided(count(b, b.size(indices, other), x.rank - other - 1), other))
    return places


def row_places(b: Builder, x: Tensor, indices: Tensor, batch: int = 0) -> tuple[Tensor, int]:
    """Where the slices that GatherND names lie in `x` once its indexed axes are one; and the number of those."""
    depth = batch + indices.extent(-1)
    sizes = b.vector([b.size(x, axis) for axis in range(batch, depth)])
    strides = b.vector([b.size(x, *range(axis + 1, depth)) for axis in range(batch, depth)])
    places = wrap(b, indices, sizes)
    if depth - batch == 1:
        places = b.reshape(places, b.sizes(indices)[:-1])
    else:
        places = b.ReduceSum(b.Mul(places, b.cast(strides, np.int32)), [-1], keepdims=0)
    for axis in range(batch):
        first = count(b, b.size(x, axis), places.rank - axis - 1)
        places = b.Add(places, b.Mul(first, scalar(b, b.size(x, *range(axis + 1, depth)))))
    return places, depth


@decomposes("Gather")
def from_the_start(b: Builder, node: Node) -> Replacement:
    x, indices, axis = *node.inputs, node.attr("axis")
    return None if node.marks.get("_wrapped") else take(b, x, wrap(b, indices, scalar(b, b.size(x, axis))), axis)


@decomposes("GatherElements")
def gather_elements(b: Builder, node: Node) -> Replacement:
    x, indices = node.inputs
    return take(b, flat(b, x), element_places(b, x, indices, node.attr("axis") % x.rank))


@decomposes("GatherND")
def gather_slices(b: Builder, node: Node) -> Replacement:
    x, indices = node.inputs
    places, depth = row_places(b, x, indices, node.attr("batch_dims"))
    return take(b, b.reshape(x, [b.size(x, *range(depth)), *b.sizes(x)[depth:]]), places)


@decomposes("NonZero")
def nonzero(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    return None if x.dtype == np.bool_ and x.rank else b.NonZero(b.reshape(b.cast(x, np.bool_), b.sizes(x) or [1]))


@decomposes("Compress")
def compress(b: Builder, node: Node) -> Replacement:
    x, condition, axis = *node.inputs, node.attr("axis")
    if axis is None:
        x, axis = flat(b, x), 0
    condition = b.Slice(condition, [0], b.vector([b.size(x, axis)]))
    return take(b, x, take(b, b.NonZero(condition), b.const(0)), axis)


@decomposes("ReverseSequence")
def reverse_sequence(b: Builder, node: Node) -> Replacement:
    x, lengths = node.inputs[0], b.cast(node.inputs[1], np.int32)
    time, batch = node.attr("time_axis"), node.attr("batch_axis")
    steps, lengths = count(b, b.size(x, time), 1 - time), b.reshape(lengths, [b.size(x, batch), *[1] * time])
    sources = b.Where(b.Less(steps, lengths), b.Sub(b.Sub(lengths, 1), steps), steps)
    return take(b, b.reshape(x, [b.size(x, 0, 1), *b.sizes(x)[2:]]), _pairs(b, x, sources, time))


def _pairs(b: Builder, x: Tensor, sources: Tensor, time: int) -> Tensor:
    rows, columns = (sources, count(b, b.size(x, 1))) if time == 0 else (count(b, b.size(x, 0), 1), sources)
    return b.Add(b.Mul(rows, scalar(b, b.size(x, 1))), columns)
