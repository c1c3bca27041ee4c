"""Where integer and float regions meet."""

from qcompiler.ir import Graph, Node, Precision, Tensor, ops
from qcompiler.ir.walks import islands
from qcompiler.quantization.analyses import Sensitivities
from qcompiler.quantization.capability import assign
from qcompiler.target.rules import Scale
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("tidy-boundaries", Stage.SCALES, order=10, keeps=(Sensitivities,))
def tidy_boundaries(graph: Graph, context: Context) -> None:
    """Leave in float the integer nodes that would only add conversions."""
    if context.target.integer_only:
        return
    for node in (*graph.nodes, *reversed(graph.nodes)):
        if (
            _is_free(node)
            and context.rule(node).scale is Scale.SAME
            and _conversions(node, False) < _conversions(node, True)
            and not _would_split_off(node, context)
        ):
            assign(node, Precision.FLOAT, "its neighbours are float, so this saves a conversion")
    for island in islands(node for node in graph.nodes if node.precision.static):
        if all(_is_free(node) and not ops.is_heavy(node) for node in island) and _is_stranded(island):
            for node in island:
                assign(node, Precision.FLOAT, "it lies between float nodes, where integers would gain nothing")


def _is_free(node: Node) -> bool:
    return node.precision.static and (not node.locked or node.output.pinned is not None)


def _would_split_off(node: Node, context: Context) -> bool:
    """Whether in float it would go to the host, and be alone there."""
    if context.target.host is None or Precision.FLOAT in context.rule(node).precisions:
        return False
    return all(other.precision.static for tensor in ops.data_tensors(node) for other in _touching(tensor))


def _conversions(node: Node, integer: bool) -> int:
    """How many of the node's tensors need converting if it is, or is not, an integer node."""

    def kinds(tensor: Tensor) -> set[bool]:
        found = {integer if other is node else other.precision.static for other in _touching(tensor)}
        return found | ({tensor.storage is not None} if tensor.is_graph_io else set())

    return sum(len(kinds(tensor)) > 1 for tensor in set(ops.data_tensors(node)) if tensor.is_activation)


def _touching(tensor: Tensor) -> list[Node]:
    return [node for node in tensor.neighbours if ops.holds_reals(node)]


def _is_stranded(island: list[Node]) -> bool:
    """It borders on a float node, and not on an integer input or output."""
    tensors = {tensor for node in island for tensor in ops.data_tensors(node) if tensor.is_activation}
    if any(tensor.storage is not None and tensor.is_graph_io for tensor in tensors):
        return False
    return any(not node.precision.static for tensor in tensors for node in _touching(tensor))
