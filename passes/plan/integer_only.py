from qcompiler._errors import CompileError, listing
from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.ir import Graph, ops


@graph_pass("require-integers", Stage.SCALES)
def require_integers(graph: Graph, context: Context) -> None:
    """Under --integer-only, refuse the nodes that have to run in float."""
    causes: dict[str, list[str]] = {}
    for node in graph.nodes if context.target.integer_only else ():
        if not node.precision.static and ops.holds_reals(node):
            causes.setdefault(node.reason, []).append(node.label)
    if causes:
        lines = "".join(f"\n  {listing(labels, 20)}: {cause}" for cause, labels in causes.items())
        raise CompileError(
            f"some nodes cannot run in integers only:{lines}\nTry --outputs to cut the graph before them."
        )
