"""Masks stand for infinity by a huge constant. In float16 that is infinite, and zero times it is NaN."""

import numpy as np

from qcompiler.analysis.extremes import finite_ranges
from qcompiler.ir import Array, Graph, Tensor, ops
from qcompiler.rewrites.masks import mask_carriers
from qcompiler.target.target import Context, Stage, graph_pass

_MASK = 1e4  # several of them add up within float16
# A huge operand of these loses, wins or saturates, whatever its size.
_ABSORBING = ops.BOUNDED | {"ArgMax", "ArgMin", "Exp", "MaxPool", "ReduceMax", "ReduceMin"}


@graph_pass("saturate-masks", Stage.LEGALIZE)
def saturate_masks(graph: Graph, context: Context) -> None:
    """Limit to 10,000 the constants that float16 cannot hold and that only a Softmax, a maximum or the like sees."""
    masking = [node for node in mask_carriers(graph, _ABSORBING) if any(_huge(tensor).any() for tensor in node.inputs)]
    factors = [t for node in masking if node.op == "Mul" for t in node.inputs if t.is_activation]
    # A factor on anything but flags is a scale. Guessed inputs do not tell which it is, and masks are far commoner.
    ranges = {} if context.data.guessed or not factors else finite_ranges(graph, factors, context.data)
    scaled = {tensor for tensor, seen in ranges.items() if seen.low % 1 or seen.high % 1}
    for node in masking:
        if node.op != "Mul" or scaled.isdisjoint(node.inputs):
            node.inputs = [_limited(tensor, graph) if _huge(tensor).any() else tensor for tensor in node.inputs]


def _huge(tensor: Tensor) -> Array:
    value = tensor.value if tensor.value is not None and tensor.is_float else np.zeros(())
    return np.asarray(np.isfinite(value) & (np.abs(value) > np.finfo(np.float16).max))


def _limited(tensor: Tensor, graph: Graph) -> Tensor:
    limited = np.where(_huge(tensor), np.copysign(_MASK, tensor.array), tensor.array)
    return Tensor.constant(graph.tensor_names.fresh(tensor.name), limited.astype(np.float32))
