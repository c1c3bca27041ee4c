import numpy as np

from qcompiler._errors import CompileError
from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.ir import Graph, Node, Precision, ops
from qcompiler.ir.annotations import Rounding
from qcompiler.passes.weights.grids import weight_grid


@graph_pass("round-weights", Stage.WEIGHTS)
def round_weights(graph: Graph, context: Context) -> None:
    """Round to the nearest code the weights that no earlier pass has rounded better."""
    for node in quantized_layers(graph):
        weights, grid, earlier = node.inputs[1].array, weight_grid(node, context), node.rounding
        if not np.isfinite(grid.scale).all():
            raise CompileError(f"the weights of {node.label} hold NaN or infinity; try --keep-float on it")
        if earlier is None:
            node.rounding = Rounding(grid, grid.quantize(weights))
        elif not earlier.quant.same(grid):  # the channels that were not widened keep their codes
            node.rounding = Rounding(grid, grid.quantize(earlier.quant.dequantize(earlier.codes)))


def quantized_layers(graph: Graph) -> list[Node]:
    return [node for node in graph.all_nodes() if node.precision is not Precision.FLOAT and ops.has_weights(node)]
