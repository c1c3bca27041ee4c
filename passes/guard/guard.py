from qcompiler.analysis.noise import is_measured
from qcompiler.ir import Graph
from qcompiler.quantization.analyses import SENSITIVITIES, Sensitivities
from qcompiler.quantization.frontier import Frontier
from qcompiler.quantization.mixed_precision import adopt, unasked_plan
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("guard", Stage.GUARD, level=2, order=10, needs=(SENSITIVITIES,), keeps=(Sensitivities,))
def guard(graph: Graph, context: Context) -> None:
    """Raise the precision of the regions where that wins much accuracy for little time."""
    if not is_measured(graph):
        return
    frontier = Frontier(graph, context)
    if frontier.start.noise > 0:
        adopt(frontier, unasked_plan(frontier), context, "mixed precision")
