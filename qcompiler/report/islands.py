"""Float islands: the connected regions of an integer model whose activations are float."""

from collections.abc import Sequence

from qcompiler.ir import Node, ops
from qcompiler.ir.walks import islands


def float_islands(nodes: Sequence[Node]) -> list[list[Node]]:
    """The largest first, each in the graph's order."""
    floats = (node for node in nodes if not node.precision.static and ops.holds_reals(node))
    return sorted(islands(floats), key=len, reverse=True)
