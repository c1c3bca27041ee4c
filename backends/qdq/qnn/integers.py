"""The QNN provider converts int64 and int8 at the edges of a partition, and only some of its ops expect that."""

import numpy as np

from qcompiler.backend import Builder, Context, Graph, Node, Replacement, Stage, Tensor, graph_pass, rewrite
from qcompiler.backends.qdq.qnn.faults import fenced
from qcompiler.backends.qdq.qnn.kernels import is_dynamic, why_on_cpu

_ALL_OPERANDS = "Add Concat Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Sub Where Clip"
_AS_THEY_ARE = ("Cast", "Convert")


@graph_pass("settle-integers", Stage.EXPORT, needed_by=lambda options: "HTP")
def settle_integers(graph: Graph, context: Context) -> None:
    """Compute int64 in int32, as HTP would, and keep the runtime's transposes away from integer outputs."""
    rewrite(graph, _in_int32, bodies=False)
    rewrite(graph, _convert_flat, bodies=False)
    rewrite(graph, _widen_indices, bodies=False)


def _in_int32(b: Builder, node: Node) -> Replacement:
    if node.op in _AS_THEY_ARE or why_on_cpu(node) or any(map(is_dynamic, node.tensors)):
        return None
    data = range(len(node.inputs)) if node.op in _ALL_OPERANDS.split() else (0,)
    wide = [position for position in data if node.inputs[position].dtype == np.int64]
    if not wide and all(tensor.dtype != np.int64 for tensor in node.outputs):
        return None
    operands = [_narrowed(b, t) if t and position in wide else t for position, t in enumerate(node.operands)]
    results = b.op(node.op, operands, node.attrs, len(node.outputs))
    results = [b.cast(result, np.int32) if result.dtype == np.int64 else result for result in results]
    return [b.cast(result, old.dtype) for result, old in zip(results, node.outputs)]


def _narrowed(b: Builder, tensor: Tensor) -> Tensor:
    if tensor.value is not None:  # one that is out of range can only be a bound
        return b.const(tensor.value.clip(np.iinfo(np.int32).min, np.iinfo(np.int32).max), np.int32)
    cast = tensor.made_by("Cast")
    return cast.inputs[0] if cast and cast.inputs[0].dtype == np.int32 else b.cast(tensor, np.int32)


def _convert_flat(b: Builder, node: Node) -> Replacement:
    """The runtime pushes the transposes of its channels-last layout toward the outputs, but not past a Reshape."""
    y = node.output
    requantizes = node.op == "Convert" and y.quant and node.inputs[0].quant
    converts = node.op in ("Cast", "Convert") and y.stored_dtype in (np.int64, np.int8)
    if not (requantizes or converts) or why_on_cpu(node):
        return None
    leaves = y.exported or (node.op == "Cast" and any(map(why_on_cpu, y.consumers)))
    if not (leaves and y.is_static and 1 < y.rank < 5):
        return None
    row = b.reshape(node.inputs[0], [y.typical_size])
    if requantizes:  # or HTP cancels the two Reshapes, and after some strided depthwise convolutions does not load
        row = fenced(b, row)
    flat = b.again(node, row)
    flat.quant = y.quant
    return b.reshape(flat, y.static_shape)


def _widen_indices(b: Builder, node: Node) -> Replacement:
    """The runtime makes one tensor of equal int32 constants, and the provider fails on a bias that is also indices."""
    indices = node.inputs[1].value if node.op == "Gather" else None
    if indices is None or indices.dtype != np.int32:
        return None
    return b.again(node, node.inputs[0], indices.astype(np.int64))
