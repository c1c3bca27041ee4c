"""One spelling for ops that ONNX has several for, so that later passes match only that."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.ir.resampling import given_scales, resized_axes
from qcompiler.ir.windows import Window


def normalize_node(b: Builder, node: Node) -> Replacement:
    rule = _RULES.get(node.op)
    return rule(b, node) if rule and not node.fault else None


def _is_matrix(tensor: Tensor) -> bool:
    return tensor.value is not None and tensor.is_float and tensor.rank == 2 and tensor.value.size > 0


def _matmul(b: Builder, node: Node) -> Replacement:
    x, weights = node.inputs
    if weights.value is not None and 2 < weights.rank <= x.rank and set(weights.dims[:-2]) == {1}:
        weights = b.reshape(weights, weights.static_shape[-2:])
    return b.Linear(x, b.transpose(weights, (1, 0))) if _is_matrix(weights) and x.rank else None


def _gemm(b: Builder, node: Node) -> Replacement:
    x, weights, addend = node.inputs[0], node.inputs[1], node.input(2)
    x = b.transpose(x, (1, 0)) if node.attr("transA") else x
    weights = weights if node.attr("transB") else b.transpose(weights, (1, 0))
    alpha, beta = node.attr("alpha"), node.attr("beta")
    addend = None if addend is None or beta == 0 else addend if beta == 1 else b.Mul(addend, beta)
    if _is_matrix(weights):
        weights = weights if alpha == 1 else b.Mul(weights, alpha)
        rows = weights.extent(0)
        if addend and addend.value is not None and addend.dims[:-1] in ((), (1,)):
            return b.Linear(x, weights, np.broadcast_to(addend.value.ravel(), rows))
        product = b.Linear(x, weights)
    else:
        product = b.MatMul(x, b.transpose(weights, (1, 0)))
        product = product if alpha == 1 else b.Mul(product, alpha)
    return b.Add(product, addend) if addend else product


def _window(b: Builder, node: Node) -> Replacement:
    window = Window.of(node)
    if window.spans == window.kernel:
        node.attrs.pop("dilations", None)  # they spread nothing
    if window.auto_pad == "VALID":
        node.attrs.pop("pads", None)
    elif window.auto_pad.startswith("SAME") and (pads := window.same_pads(window.auto_pad == "SAME_UPPER")):
        node.attrs["pads"] = list(pads)
        node.attrs.pop("ceil_mode", None)
    else:
        return None
    del node.attrs["auto_pad"]
    return None


def _transpose(b: Builder, node: Node) -> Replacement:
    node.attrs.setdefault("perm", list(range(node.inputs[0].rank))[::-1])
    return node.inputs[0] if node.attrs["perm"] == sorted(node.attrs["perm"]) else None


def _static_reshape(b: Builder, node: Node) -> Replacement:
    return b.reshape(node.inputs[0], node.output.static_shape) if node.output.is_static else None


def _squeeze(b: Builder, node: Node) -> Replacement:
    """One that still lacks axes had no shape when the model was read. Its dynamic axes stay."""
    x = node.inputs[0]
    if node.input(1) or x.shape is None:
        return _static_reshape(b, node)
    return b.reshape(x, [b.size(x, axis) for axis, dim in enumerate(x.dims) if dim != 1])


def _resize(b: Builder, node: Node) -> Replacement:
    scales = given_scales(node)
    return node.inputs[0] if scales and scales.value is not None and not resized_axes(node) else None


def _dropout(b: Builder, node: Node) -> Replacement:
    x, training = node.inputs[0], node.input(2)
    if training and training.scalar != 0:
        return None
    return [x, b.Expand(np.bool_(True), b.Shape(x)) if node.wants(1) else None]


_RULES = {
    **dict.fromkeys(("Conv", "MaxPool", "AveragePool", "LpPool"), _window),
    **dict.fromkeys(("Flatten", "Unsqueeze"), _static_reshape),
    "CastLike": lambda b, node: b.cast(node.inputs[0], node.inputs[1].dtype),
    "Dropout": _dropout,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Resize": _resize,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
}
