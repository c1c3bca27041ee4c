from dataclasses import replace

import numpy as np

from qcompiler._errors import CompileError
from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.ir import Graph, Node, Precision, ops
from qcompiler.ir.annotations import Rounding
from qcompiler.passes.weights.grids import natural_grid, weight_grid


@graph_pass("round-weights", Stage.WEIGHTS)
def round_weights(graph: Graph, context: Context) -> None:
    """Round to the nearest code the weights that no earlier pass has rounded better."""
    for node in quantized_layers(graph):
        node.rounding = _restored(node, context)
        weights, grid, earlier = node.inputs[1].array, weight_grid(node, context), node.rounding
        if not np.isfinite(grid.scale).all():
            raise CompileError(f"the weights of {node.label} hold NaN or infinity; try --keep-float on it")
        if earlier is None:
            node.rounding = Rounding(grid, grid.quantize(weights))
        elif not earlier.quant.same(grid):  # the channels that were not widened keep their codes
            node.rounding = Rounding(grid, grid.quantize(earlier.quant.dequantize(earlier.codes)))


def _restored(node: Node, context: Context) -> Rounding | None:
    """An earlier rounding, in the type that the node's final precision stores weights in."""
    if node.rounding is None:
        return None
    old, wanted = node.rounding.quant, natural_grid(node, context)
    if old.axis != wanted.axis:
        return None
    if old.dtype == wanted.dtype:
        return node.rounding
    codes = (node.rounding.codes.view(np.uint8) ^ 128).view(wanted.dtype)
    return replace(node.rounding, quant=old.stored_as(wanted.dtype), codes=codes)


def quantized_layers(graph: Graph) -> list[Node]:
    return [node for node in graph.all_nodes() if node.precision is not Precision.FLOAT and ops.has_weights(node)]
