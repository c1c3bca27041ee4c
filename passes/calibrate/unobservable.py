"""Tensors that no scale can serve."""

import numpy as np

from qcompiler.ir import Graph, Node, Precision, Tensor, ops
from qcompiler.quantization.capability import assign, unquantized, warn_overruled
from qcompiler.target.rules import Scale
from qcompiler.target.target import Context, Stage, graph_pass

_MASK_MAGNITUDE = 1e8
_SOFTMAX_MASK = -1e3


@graph_pass("avoid-unobservable", Stage.CALIBRATE, order=20)
def avoid_unobservable(graph: Graph, context: Context) -> None:
    """Keep in float the nodes around masks, NaN, and tensors that calibration only saw empty."""
    causes = {node: cause for node in graph.nodes if node.precision.static and (cause := _cause(node, context))}
    warn_overruled(causes, context)
    for node, cause in causes.items():
        assign(node, unquantized(node, context) if node.channels else Precision.FLOAT, cause)


def _cause(node: Node, context: Context) -> str | None:
    tensors = ops.data_tensors(node)
    if node.marks.get("_saturating"):
        tensors = [node.inputs[0], node.output]
    for tensor in tensors:
        if tensor.pinned is None and _is_unbounded(tensor):
            return f"'{tensor.name}' holds a mask, an infinity or NaN"
    unseen = [t for t in tensors if t.is_activation and t.observed is None and t.pinned is None]
    shares = context.rule(node).scale is Scale.SAME and len(unseen) < sum(t.is_activation for t in tensors)
    return f"calibration only saw '{unseen[0].name}' empty" if unseen and not shares else None


def _is_unbounded(tensor: Tensor) -> bool:
    if tensor.value is not None:
        return not np.abs(tensor.value).max(initial=0) < _MASK_MAGNITUDE
    if tensor.observed is None:
        return False
    masked = tensor.observed.low < _SOFTMAX_MASK and any(node.op == "Softmax" for node in tensor.outputs)
    return masked or not tensor.observed.peak < _MASK_MAGNITUDE
