"""Masks stand for infinity by a huge constant. In float16 that is infinite, and zero times it is NaN."""

import numpy as np

from qcompiler.ir import Graph, Node, Tensor, ops
from qcompiler.target.target import Context, Stage, graph_pass

_MASK = 1e4  # several of them add up within float16
# A huge operand of these loses, wins or saturates, whatever its size.
_ABSORBING = ops.BOUNDED | {"ArgMax", "ArgMin", "Exp", "MaxPool", "ReduceMax", "ReduceMin"}
_CARRYING = ops.MOVEMENTS | {"Add", "Clip", "Max", "Min", "Mul", "Neg", "Sub", "Where"}


@graph_pass("saturate-masks", Stage.LEGALIZE)
def saturate_masks(graph: Graph, context: Context) -> None:
    """Limit to 10,000 the constants that float16 cannot hold and that only a Softmax, a maximum or the like sees."""
    blind: set[Node] = set()  # to how large a huge operand is
    for node in reversed(graph.nodes):
        if node.op in _ABSORBING:
            blind.add(node)
        elif node.op in _CARRYING and all(not t.exported and blind.issuperset(t.consumers) for t in node.outputs):
            blind.add(node)
            for position, tensor in enumerate(node.inputs):
                node.inputs[position] = _limited(tensor, graph)


def _limited(tensor: Tensor, graph: Graph) -> Tensor:
    if tensor.value is None or not tensor.is_float:
        return tensor
    huge = np.isfinite(tensor.value) & (np.abs(tensor.value) > np.finfo(np.float16).max)
    if not huge.any():
        return tensor
    limited = np.where(huge, np.copysign(_MASK, tensor.value), tensor.value)
    return Tensor.constant(graph.tensor_names.fresh(tensor.name), limited.astype(np.float32))
