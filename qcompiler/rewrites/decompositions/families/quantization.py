"""The quantization ops that import-qdq leaves, as arithmetic on whole numbers."""

import ml_dtypes
import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.rewrites.decompositions.indices import count, take
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.support.errors import Unsupported


def _real(b: Builder, codes: Tensor) -> Tensor:
    """numpy reads the types of less than a byte, and no size limits it."""
    return b.cast(codes, np.float32) if codes.value is None else b.const(codes.value.astype(np.float32))


def _spread(b: Builder, node: Node, parameter: Tensor) -> Tensor:
    """A scale or zero point, shaped to broadcast over the data."""
    x, values = node.inputs[0], _real(b, parameter)
    if block := node.attr("block_size"):
        return take(b, values, b.Div(count(b, b.size(x, node.attr("axis"))), block), node.attr("axis"))
    if parameter.shape in ((), (1,)):
        return b.reshape(values, [])
    return b.reshape(values, [*b.sizes(values), *[1] * (x.rank - 1 - node.attr("axis") % x.rank)])


def _codes(b: Builder, node: Node) -> Tensor:
    """What a QuantizeLinear gives, as floats."""
    try:
        limits = ml_dtypes.iinfo(node.output.dtype)  # type: ignore[no-untyped-call]
    except ValueError:
        raise Unsupported(f"activations cannot be quantized to {node.output.dtype}") from None
    steps, zero = b.Round(b.Div(_real(b, node.inputs[0]), _spread(b, node, node.inputs[1]))), node.input(2)
    return b.Clip(b.Add(steps, _spread(b, node, zero)) if zero else steps, limits.min, limits.max)


@decomposes("QuantizeLinear", fragile=True)
def quantize(b: Builder, node: Node) -> Replacement:
    return b.cast(_codes(b, node), node.output.dtype)


@decomposes("DequantizeLinear", fragile=True)
def dequantize(b: Builder, node: Node) -> Replacement:
    source, zero = node.inputs[0].made_by("QuantizeLinear"), node.input(2)
    codes = _codes(b, source) if source else _real(b, node.inputs[0])
    return b.Mul(b.Sub(codes, _spread(b, node, zero)) if zero else codes, _spread(b, node, node.inputs[1]))


@decomposes("DynamicQuantizeLinear", fragile=True)
def quantize_by_range(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    low, high = b.Clip(b.ReduceMin(x, keepdims=0), None, 0.0), b.Relu(b.ReduceMax(x, keepdims=0))
    scale = b.Where(b.Equal(high, low), 1.0, b.Div(b.Sub(high, low), 255.0))
    zero = b.cast(b.Clip(b.Round(b.Div(b.Neg(low), scale)), 0.0, 255.0), np.uint8)
    return [b.QuantizeLinear(x, scale, zero), scale, zero]


@decomposes("ConvInteger", "MatMulInteger", fragile=True)
def integer_product(b: Builder, node: Node) -> Replacement:
    """float32 holds these sums exactly up to 2**24."""
    operands = []
    for position, units in enumerate((1, 0) if node.op == "MatMulInteger" else (0, node.inputs[1].rank - 1)):
        codes, zero = _real(b, node.inputs[position]), node.input(position + 2)
        if zero and zero.rank == 1 and zero.shape != (1,):
            zero = b.reshape(zero, [*b.sizes(zero), *[1] * units])
        operands.append(b.Sub(codes, _real(b, zero)) if zero else codes)
    return b.cast(b.Round(b.op(node.op.removesuffix("Integer"), operands, node.attrs)[0]), np.int32)
