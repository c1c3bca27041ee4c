"""The extremes of a few values, such as those of a narrow table's rows, fall short of what later inputs reach."""

import math
from dataclasses import replace

from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.ir import Graph, Tensor, ops

_FEW = 512
# The largest of n normal values grows as sqrt(log n). Of this many it is 3.9 deviations, where 8 bits best clip.
_ENOUGH = 10_000


@graph_pass("widen-sparse-ranges", Stage.CONDITION, level=2)
def widen_sparse_ranges(graph: Graph, context: Context) -> None:
    """Under --ranges auto, widen the ranges around a dense layer that rest on few values."""
    if context.options.ranges != "auto" or context.data.synthetic:
        return
    layers = [node for node in graph.nodes if node.op == "Linear" and node.precision.static]
    for tensor in dict.fromkeys(tensor for node in layers for tensor in ops.data_tensors(node)):
        seen, observed = _values_seen(tensor, len(context.data.fit)), tensor.observed
        if observed and 1 < seen < _FEW and not tensor.made_by(*ops.BOUNDED, "Clip", "Cast"):
            growth = math.sqrt(math.log(_ENOUGH) / math.log(seen))
            least, most = tensor.telling or (-math.inf, math.inf)
            low, high = max(observed.low * growth, least), min(observed.high * growth, most)
            tensor.observed = replace(observed, low=min(observed.low, low), high=max(observed.high, high))


def _values_seen(tensor: Tensor, samples: int) -> float:
    if tensor.is_static:
        return tensor.typical_size * samples
    return tensor.sensitivity.counts.sum() if tensor.sensitivity and tensor.sensitivity.counts.size else math.inf
