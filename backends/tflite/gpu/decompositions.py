"""What legalization makes of the forms that the GPU's rules object to. A CPU is faster without these."""

from collections.abc import Callable

import numpy as np

from qcompiler.backend import Builder, Node, Replacement, Tensor, ops
from qcompiler.backends.tflite.gpu import rules

Decomposition = Callable[[Builder, Node], Replacement]
DECOMPOSITIONS: dict[str, list[Decomposition]] = {}


def _decomposes(*names: str) -> Callable[[Decomposition], Decomposition]:
    def register(decomposition: Decomposition) -> Decomposition:
        for op in names:
            DECOMPOSITIONS.setdefault(op, []).append(decomposition)
        return decomposition

    return register


@_decomposes("Expand")
def tile(b: Builder, node: Node) -> Replacement:
    x, sizes = node.inputs[0], node.output.static_shape
    x = b.reshape(x, [*[1] * (len(sizes) - x.rank), *x.static_shape])
    return x if x.shape == sizes else b.Tile(x, [size // own for size, own in zip(sizes, x.static_shape)])


@_decomposes(*rules.BINARY)
def spread_first(b: Builder, node: Node) -> Replacement:
    if len(node.inputs) != 2 or not rules.spread_by_constant(node):
        return None
    return b.again(node, *(b.Expand(t, node.output.static_shape) if t.value is None else t for t in node.inputs))


@_decomposes("Where")
def spread_branches(b: Builder, node: Node) -> Replacement:
    if not rules.uneven_branches(node):
        return None
    sizes = b.const(node.output.static_shape, np.int64)
    branches = [t if t.scalar is not None else b.Expand(t, sizes) for t in node.inputs[1:]]
    scalars = all(t.scalar is not None for t in branches)
    return b.again(node, b.Expand(node.inputs[0], sizes) if scalars else node.inputs[0], *branches)


@_decomposes("Pow")
def power_of_magnitude(b: Builder, node: Node) -> Replacement:
    x, exponent = node.inputs
    if not x.is_float or x.dtype != exponent.dtype or exponent.scalar in (-2, -1, 1, 2, 3, 4):
        return None
    if not rules.negative_base(node):
        return None
    size, odd = b.Pow(b.Abs(x), exponent), b.Equal(b.Abs(b.Mod(exponent, 2.0, fmod=1)), 1.0)
    if odd.value is not None and not odd.value.any():
        return size
    return b.Where(b.And(b.Less(x, 0.0), odd), b.Neg(size), size)


@_decomposes("LeakyRelu")
def two_slopes(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    return b.Add(b.Relu(x), b.Mul(b.Min(x, 0.0), node.attr("alpha")))


@_decomposes("ArgMin")
def largest_of_the_negated(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    flipped = b.Neg(x) if x.is_float else b.Sub(-1, b.cast(x, np.int32))  # the lowest integer has no negative
    return b.op("ArgMax", [flipped], node.attrs)[0]


@_decomposes("Gather")
def by_a_vector(b: Builder, node: Node) -> Replacement:
    x, indices, axis = *node.inputs, node.attr("axis")
    if indices.rank == 1:
        return None
    if indices.scalar is None:
        picked = b.again(node, x, b.reshape(indices, [indices.typical_size]))
    else:
        start = indices.ints[0] % x.extent(axis)
        picked = b.slice(x, axis, start, start + 1)
    return b.reshape(picked, node.output.static_shape)


@_decomposes("Slice")
def gather_backward(b: Builder, node: Node) -> Replacement:
    x, ranges = node.inputs[0], ops.slice_ranges(node)
    if all(span.step > 0 for span in ranges.values()):
        return None
    for axis, span in ranges.items():
        if span.step > 0:
            x = b.slice(x, axis, span.start, span.stop, span.step)
        else:
            x = b.Gather(x, np.arange(x.extent(axis), dtype=np.int32)[span], axis=axis)
    return x


@_decomposes("Pad")
def join_borders(b: Builder, node: Node) -> Replacement:
    pads = node.inputs[1].ints
    if node.attr("mode") != "constant" or node.input(3) or min(pads, default=-1) < 0 or not rules.unusual_padding(node):
        return None
    return with_borders(b, node)


def with_borders(b: Builder, pad: Node) -> Tensor:
    """A constant Pad, as Concats."""
    x, pads = pad.inputs[0], pad.inputs[1].ints
    value = b.reshape(pad.input(2) or b.const(0, x.dtype), [])
    for axis in range(x.rank):
        shapes = [[*x.static_shape[:axis], size, *x.static_shape[axis + 1 :]] for size in pads[axis :: x.rank]]
        before, after = ([b.Expand(value, shape)] if shape[axis] else [] for shape in shapes)
        x = b.concat([*before, x, *after], axis)
    return x


@_decomposes("TopK")
def whole_groups(b: Builder, node: Node) -> Replacement:
    x, k = node.inputs
    if not rules.ragged_rows(node) or not node.attr("largest") or node.attr("axis") % x.rank != x.rank - 1:
        return None
    filler = b.Expand(-np.inf, [*x.static_shape[:-1], -x.extent(-1) % rules.LANES])
    return b.op("TopK", [b.concat([x, filler], -1), k], node.attrs, 2)


@_decomposes("TopK")
def count_the_better(b: Builder, node: Node) -> Replacement:
    """An integer's rank is the number of those that are larger, or equal and earlier."""
    x, k = node.inputs
    if not rules.short_integer_rows(node) or not node.attr("largest") or node.attr("axis") % x.rank != x.rank - 1:
        return None
    places = np.arange(x.extent(-1), dtype=np.int32)
    own, others = (b.reshape(b.cast(x, np.int32), shape) for shape in ([-1, 1, len(places)], [-1, len(places), 1]))
    better = b.Or(b.Greater(others, own), b.And(b.Equal(others, own), places[:, None] < places))
    chosen = b.Equal(b.ReduceSum(b.cast(better, np.int32), [1]), places[: k.ints[0], None])
    results = [b.ReduceSum(b.Where(chosen, each, np.int32(0)), [2]) for each in (own, b.const(places))]
    return [b.cast(b.reshape(new, old.static_shape), old.dtype) for new, old in zip(results, node.outputs)]


@_decomposes("Conv")
def repeat_channels(b: Builder, node: Node) -> Replacement:
    if not rules.depth_multiplier(node):
        return None
    outputs, groups = node.inputs[1].extent(0), node.attr("group")
    repeated = b.Gather(node.inputs[0], np.arange(outputs, dtype=np.int32) // (outputs // groups), axis=1)
    return b.again(node, repeated, *node.operands[1:], group=outputs)


@_decomposes("Conv", "ConvTranspose")
def parameters_apart(b: Builder, node: Node) -> Replacement:
    x, weights, bias, groups = node.inputs[0], node.inputs[1], node.input(2), node.attr("group")
    if bias and bias.value is None:
        return b.Add(b.again(node, x, weights), b.reshape(bias, [-1, *[1] * (x.rank - 2)]))
    if node.op != "Conv" or not rules.varying_parameters(node):
        return None

    def part(tensor: Tensor, axis: int, group: int) -> Tensor:
        size = tensor.extent(axis) // groups
        return b.slice(tensor, axis, group * size, (group + 1) * size)

    parts = [(part(x, 1, i), part(weights, 0, i), bias and part(bias, 0, i)) for i in range(groups)]
    return b.concat([b.again(node, *operands, group=1) for operands in parts], 1)


@_decomposes("ScatterND")
def sum_where_named(b: Builder, node: Node) -> Replacement:
    """Each row is the sum of the updates whose place is its own."""
    if not node.marks.get("_into_zeros"):
        return None
    zeros, places, updates = node.inputs
    rows, count = zeros.extent(0), updates.extent(0)
    named = b.Equal(b.reshape(b.cast(places, np.int32), [count, 1]), np.arange(rows, dtype=np.int32).reshape(-1, 1, 1))
    total = b.ReduceSum(b.Where(named, b.reshape(updates, [count, -1]), 0), [1])
    return b.reshape(total, zeros.static_shape)
