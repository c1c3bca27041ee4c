from qcompiler.ir import Graph
from qcompiler.scoring.parts import describe
from qcompiler.scoring.probes import probes
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("study-outputs", Stage.CANONICALIZE, needed_by=lambda options: "validation", order=70)
def study_outputs(graph: Graph, context: Context) -> None:
    """Find the parts of each output, and the tensors to score in place of those behind a TopK or the like."""
    before = probes(graph, context.reference.tensor_names)
    graph.evidence = {t.name: [describe(each) for each in before.get(t.name, [t])] for t in graph.outputs}
    graph.set_outputs(dict.fromkeys([*graph.outputs, *(t for tensors in before.values() for t in tensors)]))
