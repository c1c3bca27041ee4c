"""Integer and bitwise ops, exactly, from the few integer kernels that every runtime has."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor, integers
from qcompiler.rewrites.decompositions.registry import decomposes

_LIMB = 2**31


def _wide(b: Builder, x: Tensor) -> Tensor:
    return b.cast(x, np.int32 if np.can_cast(x.dtype, np.int32) else np.int64)


def _floor_div(b: Builder, x: Tensor, divisor: Tensor | int) -> Tensor:
    return b.Div(b.Sub(x, b.Mod(x, divisor)), divisor)


@decomposes("Abs", "Sign")
def by_sign(b: Builder, node: Node) -> Replacement:
    if node.output.is_float:
        return None
    x = _wide(b, node.inputs[0])
    return b.cast(b.Max(x, b.Neg(x)) if node.op == "Abs" else b.Min(b.Max(x, -1), 1), node.output.dtype)


@decomposes("Div", fragile=True)
def long_division(b: Builder, node: Node) -> Replacement:
    """Less its remainder, the dividend is a whole multiple. Each float estimate finds 22 more bits of which one."""
    x, divisor = node.inputs
    if x.dtype != np.int64:
        return None
    if integers.is_small(x) and integers.is_small(divisor):
        return b.cast(b.Div(b.cast(x, np.int32), b.cast(divisor, np.int32)), np.int64)
    rest, real = b.Sub(x, b.Mod(x, divisor, fmod=1)), b.cast(divisor, np.float32)
    quotient = None
    for _ in range(3):
        estimate = b.Clip(b.Round(b.Div(b.cast(rest, np.float32), real)), -(2.0**63), 2.0**63 - 2.0**39)
        part = b.cast(estimate, np.int64)
        quotient, rest = b.Add(quotient, part) if quotient else part, b.Sub(rest, b.Mul(part, divisor))
    return quotient


@decomposes("Pow")
def square_and_multiply(b: Builder, node: Node) -> Replacement:
    if any(tensor.is_float for tensor in node.inputs):
        return None
    x, exponent = _wide(b, node.inputs[0]), b.cast(node.inputs[1], np.int32)
    # Past 63, or below zero, only -1, 0 and 1 have powers to speak of, and the exponent's parity decides them.
    bits = b.Min(b.Abs(exponent), b.Add(b.Mod(exponent, 2), 62))
    result, square = b.const(1, x.dtype), x
    for _ in range(6 if bits.value is None else max(1, int(bits.value.max(initial=0)).bit_length())):
        result = b.Where(b.Equal(b.Mod(bits, 2), 1), b.Mul(result, square), result)
        bits, square = b.Div(bits, 2), b.Mul(square, square)
    if not integers.is_position(exponent):
        result = b.Where(b.And(b.Less(exponent, 0), b.Greater(b.Abs(x), 1)), 0, result)
    return b.cast(result, node.output.dtype)


@decomposes("BitwiseNot")
def bitwise_not(b: Builder, node: Node) -> Replacement:
    return b.cast(b.Sub(-1, _wide(b, node.inputs[0])), node.output.dtype)


@decomposes("BitwiseAnd", "BitwiseOr", "BitwiseXor")
def bitwise(b: Builder, node: Node) -> Replacement:
    x, y = (_wide(b, tensor) for tensor in node.inputs)
    if x.dtype == np.int64:
        return b.cast(_by_limbs(b, node, x, y), node.output.dtype)
    if node.op == "BitwiseXor":
        return None
    # x + y == xor + 2 * and, halved term by term so that no carry is lost.
    differing = b.BitwiseXor(x, y)
    halves = b.Sub(b.Add(_floor_div(b, x, 2), _floor_div(b, y, 2)), _floor_div(b, differing, 2))
    both = b.Add(halves, b.Mul(b.Mod(x, 2), b.Mod(y, 2)))
    return b.cast(both if node.op == "BitwiseAnd" else b.Add(both, differing), node.output.dtype)


def _by_limbs(b: Builder, node: Node, x: Tensor, y: Tensor, limbs: int = 3) -> Tensor:
    def narrowly(*operands: Tensor) -> Tensor:
        return b.cast(b.again(node, *(b.cast(operand, np.int32) for operand in operands)), np.int64)

    if limbs == 1 or (integers.is_small(x) and integers.is_small(y)):
        return narrowly(x, y)
    high = _by_limbs(b, node, _floor_div(b, x, _LIMB), _floor_div(b, y, _LIMB), limbs - 1)
    return b.Add(b.Mul(high, _LIMB), narrowly(b.Mod(x, _LIMB), b.Mod(y, _LIMB)))


@decomposes("BitShift")
def shift(b: Builder, node: Node) -> Replacement:
    """A product or quotient with a power of two. Shifting by the type's width or more leaves only the sign."""
    dtype = node.output.dtype
    width = 8 * dtype.itemsize
    x, by = (b.cast(tensor, np.int32 if width < 32 else np.int64) for tensor in node.inputs)
    by = b.Where(b.Less(by, 0), width, b.Min(by, width))
    if node.attr("direction") == "LEFT":
        factors = np.array([*(1 << n for n in range(width)), 0], np.uint64).astype(x.dtype)
        return b.cast(b.Mul(x, b.Gather(factors, by, _wrapped=True)), dtype)
    divisors = np.array([1 << min(n, 62) for n in range(width + 1)], x.dtype)
    shifted = _floor_div(b, x, b.Gather(divisors, by, _wrapped=True))
    return b.cast(
        b.Where(b.Less(by, 63), shifted, b.Neg(b.cast(b.Less(x, 0), x.dtype))) if width == 64 else shifted, dtype
    )
