from dataclasses import replace

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Precision, ops
from qcompiler.ir.annotations import Rounding
from qcompiler.quantization.capability import quantized_layers
from qcompiler.quantization.weight_scales import natural_qparams, weight_qparams
from qcompiler.support.errors import CompileError
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("round-weights", Stage.WEIGHTS, order=10)
def round_weights(graph: Graph, context: Context) -> None:
    """Round to the nearest code the weights that no earlier pass has rounded better."""
    for node in filter(ops.has_weights, graph.all_nodes()):
        _check_chosen_scales(graph, node, context)
    for node in quantized_layers(graph):
        node.rounding = _restored(node, context)
        if node.rounding and node.rounding.bias is not None:
            node.inputs = [*node.inputs[:2], Builder(graph, node).const(node.rounding.bias)]
        weights, qparams, earlier = node.inputs[1].array, weight_qparams(node, context), node.rounding
        if not np.isfinite(qparams.scale).all():
            raise CompileError(f"the weights of {node.label} hold NaN or infinity; try --keep-float on it")
        if earlier is None:
            node.rounding = Rounding(qparams, qparams.quantize(weights))
        elif not earlier.quant.same(qparams):  # the channels that were not widened keep their codes
            node.rounding = Rounding(
                qparams, qparams.quantize(earlier.quant.dequantize(earlier.codes)), bias=earlier.bias
            )


def _check_chosen_scales(graph: Graph, node: Node, context: Context) -> None:
    """A backend's pass may have set a `quant` on weights, before it could know that the layer stays in float."""
    weights, bias = node.inputs[1], node.input(2)
    if bias and bias.quant:
        raise CompileError(
            f"a pass of {context.target.name} set a `quant` on the bias of {node.label}, whose scale is always the "
            "product of the input's and the weights'"
        )
    if weights.quant:  # another layer that shares them may be stored otherwise
        node.inputs[1] = weights.like(graph.tensor_names.fresh(weights.name))
        node.inputs[1].quant = None if node.precision is Precision.FLOAT else weights.quant


def _restored(node: Node, context: Context) -> Rounding | None:
    """An earlier rounding, in the type that the node's final precision stores weights in."""
    if node.rounding is None:
        return None
    old, wanted = node.rounding.quant, natural_qparams(node, context)
    if old.axis != wanted.axis or (node.inputs[1].quant and not np.array_equal(old.scale, wanted.scale)):
        return None
    if old.dtype == wanted.dtype:
        return node.rounding
    codes = (node.rounding.codes.view(np.uint8) ^ 128).view(wanted.dtype)
    return replace(node.rounding, quant=old.stored_as(wanted.dtype), codes=codes)
