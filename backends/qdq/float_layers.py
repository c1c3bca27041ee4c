"""ONNX Runtime moves Q/DQ pairs onto float ops. A one-input Sum stops that where it does harm.

A layer would get one weight scale, which may saturate, and a Softmax its slow kernel. From opset 21, a signed pair
would not load.
"""

from collections.abc import Callable, Iterable

import numpy as np

from qcompiler.backend import (
    Builder,
    Context,
    Graph,
    Node,
    Precision,
    Replacement,
    Stage,
    Tensor,
    graph_pass,
    ops,
    rewrite,
)
from qcompiler.backends.qdq.qnn.kernels import KERNELS

_SEEN_THROUGH = ops.CLAMPS | {"Identity", "MaxPool", "Pad", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}


@graph_pass("shield-float-layers", Stage.LAYOUT)
def isolate_float_layers(graph: Graph, context: Context) -> None:
    """Put a copy before a float op that ONNX Runtime would otherwise quantize along with its neighbours."""
    rewrite(graph, _shield)
    rewrite(graph, _share_for_gelu)


@graph_pass("shield-float-ops", Stage.EXPORT, needed_by=lambda options: "HTP")
def isolate_float_ops(graph: Graph, context: Context) -> None:
    """Add a zero before each float op that lies between Q/DQ pairs, where HTP would run it in integers."""
    rewrite(graph, _shield_on_htp)


def _shield_on_htp(b: Builder, node: Node) -> Replacement:
    if node.precision.static or node.op not in KERNELS.keys() - {"Cast", "Convert"}:
        return None
    if not node.inputs[0].is_activation:
        return None
    data = [tensor for tensor in ops.data_tensors(node) if tensor not in node.outputs]
    between = all(_converted(t, _upstream) for t in data) and _converted(node.output, _downstream)
    if node.op == "Linear" and _converted(node.output, _downstream):  # the provider fails on a Gemm before a pair
        return b.Sum(b.again(node, *node.operands), 0.0)
    if not (_exposed(node) or (between and node.op not in _SEEN_THROUGH)):
        return None
    copy = b.Sum(node.inputs[0], 0.0)  # HTP has no Sum of one, and an Add of zero would be removed
    return b.op(node.op, [copy, *node.operands[1:]], node.attrs, len(node.outputs))


def _shield(b: Builder, node: Node) -> Replacement:
    if node.precision.static or not _exposed(node):
        return None
    return b.op(node.op, [_copy(b, node.inputs[0]), *node.operands[1:]], node.attrs, len(node.outputs))


def _share_for_gelu(b: Builder, node: Node) -> Replacement:
    """Each reader would get a DequantizeLinear of its own, and a GELU's parts would then not be fused."""
    if node.op != "Convert" or node.output.quant or all(each.fragile != "Gelu" for each in node.output.consumers):
        return None
    real = b.again(node, *node.inputs)
    real.quant = real.storage = None
    return _copy(b, real)


def _copy(b: Builder, x: Tensor) -> Tensor:
    copy = b.Sum(x)  # an Identity would be removed
    b.nodes[-1].precision = Precision.FLOAT
    return copy


def _exposed(node: Node) -> bool:
    if node.op in (*ops.OUTPUT_CHANNEL_AXIS, "Softmax"):
        return _converted(node.inputs[0], _upstream) and _converted(node.output, _downstream)
    source = node.inputs[0].made_by("Convert") if node.op in _SEEN_THROUGH else None
    return source is not None and source.inputs[0].stored_dtype == np.int8


def _upstream(tensor: Tensor) -> Iterable[tuple[Node, Tensor]]:
    return ((node, node.inputs[0]) for node in tensor.inputs if node.inputs)


def _downstream(tensor: Tensor) -> Iterable[tuple[Node, Tensor]]:
    return ((node, node.output) for node in tensor.consumers)


def _converted(start: Tensor, step: Callable[[Tensor], Iterable[tuple[Node, Tensor]]]) -> bool:
    """Whether a Q/DQ pair lies this way, past only the ops that ONNX Runtime moves pairs across."""
    pending = [start]
    while pending:
        for node, tensor in step(pending.pop()):
            if node.op == "Convert":
                return True
            if node.op in _SEEN_THROUGH:
                pending.append(tensor)
    return False
