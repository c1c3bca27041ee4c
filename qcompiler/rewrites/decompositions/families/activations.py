"""Activation functions, as arithmetic."""

import math

import numpy as np

from qcompiler.ir import Builder, Node, Replacement
from qcompiler.rewrites.decompositions.registry import decomposes


@decomposes("HardSigmoid")
def hard_sigmoid(b: Builder, node: Node) -> Replacement:
    return b.Clip(b.Add(b.Mul(node.inputs[0], node.attr("alpha")), node.attr("beta")), 0.0, 1.0)


@decomposes("Swish")
def swish(b: Builder, node: Node) -> Replacement:
    x, alpha = node.inputs[0], node.attr("alpha")
    return b.Mul(x, b.Sigmoid(x if alpha == 1 else b.Mul(x, alpha)))


@decomposes("Softmax")
def along_last_axis(b: Builder, node: Node) -> Replacement:
    x, axis = node.inputs[0], node.attr("axis")
    if axis % x.rank == x.rank - 1:
        return None
    return b.move_axis(b.again(node, b.move_axis(x, axis, -1), axis=-1), -1, axis)


@decomposes("HardSwish")
def hard_swish(b: Builder, node: Node) -> Replacement:
    return b.Mul(node.inputs[0], b.HardSigmoid(node.inputs[0], alpha=1 / 6))


@decomposes("Gelu", fragile=True)
def gelu(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    if node.attr("approximate") == "tanh":
        curve = b.Tanh(b.Mul(b.Add(x, b.Mul(b.Mul(b.Mul(x, x), x), 0.044715)), math.sqrt(2 / math.pi)))
    else:
        curve = b.Erf(b.Div(x, math.sqrt(2)))
    return b.Mul(b.Mul(x, b.Add(curve, 1.0)), 0.5)


@decomposes("PRelu")
def prelu(b: Builder, node: Node) -> Replacement:
    x, slope = node.inputs
    if x.is_float and slope.scalar is not None:
        return b.LeakyRelu(x, alpha=slope.scalar)
    return b.Add(b.Max(x, 0), b.Mul(b.Min(x, 0), slope))


@decomposes("Elu", "Selu", "Celu")
def scaled_elu(b: Builder, node: Node) -> Replacement:
    x, alpha = node.inputs[0], node.attr("alpha")
    if node.op == "Celu" and alpha > 0:
        return b.Mul(b.Elu(b.Div(x, alpha)), alpha)
    if node.op == "Celu" or (node.op == "Elu" and alpha == 1):
        return b.Add(b.Relu(x), b.Mul(b.Sub(b.Exp(b.Div(b.Clip(x, None, 0.0), alpha)), 1.0), alpha))
    bent = b.LeakyRelu(b.Elu(x), alpha=alpha)
    return b.Mul(bent, node.attr("gamma")) if node.op == "Selu" else bent


@decomposes("Softplus", fragile=True)
def softplus(b: Builder, node: Node) -> Replacement:
    """Written so that no exponential overflows."""
    x = node.inputs[0]
    return b.Add(b.Relu(x), b.Log(b.Add(b.Exp(b.Neg(b.Abs(x))), 1.0)))


@decomposes("Mish", fragile=True)
def mish(b: Builder, node: Node) -> Replacement:
    """With s = sigmoid(-x), tanh(softplus(x)) is 2 / (1 + s * s) - 1: every step stays within small bounds."""
    x = node.inputs[0]
    falling = b.Sigmoid(b.Neg(x))
    gate = b.Sub(b.Div(2.0, b.Add(b.Mul(falling, falling), 1.0)), 1.0)
    return b.Mul(x, gate)


@decomposes("Softsign", fragile=True)
def softsign(b: Builder, node: Node) -> Replacement:
    return b.Div(node.inputs[0], b.Add(b.Abs(node.inputs[0]), 1.0))


@decomposes("ThresholdedRelu", fragile=True)
def thresholded(b: Builder, node: Node) -> Replacement:
    return b.Where(b.Greater(node.inputs[0], node.attr("alpha")), node.inputs[0], 0.0)


@decomposes("Shrink", fragile=True)
def shrink(b: Builder, node: Node) -> Replacement:
    x, bias, reach = b.cast(node.inputs[0], np.float32), node.attr("bias"), node.attr("lambd")
    above = b.Where(b.Greater(x, reach), b.Sub(x, bias), 0.0)
    return b.cast(b.Where(b.Less(x, -reach), b.Add(x, bias), above), node.output.dtype)


@decomposes("LogSoftmax", fragile=True)
def log_softmax(b: Builder, node: Node) -> Replacement:
    x, axes = node.inputs[0], [node.attr("axis")]
    lowered = b.Sub(x, b.ReduceMax(x, axes))
    return b.Sub(lowered, b.Log(b.ReduceSum(b.Exp(lowered), axes)))
