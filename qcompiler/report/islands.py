"""Float islands: the connected regions of an integer model whose activations are float."""

from collections.abc import Sequence

from qcompiler.ir import Node, ops


def float_islands(nodes: Sequence[Node]) -> list[list[Node]]:
    """The largest first, each in the graph's order."""
    order = {node: index for index, node in enumerate(nodes)}
    unvisited = {node for node in nodes if not node.precision.static and ops.holds_reals(node)}
    islands = []
    for start in nodes:
        island = [start] if start in unvisited else []
        unvisited.discard(start)
        for tensor in (tensor for node in island for tensor in node.tensors if tensor.is_activation):
            joined = unvisited.intersection(tensor.neighbours)
            unvisited -= joined
            island += joined
        if island:
            islands.append(sorted(island, key=order.__getitem__))
    return sorted(islands, key=len, reverse=True)
