from qcompiler.ir import Graph, ops
from qcompiler.quantization.analyses import Sensitivities
from qcompiler.support.errors import CompileError, by_cause
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass(
    "require-integers",
    Stage.SCALES,
    needed_by=lambda options: "a file of integers only",
    order=20,
    keeps=(Sensitivities,),
)
def require_integers(graph: Graph, context: Context) -> None:
    """Under --integer-only, refuse the nodes that have to run in float."""
    floats = [node for node in graph.nodes if not node.precision.static and ops.holds_reals(node)]
    floats = [node for node in floats if "_float_join" not in node.marks]
    if floats and context.target.integer_only:
        causes = by_cause((node.label, node.reason) for node in floats)
        raise CompileError(
            f"some nodes cannot run in integers only:{causes}\nTry --outputs to cut the graph before them."
        )
