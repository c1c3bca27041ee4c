"""Ops that move elements, toward Reshape, Transpose, Slice and Concat."""

from qcompiler.ir import Builder, Node, Replacement
from qcompiler.passes.legalize.registry import decomposes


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
