"""Merging axes where an op has more than its kernel takes."""

from collections.abc import Callable, Hashable, Sequence
from itertools import chain, groupby

from qcompiler.ir import Builder, Node, Replacement, Tensor, ops
from qcompiler.ir.builder import Size
from qcompiler.rewrites.decompositions.indices import filled, flat


def merge_axes(b: Builder, node: Node, most: int) -> Replacement:
    rule = _RULES.get(node.op)
    return rule(b, node, most) if rule else None


def transpose_within(b: Builder, x: Tensor, perm: Sequence[int], most: int) -> Tensor:
    """A transpose on as few axes as it needs: unit axes are dropped, and those that move together are merged."""
    sizes = b.sizes(x)
    moving = [axis for axis in perm if x.dims[axis] != 1]
    places = {axis: place for place, axis in enumerate(sorted(moving))}
    runs: list[list[int]] = []
    for axis in moving:
        if runs and places[axis] == places[runs[-1][-1]] + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    merged = b.reshape(x, [b.size(x, *run) for run in sorted(runs)]) if len(runs) > 1 else x
    if len(runs) > most:  # move one run into place, which merges it with its neighbour
        current = sorted(runs)
        at = next(i for i, (have, want) in enumerate(zip(current, runs)) if have != want)
        source = current.index(runs[at])
        blocks = [current[:at], current[at:source], [runs[at]], current[source + 1 :]]
        swapped = b.reshape(x, [b.size(x, *(axis for run in block for axis in run)) for block in blocks])
        current = [*blocks[0], *blocks[2], *blocks[1], *blocks[3]]
        merged = b.reshape(b.transpose(swapped, (0, 2, 1, 3)), [b.size(x, *run) for run in current])
        merged = transpose_within(b, merged, [current.index(run) for run in runs], most)
    elif len(runs) > 1:
        merged = b.transpose(merged, [sorted(runs).index(run) for run in runs])
    return b.reshape(merged, [sizes[axis] for axis in perm])


def _transpose(b: Builder, node: Node, most: int) -> Replacement:
    return transpose_within(b, node.inputs[0], node.attr("perm"), most)


def _elementwise(b: Builder, node: Node, most: int) -> Replacement:
    """Neighbouring axes along which the same operands are broadcast become one."""
    shape = node.output.dims
    operands = {t: b.reshape(t, [*[1] * (len(shape) - t.rank), *b.sizes(t)]) for t in node.inputs if t.name and t.rank}
    sizes = [_broadcast_size(b, list(operands.values()), axis) for axis in range(len(shape))]

    def pattern(axis: int) -> Hashable:
        column = [tensor.dims[axis] for tensor in operands.values()]
        # A symbol that is not the result's may turn out to be 1 or not, so its axis stays alone.
        return tuple(dim == 1 for dim in column) if set(column) <= {1, shape[axis]} else axis

    runs = [list(run) for _, run in groupby((axis for axis, dim in enumerate(shape) if dim != 1), pattern)]
    if len(runs) > most:  # spell out the broadcasts of the leading axes, which can then be one
        runs = [list(chain(*runs[: 1 - most])), *runs[1 - most :]]
        last = runs[0][-1] + 1
        operands = {t: filled(b, x, [*sizes[:last], *b.sizes(x)[last:]]) for t, x in operands.items()}
    merged = {t: b.reshape(x, [b.size(x, *run) for run in runs]) for t, x in operands.items()}
    return b.reshape(b.again(node, *(merged.get(t, t) if t.name else None for t in node.inputs)), sizes)


def _broadcast_size(b: Builder, operands: list[Tensor], axis: int) -> Size:
    by_dim = {x.dims[axis]: x for x in operands if x.dims[axis] != 1}
    if static := [dim for dim in by_dim if isinstance(dim, int)]:
        return static[0]
    size, *others = [b.size(x, axis) for x in by_dim.values()] or [1]
    for other in others:
        size = b.Where(b.Equal(other, 1), size, other)
    return size


def _around(b: Builder, x: Tensor, axis: int) -> Tensor:
    """`x` with three axes: all before `axis`, that one, and all after it."""
    return b.reshape(x, [b.size(x, *range(axis)), b.size(x, axis), b.size(x, *range(axis + 1, x.rank))])


