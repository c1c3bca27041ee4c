"""Elementwise arithmetic and logic, toward two operands of one common type."""

from functools import reduce

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.rewrites.decompositions.registry import decomposes


@decomposes("Sum", "Mean")
def summed(b: Builder, node: Node) -> Replacement:
    total: Tensor = reduce(b.Add, node.inputs)
    return total if node.op == "Sum" else b.Div(total, len(node.inputs))


@decomposes("Max", "Min")
def pairwise(b: Builder, node: Node) -> Replacement:
    return None if len(node.inputs) == 2 else reduce(lambda x, y: b.again(node, x, y), node.inputs)


@decomposes("Div")
def by_reciprocal(b: Builder, node: Node) -> Replacement:
    x, divisor = node.inputs
    if not x.is_float:
        return None
    if x.scalar == 1 and divisor.shape == node.output.shape:
        return b.Reciprocal(divisor)
    return None if divisor.value is None else b.Mul(x, 1 / divisor.value)


@decomposes("Pow")
def real_power(b: Builder, node: Node) -> Replacement:
    x, exponent = node.inputs
    if not x.is_float and not exponent.is_float:
        return None
    if x.dtype != exponent.dtype:
        return b.cast(b.Pow(b.cast(x, np.float32), b.cast(exponent, np.float32)), x.dtype)
    x, power = b.reshape(x, [*[1] * (exponent.rank - x.rank), *b.sizes(x)]), exponent.scalar
    if power in (0.5, -0.5):
        return b.Sqrt(x) if power > 0 else b.Rsqrt(x)
    if power not in (-2, -1, 1, 2, 3, 4):
        return None
    product: Tensor = reduce(b.Mul, [x] * int(abs(power)))
    return product if power > 0 else b.Reciprocal(product)


@decomposes("Mod", fragile=True)
def remainder(b: Builder, node: Node) -> Replacement:
    """From the remainder of magnitudes, on which every definition agrees."""
    x, divisor = node.inputs
    if node.marks.get("_positive") or not (x.is_float or node.attr("fmod")):
        return None
    if not node.attr("fmod"):
        rest = b.Mod(x, divisor, fmod=1)
        differs = b.Less(b.Mul(b.Sign(rest), b.Sign(divisor)), 0)
        return b.Where(differs, b.Add(rest, divisor), rest)
    rest = b.Mod(b.Abs(x), b.Abs(divisor), fmod=int(x.is_float), _positive=True)
    return b.Where(b.Less(x, 0), b.Neg(rest), rest)


@decomposes("Clip", "Relu")
def by_extremes(b: Builder, node: Node) -> Replacement:
    x, low, high = node.inputs[0], node.input(1), node.input(2)
    low = b.const(0, x.dtype) if node.op == "Relu" else low
    x = b.Max(x, b.reshape(low, [])) if low else x
    return b.Min(x, b.reshape(high, [])) if high else x


@decomposes("IsNaN")
def is_nan(b: Builder, node: Node) -> Replacement:
    return b.Not(b.Equal(node.inputs[0], node.inputs[0]))


@decomposes("IsInf")
def is_infinite(b: Builder, node: Node) -> Replacement:
    x, above, below = node.inputs[0], node.attr("detect_positive"), node.attr("detect_negative")
    if above and below:
        return b.Equal(b.Abs(x), np.inf)
    return b.Equal(x, np.inf if above else -np.inf if below else np.nan)


@decomposes("Where")
def where_of_booleans(b: Builder, node: Node) -> Replacement:
    condition, yes, no = node.inputs
    return b.Or(b.And(condition, yes), b.And(b.Not(condition), no)) if yes.dtype == np.bool_ else None
