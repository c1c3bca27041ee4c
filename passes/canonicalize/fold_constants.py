from qcompiler.ir import Graph, rewrite
from qcompiler.rewrites.constants import fold_node
from qcompiler.rewrites.dead_code import sweep
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("fold-constants", Stage.CANONICALIZE, order=40)
def fold_constants(graph: Graph, context: Context) -> None:
    """Compute what does not depend on the inputs: constants, static shapes, and an If whose condition is known."""
    rewrite(graph, fold_node, revisit=True)
    sweep(graph)
