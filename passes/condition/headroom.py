"""The extremes of a few samples, or of a few values such as a narrow table's, fall short of what later inputs reach."""

import math
from dataclasses import replace
from statistics import NormalDist

from qcompiler.ir import Graph, Tensor, ops
from qcompiler.quantization.analyses import SENSITIVITIES, Sensitivities
from qcompiler.quantization.ranges import AMPLE_SAMPLES, chooses_ranges
from qcompiler.target.target import Context, Stage, graph_pass

_FULL_REACH = 3.5  # deviations of a normal variable, which the largest of two thousand values reaches
_ONE_SAMPLE_HEADROOM = 2.0  # it falls as one over the number of samples, to nothing at an ample number


@graph_pass(
    "widen-sparse-ranges",
    Stage.CONDITION,
    level=2,
    order=70,
    applies=chooses_ranges,
    needs=(SENSITIVITIES,),
    keeps=(Sensitivities,),
)
def widen_sparse_ranges(graph: Graph, context: Context) -> None:
    """Under --ranges auto, widen the ranges that rest on few samples or few values."""
    samples = len(context.data.fit)
    for tensor in graph.values():
        observed = tensor.observed
        if observed is None or not 0 < observed.peak < math.inf:
            continue
        reach = NormalDist().inv_cdf(1 - 0.5 / max(_values_a_sample(tensor) * samples, 2))
        growth = max(_FULL_REACH / reach - 1, _ONE_SAMPLE_HEADROOM * (1 / samples - 1 / AMPLE_SAMPLES), 0)
        # An end at zero is where a Relu or the input's own floor put it.
        margin = growth * (observed.high - observed.low) / (2 if observed.low and observed.high else 1)
        least, most = _possible(tensor)
        low = min(observed.low, max(observed.low - margin * (observed.low < 0), least))
        high = max(observed.high, min(observed.high + margin * (observed.high > 0), most))
        tensor.observed = replace(observed, low=low, high=high)


def _values_a_sample(tensor: Tensor) -> float:
    measured = None if tensor.is_static else tensor.sensitivity
    return float(measured.counts.sum()) if measured else tensor.typical_size


def _possible(tensor: Tensor) -> tuple[float, float]:
    """The interval that its producer keeps it in, or else the one that its readers can tell apart."""
    source = tensor
    while node := source.made_by(*ops.MOVEMENTS - {"Concat"}, "MaxPool"):
        source = node.inputs[0]
    if source.made_by(*ops.BOUNDED):
        return -1.0, 1.0
    if source.made_by("Cast"):  # whole numbers lose their own codes in a wider range
        return 0.0, 0.0
    return (source.producer and ops.clamp_bounds(source.producer)) or tensor.telling or (-math.inf, math.inf)
