"""Transcendental functions that targets lack, from Exp, Log, Tanh, Sin, Cos and polynomials."""

import math
from collections.abc import Sequence

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.rewrites.decompositions.registry import decomposes

# Minimax fits of odd polynomials, lowest power first: atanh(erf(x)) up to 4, and atan(x) up to 1.
_ERF = (1.12837971, 0.102765481, -0.000184383679, -0.000625719583, 8.97125904e-05, -5.98569109e-06, 1.58960244e-07)
_ATAN = (0.999999901, -0.333319906, 0.199697218, -0.140194669, 0.099142482, -0.0594856721, 0.0242518302, -0.00469309845)


def _odd_polynomial(b: Builder, x: Tensor, coefficients: Sequence[float]) -> Tensor:
    square, total = b.Mul(x, x), b.const(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = b.Add(b.Mul(square, total), coefficient)
    return b.Mul(total, x)


@decomposes("Erf", fragile=True)
def erf(b: Builder, node: Node) -> Replacement:
    return b.Tanh(_odd_polynomial(b, b.Clip(node.inputs[0], -4.0, 4.0), _ERF))


@decomposes("Tan", fragile=True)
def tan(b: Builder, node: Node) -> Replacement:
    return b.Div(b.Sin(node.inputs[0]), b.Cos(node.inputs[0]))


@decomposes("Atan", fragile=True)
def atan(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    size = b.Abs(x)
    angle = _odd_polynomial(b, b.Div(b.Clip(size, None, 1.0), b.Clip(size, 1.0)), _ATAN)
    return b.Mul(b.Where(b.Greater(size, 1.0), b.Sub(math.pi / 2, angle), angle), b.Sign(x))


@decomposes("Asin", "Acos", fragile=True)
def by_half_angle(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    below, above = b.Sub(1.0, x), b.Add(x, 1.0)
    tangent = b.Sqrt(b.Div(below, above)) if node.op == "Acos" else b.Div(x, b.Add(b.Sqrt(b.Mul(below, above)), 1.0))
    return b.Mul(b.Atan(tangent), 2.0)


@decomposes("Cosh", fragile=True)
def cosh(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    return b.Mul(b.Add(b.Exp(x), b.Exp(b.Neg(x))), 0.5)


@decomposes("Sinh", fragile=True)
def sinh(b: Builder, node: Node) -> Replacement:
    """A difference of exponentials would cancel near zero."""
    return b.Mul(b.Tanh(node.inputs[0]), b.Cosh(node.inputs[0]))


@decomposes("Asinh", fragile=True)
def asinh(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    size = b.Abs(x)
    bounded = b.Clip(size, None, 1e15)  # keeps the square finite; past it, the ratio below is 1
    ratio = b.Div(bounded, b.Add(b.Sqrt(b.Add(b.Mul(bounded, bounded), 1.0)), 1.0))
    return b.Mul(b.Log1p(b.Mul(size, b.Add(ratio, 1.0))), b.Sign(x))


@decomposes("Acosh", fragile=True)
def acosh(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    return b.Log(b.Add(x, b.Mul(b.Sqrt(b.Sub(x, 1.0)), b.Sqrt(b.Add(x, 1.0)))))


@decomposes("Atanh", fragile=True)
def atanh(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    return b.Mul(b.Sub(b.Log1p(x), b.Log1p(b.Neg(x))), 0.5)


@decomposes("Expm1", fragile=True)
def expm1(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    return b.Mul(b.Tanh(b.Mul(x, 0.5)), b.Add(b.Exp(x), 1.0))


@decomposes("Log1p", fragile=True)
def log1p(b: Builder, node: Node) -> Replacement:
    """Near zero, 1 + x drops the digits that matter, so a series in x / (2 + x) takes over."""
    x = node.inputs[0]
    near = b.Clip(x, -0.1, 0.1)
    series = _odd_polynomial(b, b.Div(near, b.Add(near, 2.0)), (2, 2 / 3, 2 / 5))
    return b.Where(b.Less(b.Abs(x), 0.1), series, b.Log(b.Add(x, 1.0)))
