"""LRN, as an average over neighbouring channels."""

from qcompiler.ir import Builder, Node, Replacement
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.rewrites.decompositions.spatial import padded, reshaped


@decomposes("LRN", fragile=True)
def local_response(b: Builder, node: Node) -> Replacement:
    x, size = node.inputs[0], node.attr("size")
    squares = reshaped(b, b.Mul(x, x), [b.size(x, 0), 1, b.size(x, 1), b.size(x, *range(2, x.rank))])
    means = b.AveragePool(padded(b, squares, [(size - 1) // 2, 0, size // 2, 0]), kernel_shape=[size, 1])
    energy = b.Add(b.Mul(reshaped(b, means, b.sizes(x)), node.attr("alpha")), node.attr("bias"))
    return b.Mul(x, b.Pow(energy, -node.attr("beta")))
