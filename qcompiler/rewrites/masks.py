"""Masks stand for infinity by a huge constant, whose exact size nothing depends on."""

from collections.abc import Collection

from qcompiler.ir import Graph, Node, ops

_CARRYING = ops.MOVEMENTS | {"Add", "Clip", "Max", "Min", "Mul", "Neg", "Sub", "Where"}


def mask_carriers(graph: Graph, absorbing: Collection[str]) -> list[Node]:
    """The nodes whose results only the `absorbing` ops see, directly or through each other."""
    blind: set[Node] = set()  # to how large a huge operand is
    for node in reversed(graph.nodes):
        carries = node.op in _CARRYING and all(not t.exported and blind.issuperset(t.consumers) for t in node.outputs)
        blind.update([node] if carries or node.op in absorbing else [])
    return [node for node in graph.nodes if node in blind and node.op in _CARRYING]
