from qcompiler.ir import Graph
from qcompiler.rewrites.transposes import slide_transposes
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("cancel-transposes", Stage.CANONICALIZE, level=1, order=130)
def cancel_transposes(graph: Graph, context: Context) -> None:
    """Cancel the source's own transposes, so that fusions see through them."""
    if any(node.op == "Transpose" for node in graph.all_nodes()):
        slide_transposes(graph)