def _restored(b: Builder, result: Tensor, x: Tensor, axis: int) -> Tensor:
    sizes = b.sizes(x)
    sizes[axis] = b.size(result, 1)
    return b.reshape(result, sizes)


def _along_axis(b: Builder, node: Node, most: int) -> Replacement:
    x = node.inputs[0]
    axis = node.attr("axis") % x.rank
    operands = [_around(b, t, axis) if t is x or node.op == "Concat" else t for t in node.inputs if t.name]
    return [_restored(b, y, x, axis) for y in b.op(node.op, operands, node.attrs | {"axis": 1}, len(node.outputs))]


def _arg_extremum(b: Builder, node: Node, most: int) -> Replacement:
    x = node.inputs[0]
    axis, sizes = node.attr("axis") % x.rank, b.sizes(x)
    sizes[axis : axis + 1] = [1] * node.attr("keepdims")
    return b.reshape(b.again(node, _around(b, x, axis), axis=1), sizes)


def _cumulative(b: Builder, node: Node, most: int) -> Replacement:
    x, axis = node.inputs
    return None if axis.value is None else b.reshape(b.again(node, _around(b, x, axis.ints[0] % x.rank), 1), b.sizes(x))


def _gather(b: Builder, node: Node, most: int) -> Replacement:
    x, indices = node.inputs
    axis, sizes = node.attr("axis") % x.rank, b.sizes(x)
    picked = b.again(node, _around(b, x, axis), flat(b, indices), axis=1)
    return b.reshape(picked, [*sizes[:axis], *b.sizes(indices), *sizes[axis + 1 :]])


def _tile(b: Builder, node: Node, most: int) -> Replacement:
    x = node.inputs[0]
    for axis, repeats in enumerate(node.inputs[1].ints):
        if repeats != 1:
            x = _restored(b, b.Tile(_around(b, x, axis), [1, repeats, 1]), x, axis)
    return x


def _slice(b: Builder, node: Node, most: int) -> Replacement:
    x, starts, ends, axes, steps = node.inputs[0], node.inputs[1], node.inputs[2], node.input(3), node.input(4)
    for position, axis in enumerate(axes.ints if axes else range(starts.extent(0))):
        start, end, step = (t and b.slice(t, 0, position, position + 1) for t in (starts, ends, steps))
        part = b.Slice(_around(b, x, axis % x.rank), start, end, b.const([1], starts.dtype), step)
        x = _restored(b, part, x, axis % x.rank)
    return x


def _expand(b: Builder, node: Node, most: int) -> Replacement:
    """One axis at a time."""
    if not node.output.is_static:
        return None
    x, sizes = node.inputs[0], b.sizes(node.output)
    x = b.reshape(x, [*[1] * (len(sizes) - x.rank), *b.sizes(x)])
    for axis in [axis for axis, size in enumerate(sizes) if x.dims[axis] != size]:
        x = _restored(b, b.Expand(_around(b, x, axis), b.vector([1, sizes[axis], 1])), x, axis)
    return x


def _reduction(b: Builder, node: Node, most: int) -> Replacement:
    x, axes = node.inputs[0], ops.reduced_axes(node)
    kept = [axis for axis in range(x.rank) if axis not in axes]
    rows = b.reshape(b.transpose(x, [*kept, *axes]), [b.size(x, *kept), b.size(x, *axes)])
    shown = range(x.rank) if node.attr("keepdims") else kept
    return b.reshape(b.again(node, rows, [1]), [b.size(x, axis) if axis in kept else 1 for axis in shown])


_RULES: dict[str, Callable[[Builder, Node, int], Replacement]] = {
    **dict.fromkeys(ops.UNARY | ops.BROADCASTING, _elementwise),
    **dict.fromkeys(("Concat", "LogSoftmax", "Softmax", "Split", "TopK"), _along_axis),
    **dict.fromkeys(ops.REDUCTIONS, _reduction),
    **dict.fromkeys(("ArgMax", "ArgMin"), _arg_extremum),
    "CumSum": _cumulative,
    "Expand": _expand,
    "Gather": _gather,
    "Slice": _slice,
    "Tile": _tile,
    "Transpose": _transpose,
}
