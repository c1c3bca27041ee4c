"""Estimated run times, from the target's cost table."""

from qcompiler._pass_manager import Context
from qcompiler.ir import Graph, Node, Precision, ops

_PER_NODE = 500.0  # nanoseconds of overhead
_DEPTHWISE_SLOWDOWN = 4.0  # it does little arithmetic for each byte that it reads


def multiplies(node: Node) -> int:
    if not ops.is_heavy(node):
        return 0
    if node.op == "MatMul":
        return node.output.typical_size * (*node.inputs[0].typical_shape, 1)[-2]
    # Each element on one side meets all the weights of its channel.
    spread = node.inputs[0] if node.op == "ConvTranspose" else node.output
    weights = node.inputs[1]
    return spread.typical_size * weights.typical_size // max((*weights.typical_shape, 1)[0], 1)


def node_cost(node: Node, precision: Precision, context: Context) -> float:
    costs = context.target.costs
    elements = 0 if node.op in ops.RESHAPES else max((t.typical_size for t in ops.data_tensors(node)), default=0)
    per_multiply = costs.multiply[precision] * (_DEPTHWISE_SLOWDOWN if ops.is_depthwise(node) else 1)
    work = multiplies(node) * per_multiply + (0 if node.op in ops.CLAMPS else elements * costs.element[precision])
    return _PER_NODE + work * context.rule(node).cost.get(precision, 1.0)


def conversion_cost(elements: int, context: Context) -> float:
    return _PER_NODE + elements * context.target.costs.conversion


def graph_cost(graph: Graph, context: Context) -> float:
    return sum(node_cost(node, node.precision, context) for node in graph.nodes)
