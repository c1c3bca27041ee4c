"""Float islands: the connected regions of an integer model whose activations are float."""

from collections.abc import Sequence

from qcompiler.ir import Node, ops


def float_islands(nodes: Sequence[Node]) -> list[list[Node]]:
    """The largest first, each in the graph's order."""
    order = {node: index for index, node in enumerate(nodes)}
    unvisited = {node for node in nodes if not node.precision.static and ops.holds_reals(node)}
    islands = []
    for start in nodes:
        if start in unvisited:
            islands.append(sorted(_take_island(start, unvisited), key=order.__getitem__))
    return sorted(islands, key=len, reverse=True)


def _take_island(start: Node, unvisited: set[Node]) -> list[Node]:
    """Remove and return the nodes that activations join to `start`."""
    unvisited.remove(start)
    island, pending = [start], [start]
    while pending:
        tensors = [tensor for tensor in pending.pop().tensors if tensor.is_activation]
        joined = unvisited.intersection(node for tensor in tensors for node in tensor.neighbours)
        unvisited -= joined
        island += joined
        pending += joined
    return island
