"""Dropping what no output depends on, in bodies too."""

from qcompiler.ir import Graph, Node
from qcompiler.ir.rewriting import prune


def sweep(graph: Graph) -> None:
    for node in graph.nodes:
        for body in node.bodies:
            sweep(body)
        _drop_unread_captures(node)
    prune(graph)


def _drop_unread_captures(node: Node) -> None:
    first = len(node.inputs) - len(node.captured)
    for position in reversed(range(len(node.captured))):
        if not any(body.captures[position].outputs for body in node.bodies):
            del node.inputs[first + position]
            for body in node.bodies:
                del body.captures[position]
