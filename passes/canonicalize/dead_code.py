from qcompiler.ir import Graph
from qcompiler.rewrites.dead_code import sweep
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("dead-code", Stage.CANONICALIZE, order=10)
def eliminate_dead_code(graph: Graph, context: Context) -> None:
    """Drop nodes that no output depends on. What a body captures counts as used while the body reads it."""
    sweep(graph)
