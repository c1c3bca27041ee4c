from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.ir import Graph


@graph_pass("study-outputs", Stage.CANONICALIZE, needed_by=lambda options: "the verdict")
def study_outputs(graph: Graph, context: Context) -> None:
    """Find the parts of each output, and the tensors to score in place of those behind a TopK or the like."""
    context.judge.study(graph)
