from qcompiler.ir import Graph
from qcompiler.support.errors import CompileError, listing
from qcompiler.target.lowering import lower
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("legalize", Stage.LEGALIZE, order=10)
def legalize(graph: Graph, context: Context) -> None:
    """Rewrite, ONNX to ONNX, what the target or ONNX Runtime has no kernel for."""
    if early := [repr(t.name) for t in graph.values() if t.quant and t.storage is None]:
        raise CompileError(
            f"a pass of {context.target.name} set a `quant` on {listing(early)} while the graph can still be "
            "rewritten, which would lose it. Move that pass to Stage.LEGALIZE or a later one."
        )
    lower(graph, context.target)
