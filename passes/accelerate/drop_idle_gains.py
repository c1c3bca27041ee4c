"""Equalization costs a gate one more Mul. Where mixed precision has since put it all in float, that buys nothing."""

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Precision, Tensor, ops
from qcompiler.ir.rewriting import redirect
from qcompiler.rewrites.affine import Affine
from qcompiler.rewrites.weight_rows import bias_of, scaled_inputs, scaled_outputs
from qcompiler.target.target import Context, Stage, graph_pass

_LEAST = 1e-4  # equalization leaves no smaller factor, and dividing by one might overflow


@graph_pass("drop-idle-gains", Stage.ACCELERATE, level=2, order=5)
def drop_idle_gains(graph: Graph, context: Context) -> None:
    """Between float layers, fold the factor on a gate's input into the weights on both sides."""
    for node in graph.nodes:
        if node.op == "Mul" and not node.removed:
            _fold(graph, node)
    graph.nodes = [node for node in graph.nodes if not node.removed]


def _fold(graph: Graph, scaling: Node) -> None:
    """With y = x * c, x * gate(y) is y * gate(y) / c."""
    (x, factor), scaled = scaling.inputs, scaling.output
    if factor.value is None or any(t.quant or t.exported for t in scaling.tensors) or x.shape != scaled.shape:
        return
    others = [node for node in x.outputs if node is not scaling]
    if not (x.producer and _is_float_layer(x.producer) and len(others) == 1 and others[0].op == "Mul"):
        return
    source, product, axis = x.producer, others[0].output, ops.channel_axis(x.producer)
    vectors, sinks = Affine(x, factor.value, np.zeros(())).per_channel(axis), _float_readers(product, axis)
    if not (vectors and sinks and product.shape == x.shape and _LEAST <= vectors[0].min() <= vectors[0].max() <= 1):
        return
    b, gain = Builder(graph, source), vectors[0]
    source.inputs = [source.inputs[0], scaled_outputs(b, source, gain), b.const(bias_of(source) * gain)]
    for sink in sinks:
        sink.inputs[1] = scaled_inputs(b, sink, 1 / gain)
    source.origins = (*source.origins, *scaling.origins)
    scaling.detach()
    redirect(scaled, x)


def _float_readers(x: Tensor, axis: int) -> list[Node]:
    """The layers that read it, perhaps padded with zeros. None at all, if anything else does."""
    if x.exported or x.quant:
        return []
    if (pad := x.sole_consumer) and pad.op == "Pad" and not pad.input(2) and pad.inputs[1].value is not None:
        same_channels = not pad.input(3) and not pad.inputs[1].array.reshape(2, -1)[:, axis].any()
        return _float_readers(pad.output, axis) if same_channels else []
    return x.consumers if all(_is_float_layer(n) and ops.channel_axis(n) == axis for n in x.consumers) else []


def _is_float_layer(node: Node) -> bool:
    plain = not any(tensor.quant or tensor.half for tensor in node.tensors)
    return node.precision is Precision.FLOAT and plain and ops.has_free_weights(node)
