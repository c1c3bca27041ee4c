from qcompiler.ir import Builder, Graph, Node, Replacement, ops, rewrite
from qcompiler.rewrites.identities import simplify_node
from qcompiler.target.target import Context, Stage, graph_pass

_TRANSPARENT = ("DepthToSpace", "Reshape", "Slice", "Transpose")


@graph_pass("hoist-clamps", Stage.LEGALIZE, level=1)
def hoist_clamps(graph: Graph, context: Context) -> None:
    """Move a Relu or Clip up to the convolution that can apply it, past ops that only move elements."""
    if not graph.prequantized:
        rewrite(graph, _hoist)
        rewrite(graph, simplify_node, revisit=True)  # the reshapes on both sides of a clamp now meet


def _hoist(b: Builder, node: Node) -> Replacement:
    if ops.clamp_bounds(node) is None:
        return None
    x, moves = node.inputs[0], []
    while x.sole_consumer and (move := x.made_by(*_TRANSPARENT)):
        x = move.inputs[0]
        moves.append(move)
    if not moves or x.sole_consumer is None or x.made_by("Conv", "ConvTranspose") is None:
        return None
    x = b.again(node, x, *node.operands[1:])
    for move in reversed(moves):
        x = b.again(move, x, *move.operands[1:])
        b.nodes[-1].origins = move.origins
    return x
