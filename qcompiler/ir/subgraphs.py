"""Some of a graph's nodes, as a graph of their own."""

from collections.abc import Sequence

from qcompiler.ir.graph import Graph, Node
from qcompiler.ir.names import Names


def extract(nodes: Sequence[Node]) -> Graph:
    """A copy of these nodes, which are in order. Its inputs and outputs are the tensors that cross to the others."""
    graph, inside = Graph(Names(), Names()), set(nodes)
    twins = {tensor: tensor.like(tensor.name) for node in nodes for tensor in node.tensors}
    graph.inputs = [twin for t, twin in twins.items() if t.value is None and t.producer not in inside]
    graph.nodes = [
        node.like(node.name, map(twins.get, node.inputs), [twins[t] for t in node.outputs]) for node in nodes
    ]
    graph.set_outputs(twins[t] for n in nodes for t in n.outputs if t.exported or not inside.issuperset(t.outputs))
    for scope in graph.graphs():
        scope.node_names, scope.tensor_names = graph.node_names, graph.tensor_names
        for node in scope.nodes:
            graph.node_names.fresh(node.name)
        for tensor in scope.values():
            graph.tensor_names.fresh(tensor.name)
    return graph
