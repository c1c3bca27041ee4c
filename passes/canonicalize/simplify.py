from qcompiler.ir import Graph, rewrite
from qcompiler.rewrites.identities import simplify_node
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("simplify", Stage.CANONICALIZE, level=1, order=90)
def simplify(graph: Graph, context: Context) -> None:
    """Drop ops that change nothing, and merge chains of reshapes and of clamps."""
    rewrite(graph, simplify_node, revisit=True)
