from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.calibration.sensitivity import measure
from qcompiler.ir import Graph


@graph_pass("measure-sensitivity", Stage.CONDITION, level=2)
def measure_sensitivity(graph: Graph, context: Context) -> None:
    """Record a histogram of each quantized tensor, and how much its errors move the outputs."""
    measure(graph, context, context.data.fit, traced=16)
