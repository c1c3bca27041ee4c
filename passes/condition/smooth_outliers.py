"""SmoothQuant (Xiao et al., 2022, arXiv:2211.10438).

After a LayerNorm a few channels are far louder than the rest, and would set the scale for all of them.
"""

import numpy as np

from qcompiler.ir import Array, Builder, Graph, Node, Precision, Tensor, ops
from qcompiler.ir.annotations import Channels, Range
from qcompiler.ir.rewriting import insert, redirect
from qcompiler.quantization.layer_ends import comes_in_int16, is_int8_linear
from qcompiler.rewrites.affine import Affine
from qcompiler.rewrites.weight_rows import scaled_inputs
from qcompiler.target.target import Context, Stage, graph_pass

_WORTHWHILE = 2.0  # the loudest channel over the median one


@graph_pass("smooth-outliers", Stage.CONDITION, level=2, order=30)
def smooth_outliers(graph: Graph, context: Context) -> None:
    """Quieten the loudest channels between a LayerNorm and the Linear layers that read it, and grow their weights."""
    after: dict[Node, list[Node]] = {}
    for x in [node.output for node in graph.nodes if ops.is_norm(node)]:
        layers = [node for node in x.consumers if _takes_smoothing(node)]
        seen = layers[0].channels if layers else None
        if seen is None:
            continue
        peak = np.maximum(seen.high, -seen.low)
        loudness = peak / max(float(np.median(peak)), 1e-12)
        if loudness.max() < _WORTHWHILE:
            continue
        divisor = np.sqrt(np.maximum(loudness, 1)).astype(np.float32)
        b, quiet = Builder(graph, x.producer), x
        if x.exported or len(layers) < len(x.consumers) or not _fold_into_norm(b, x, divisor):
            quiet = b.Mul(x, 1 / divisor)
            redirect(x, quiet, layers)
            after[x.inputs[0]] = b.nodes
        low, high = seen.low / divisor, seen.high / divisor
        quiet.observed = Range(float(low.min()), float(high.max()))
        for layer in layers:
            layer.inputs[1] = scaled_inputs(b, layer, divisor)
            layer.channels = Channels(low, high, seen.mean / divisor)
    insert(graph, {}, after)


def _takes_smoothing(node: Node) -> bool:
    evened = is_int8_linear(node) and comes_in_int16(node.inputs[0])
    quantized = node.precision is not Precision.FLOAT and node.channels is not None and not evened
    return node.op == "Linear" and ops.has_free_weights(node) and quantized


def _fold_into_norm(b: Builder, x: Tensor, divisor: Array) -> bool:
    """Divide the norm's own scale and bias, whether it is whole or decomposed."""
    last = x.inputs[0]
    if last.op in ops.NORMS:
        holders = [last]
    else:
        shift = Affine.of(last) if last.op == "Add" else None
        holders = [shift.x.inputs[0], last] if shift and shift.x.sole_consumer and shift.x.producer else [last]
        if holders[0].op != "Mul" or any(node.precision.static for node in holders):
            return False
    if not all(map(ops.has_constant_settings, holders)):
        return False
    for node in holders:
        node.inputs = [node.inputs[0], *(b.const(t.array / divisor) for t in node.inputs[1:] if t.name)]
    return True
