"""Ops that move elements, toward Reshape, Transpose, Slice and Concat."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor, integers, symbolic
from qcompiler.ir.builder import Size
from qcompiler.rewrites.decompositions.indices import element, filled
from qcompiler.rewrites.decompositions.registry import decomposes


@decomposes("Flatten")
def flatten(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    axes, axis = range(x.rank), node.attr("axis")
    return b.reshape(x, [b.size(x, *axes[:axis]), b.size(x, *axes[axis:])])


@decomposes("Squeeze")
def squeeze(b: Builder, node: Node) -> Replacement:
    x, axes = node.inputs[0], node.input(1)
    dropped = {axis % x.rank for axis in axes.ints} if axes else {i for i in range(x.rank) if x.extent(i) == 1}
    return b.reshape(x, [b.size(x, axis) for axis in range(x.rank) if axis not in dropped])


@decomposes("Unsqueeze")
def unsqueeze(b: Builder, node: Node) -> Replacement:
    x, axes = node.inputs[0], node.inputs[1].ints
    sizes = b.sizes(x)
    for axis in sorted(axis % (x.rank + len(axes)) for axis in axes):
        sizes.insert(axis, 1)
    return b.reshape(x, sizes)


@decomposes("Reshape")
def spell_out_copies(b: Builder, node: Node) -> Replacement:
    x, shape = node.inputs
    copied, sizes = integers.copied_axes(node), _sizes(b, shape)
    for axis in copied:
        size, own = sizes[axis], b.size(x, axis)
        sizes[axis] = own if isinstance(size, int) else b.Where(b.Equal(size, 0), b.vector([own]), size)
    return b.Reshape(x, b.vector(sizes), allowzero=1) if copied else None


@decomposes("Expand")
def expand_to_whole_shape(b: Builder, node: Node) -> Replacement:
    if node.marks.get("_whole") or node.output.is_static:
        return None
    x, wanted = node.inputs[0], _sizes(b, node.inputs[1])
    sizes: list[Size] = [*[1] * (x.rank - len(wanted)), *wanted]
    for axis in range(-x.rank, 0):
        own, size = b.size(x, axis), sizes[axis]
        if isinstance(size, Tensor) and isinstance(own, Tensor) and size.known != own.known:
            sizes[axis] = b.Where(b.Equal(size, 1), own, size)
        elif own != 1 and (size == 1 or isinstance(own, int)):
            sizes[axis] = own
    return filled(b, x, sizes)


@decomposes("ConstantOfShape")
def constant_of_shape(b: Builder, node: Node) -> Replacement:
    return b.Expand(node.attr("value", np.zeros(1, np.float32)).reshape(()), node.inputs[0], _whole=True)


@decomposes("Shape")
def part_of_shape(b: Builder, node: Node) -> Replacement:
    axes = range(node.inputs[0].rank)[node.attr("start") : node.attr("end")]
    return b.slice(b.Shape(node.inputs[0]), 0, axes.start, axes.stop) if node.attrs else None


@decomposes("Size")
def size(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    return b.reshape(b.vector([b.size(x, *range(x.rank))]), [])


@decomposes("Split")
def split(b: Builder, node: Node) -> Replacement:
    x, lengths, axis, parts = node.inputs[0], node.input(1), node.attr("axis"), len(node.outputs)
    if lengths is None:
        lengths = b.Tile(b.Div(b.Add(b.vector([b.size(x, axis)]), parts - 1), parts), [parts])
    results, start = [], b.const([0])
    for part in range(parts):
        end = b.Add(start, b.slice(lengths, 0, part, part + 1))
        results.append(b.Slice(x, start, end, [axis]))
        start = end
    return results


@decomposes("Slice")
def idle_slice(b: Builder, node: Node) -> Replacement:
    return node.inputs[0] if node.inputs[1].shape == (0,) else None


def _sizes(b: Builder, shape: Tensor) -> list[Size]:
    known = symbolic.elements(shape) or [""] * shape.extent(0)
    return [size if isinstance(size, int) else element(b, shape, axis) for axis, size in enumerate(known)]
