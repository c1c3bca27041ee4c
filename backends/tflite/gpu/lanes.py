"""The GPU computes on channels in groups of four, and so on the spare lanes of the last group too.

A sum over the channels multiplies those by zero, which does not cancel the NaN or infinity that a division left there.
"""

import numpy as np

from qcompiler.backend import Builder, Context, Graph, Node, Precision, Stage, Tensor, graph_pass, ops
from qcompiler.backends.tflite.gpu.rules import BINARY, LANES, RANK

_UNBOUNDED = {"Exp", "Log", "Pow", "Reciprocal", "Rsqrt", "Sqrt"}


@graph_pass("clear-spare-lanes", Stage.LAYOUT, needed_by=lambda options: f"--target {options.target}")
def clear_spare_lanes(graph: Graph, context: Context) -> None:
    """Zero the spare lanes of a tensor before its channels are summed, where they may not be finite."""
    if not all(tensor.is_static for tensor in graph.values()):  # the check refuses these
        return
    tainted: set[Tensor] = set()
    nodes = []
    for node in graph.nodes:
        b, x = Builder(graph, node), node.inputs[0]
        if not _sums_channels(node):
            tainted.update(result for result in node.outputs if _has_spare_lanes(result) and _taints(node, tainted))
        elif x in tainted:
            node.inputs[0] = b.Where(np.ones((1, 1, 1, x.extent(-1)), np.bool_), x, 0.0)
            b.nodes[-1].precision = Precision.FLOAT
        nodes += [*b.nodes, node]
        if node.op == "MatMul" and node.inputs[1] in tainted and _has_spare_lanes(node.output):
            tainted.add(node.output)
    graph.nodes = nodes


def _has_spare_lanes(tensor: Tensor) -> bool:
    return tensor.is_float and tensor.rank == RANK and tensor.extent(-1) % LANES != 0


def _sums_channels(node: Node) -> bool:
    if node.op in ("ReduceMean", "ReduceProd", "ReduceSum"):
        return RANK - 1 in ops.reduced_axes(node)
    return ops.is_heavy(node) and not ops.is_depthwise(node)


def _taints(node: Node, tainted: set[Tensor]) -> bool:
    """An operand of one channel that is broadcast fills every lane with its real value."""
    spreads = (node.op in BINARY or node.op == "Where") and node.output.dims[-1] != 1
    own = [tensor for tensor in node.inputs if not (spreads and tensor.dims[-1:] == (1,))]
    constants = [tensor for tensor in node.inputs if tensor.value is not None and tensor.is_float]
    if node.op in ("Div", "Mod") and node.inputs[1].scalar is None and node.inputs[1].dims[-1] == node.output.dims[-1]:
        return True
    infinite = any(not np.isfinite(tensor.array).all() for tensor in constants)
    return node.op in _UNBOUNDED or infinite or not tainted.isdisjoint(own)
