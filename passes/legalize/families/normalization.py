"""Normalizations, as reductions and arithmetic."""

from qcompiler.ir import Builder, Node, Replacement
from qcompiler.passes.legalize.registry import decomposes


@decomposes("BatchNormalization")
def batch_norm(b: Builder, node: Node) -> Replacement:
    if node.attr("training_mode"):
        return None
    x, scale, bias, mean, variance = node.inputs
    gain = b.Div(scale, b.Sqrt(b.Add(variance, node.attr("epsilon"))))
    shape = [*b.sizes(scale), *[1] * (x.rank - 1 - scale.rank)]
    return b.Add(b.Mul(x, b.reshape(gain, shape)), b.reshape(b.Sub(bias, b.Mul(mean, gain)), shape))


@decomposes("LayerNormalization", "RMSNormalization", fragile=True)
def layer_norm(b: Builder, node: Node) -> Replacement:
    x, scale, bias = node.inputs[0], node.inputs[1], node.input(2)
    axes = list(range(node.attr("axis") % x.rank, x.rank))
    mean = b.ReduceMean(x, axes) if node.op == "LayerNormalization" else None
    centred = b.Sub(x, mean) if mean else x
    inverse = b.Rsqrt(b.Add(b.ReduceMean(b.Mul(centred, centred), axes), node.attr("epsilon")))
    y = b.Mul(b.Mul(centred, inverse), scale)
    return [b.Add(y, bias) if bias else y, mean, inverse]
