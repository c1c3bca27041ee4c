"""ONNX Runtime's integer Softmax takes three times as long as the float one and both conversions."""

from qcompiler.ir import Graph, Precision
from qcompiler.quantization.capability import assign, objection_to
from qcompiler.target.target import Context, Stage, graph_pass

_SHORTEST_ROW, _FEWEST_ELEMENTS = 16, 1 << 14


@graph_pass("float-softmax", Stage.PLAN, level=1)
def float_softmax(graph: Graph, context: Context) -> None:
    """Keep a large Softmax in float, where that is the faster kernel."""
    for node in graph.nodes:
        if node.op != "Softmax" or node.precision is not Precision.INT8 or node.locked:
            continue
        y = node.output
        large = y.typical_size >= _FEWEST_ELEMENTS and y.typical_shape[node.attr("axis")] >= _SHORTEST_ROW
        if large and not objection_to(node, Precision.FLOAT, context):
            assign(node, Precision.FLOAT, "the float kernel is the faster one")
