"""Reading ONNX Runtime's integer operators as the float op between DequantizeLinear and QuantizeLinear."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor

_MICROSOFT = "com.microsoft."


def read_qoperator(b: Builder, node: Node) -> Replacement:
    """The Q/DQ form of a QOperator node, with the same scales. None for any other node."""
    if node.op in (f"{_MICROSOFT}QuantizeLinear", f"{_MICROSOFT}DequantizeLinear"):
        return b.op(node.op.removeprefix(_MICROSOFT), node.inputs, node.attrs)
    reader = _READERS.get(node.op.removeprefix(_MICROSOFT))
    return reader(b, node) if reader else None


def _real(b: Builder, node: Node, at: int, axis: int | None = None) -> Tensor:
    """The value of the codes at this position, whose scale and zero point follow them."""
    return dequantized(b, node.inputs[at], node.inputs[at + 1], node.input(at + 2), axis)


def dequantized(b: Builder, codes: Tensor, scale: Tensor, zero: Tensor | None, axis: int | None) -> Tensor:
    """`axis` is where the scale runs if it is a vector."""
    if scale.typical_size == 1 and (zero is None or zero.typical_size == 1):
        return b.DequantizeLinear(codes, b.reshape(scale, []), zero and b.reshape(zero, []))
    if scale.rank > 1 or axis is None:  # already shaped to broadcast
        centred = b.Sub(b.cast(codes, np.float32), b.cast(zero, np.float32)) if zero else b.cast(codes, np.float32)
        return b.Mul(centred, scale)
    channels = b.vector([b.size(codes, axis)])
    return b.DequantizeLinear(codes, b.Expand(scale, channels), zero and b.Expand(zero, channels), axis=axis)


def _coded(b: Builder, node: Node, real: Tensor, at: int, like: int = 0) -> Tensor:
    """Quantize by the scale and zero point at this position. With no zero point, the type is that of input `like`."""
    zero = node.input(at + 1) or b.const(0, node.inputs[like].dtype)
    return b.QuantizeLinear(real, b.reshape(node.inputs[at], []), b.reshape(zero, []))


def _attributes(node: Node) -> dict[str, Any]:
    return {key: value for key, value in node.attrs.items() if key not in ("channels_last", "opset")}


def _spatial(b: Builder, node: Node, op: str, *others: Tensor | None) -> Tensor:
    x, last = _real(b, node, 0), node.attrs.get("channels_last")
    y = b.op(op, [b.move_axis(x, -1, 1) if last else x, *others], _attributes(node))[0]
    return b.move_axis(y, 1, -1) if last else y


def _bias(b: Builder, node: Node, at: int) -> Tensor | None:
    bias = node.input(at)
    return bias and b.Mul(b.cast(bias, np.float32), b.Mul(node.inputs[1], node.inputs[4]))


def _conv(b: Builder, node: Node) -> Tensor:
    return _coded(b, node, _spatial(b, node, "Conv", _real(b, node, 3, 0), _bias(b, node, 8)), 6)


def _pool(b: Builder, node: Node) -> Tensor:
    return _coded(b, node, _spatial(b, node, node.op.partition("QLinear")[2]), 3)


def _matmul(b: Builder, node: Node) -> Tensor:
    return _coded(b, node, b.MatMul(_real(b, node, 0, -2), _real(b, node, 3, -1)), 6)


def _gemm(b: Builder, node: Node) -> Tensor:
    weights = _real(b, node, 3, 0 if node.attrs.get("transB") else 1)
    y = b.Gemm(_real(b, node, 0), weights, _bias(b, node, 6), beta=node.attrs.get("alpha"), **node.attrs)
    return _coded(b, node, y, 7) if node.input(7) else y


def _elementwise(b: Builder, node: Node) -> Tensor:
    count = 2 if node.op.endswith(("Add", "Mul")) else 1
    y = b.op(node.op.partition("QLinear")[2], [_real(b, node, 3 * i) for i in range(count)], node.attrs)[0]
    return _coded(b, node, y, 3 * count)


def _softmax(b: Builder, node: Node) -> Tensor:
    x, axis = _real(b, node, 0), node.attrs.get("axis", -1)
    if node.attrs.get("opset", 13) >= 13 or axis % x.rank == x.rank - 1:
        return _coded(b, node, b.Softmax(x, axis=axis), 3)
    return _coded(b, node, b.reshape(b.Softmax(b.Flatten(x, axis=axis)), b.sizes(x)), 3)


def _mean(b: Builder, node: Node) -> Tensor:
    return _coded(b, node, b.ReduceMean(_real(b, node, 0), node.attrs["axes"], keepdims=node.attrs.get("keepdims")), 3)


def _concat(b: Builder, node: Node) -> Tensor:
    parts = [_real(b, node, at) for at in range(2, len(node.inputs), 3)]
    return _coded(b, node, b.concat(parts, node.attrs["axis"]), 0, like=2)


def _where(b: Builder, node: Node) -> Tensor:
    return _coded(b, node, b.Where(node.inputs[0], _real(b, node, 1), _real(b, node, 4)), 7, like=1)


def _product_to_float(b: Builder, node: Node) -> Tensor:
    if node.op.endswith("DynamicQuantizeMatMul"):
        x, weights, bias = node.inputs[0], _real(b, node, 1, -1), node.input(4)
        b.graph.prequantized = True
    else:
        x = dequantized(b, node.inputs[0], node.inputs[2], node.input(4), None)
        weights, bias = dequantized(b, node.inputs[1], node.inputs[3], node.input(5), -1), node.input(6)
    return b.Add(b.MatMul(x, weights), bias) if bias else b.MatMul(x, weights)


def _rescaled_product(b: Builder, node: Node) -> Tensor | None:
    """Cast(MatMulInteger(x, w)) * (x_scale * w_scale), where DynamicQuantizeLinear made x and its scale."""
    for sums, scales in (node.inputs, node.inputs[::-1]):
        cast, both = sums.made_by("Cast"), scales.made_by("Mul")
        product = cast and cast.inputs[0].made_by("MatMulInteger", "ConvInteger")
        source = product and product.inputs[0].made_by("DynamicQuantizeLinear")
        if not (both and product and source and product.input(2) is source.outputs[2]):
            continue
        others = [scale for scale in both.inputs if scale is not source.outputs[1]]
        if len(others) == 1 and others[0].value is not None and others[0].rank <= (product.op == "MatMulInteger"):
            weights = dequantized(b, product.inputs[1], others[0], product.input(3), -(product.op == "MatMulInteger"))
            b.graph.prequantized = True  # it chose to scale activations at run time
            return b.op(product.op.removesuffix("Integer"), [source.inputs[0], weights], product.attrs)[0]
    return None


_READERS: dict[str, Callable[[Builder, Node], Tensor | None]] = {
    **dict.fromkeys(("QLinearAdd", "QLinearLeakyRelu", "QLinearMul", "QLinearSigmoid"), _elementwise),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), _pool),
    **dict.fromkeys(("DynamicQuantizeMatMul", "MatMulIntegerToFloat"), _product_to_float),
    "Mul": _rescaled_product,
    "QGemm": _gemm,
    "QLinearConcat": _concat,
    "QLinearConv": _conv,
    "QLinearMatMul": _matmul,
    "QLinearReduceMean": _mean,
    "QLinearSoftmax": _softmax,
    "QLinearWhere": _where,
}
