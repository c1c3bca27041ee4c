from qcompiler.ir import Graph
from qcompiler.rewrites.transposes import slide_transposes
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("push-transposes", Stage.LAYOUT, level=1, order=20)
def push_transposes(graph: Graph, context: Context) -> None:
    """Slide transposes through the ops between them until they cancel or merge."""
    slide_transposes(graph)
