"""Activation functions, as arithmetic."""

from qcompiler.ir import Builder, Node, Replacement
from qcompiler.passes.legalize.registry import decomposes


@decomposes("HardSigmoid")
def hard_sigmoid(b: Builder, node: Node) -> Replacement:
    return b.Clip(b.Add(b.Mul(node.inputs[0], node.attr("alpha")), node.attr("beta")), 0.0, 1.0)


@decomposes("Swish")
def swish(b: Builder, node: Node) -> Replacement:
    x, alpha = node.inputs[0], node.attr("alpha")
    return b.Mul(x, b.Sigmoid(x if alpha == 1 else b.Mul(x, alpha)))


@decomposes("Softmax", "LogSoftmax")
def along_last_axis(b: Builder, node: Node) -> Replacement:
    x, axis = node.inputs[0], node.attr("axis")
    if axis % x.rank == x.rank - 1:
        return None
    return b.move_axis(b.again(node, b.move_axis(x, axis, -1), axis=-1), -1, axis)
