"""Where scales are few, as powers of two are, the one that covers a range may waste nearly a bit. The next may not."""

import math

import numpy as np

from qcompiler.analysis.noise import rounding_noise
from qcompiler.ir import Graph, Precision, Quant, Tensor
from qcompiler.ir.annotations import Range, Sensitivity
from qcompiler.quantization.analyses import SENSITIVITIES, Sensitivities
from qcompiler.quantization.ranges import (
    AMPLE_SAMPLES,
    CLIPPING_PENALTY,
    FEWEST_VALUES,
    chooses_ranges,
    clipped,
    clipping_error,
    never_clipped,
)
from qcompiler.quantization.scale_rules import allowed, with_allowed_scale
from qcompiler.target.rules import Scheme
from qcompiler.target.target import Context, Stage, graph_pass

_FRACTIONS = np.geomspace(1, 1 / 2, 9)


def _has_choice(graph: Graph, context: Context) -> bool:
    """Few samples say too little of the tails to clip them."""
    by_error = chooses_ranges(graph, context) or context.options.ranges == "mse"
    return by_error and context.target.scheme.activation_scale is not None and len(context.data.fit) >= AMPLE_SAMPLES


@graph_pass(
    "choose-allowed-scales",
    Stage.CONDITION,
    level=2,
    order=80,
    applies=_has_choice,
    needs=(SENSITIVITIES,),
    keeps=(Sensitivities,),
)
def choose_allowed_scales(graph: Graph, context: Context) -> None:
    """Of the scales that the target allows around a tensor's range, take the one that adds the least error."""
    whole = never_clipped(graph)
    for tensor in graph.values():
        observed, histogram = tensor.observed, tensor.sensitivity
        if observed and histogram and tensor not in whole and _is_measured(tensor, observed, histogram):
            tensor.observed = _best_range(observed, histogram, context.target.scheme)


def _is_measured(tensor: Tensor, observed: Range, histogram: Sensitivity) -> bool:
    in_int8 = any(node.precision is Precision.INT8 for node in tensor.neighbours)
    enough = histogram.counts.sum() >= FEWEST_VALUES and histogram.weights.any()
    return in_int8 and bool(enough) and 0 < observed.peak < math.inf


def _best_range(observed: Range, histogram: Sensitivity, scheme: Scheme) -> Range:
    free, rule = Quant.covering(observed.low, observed.high, np.int8, scheme.symmetric), scheme.activation_scale
    values, counts, density = histogram.centres, histogram.counts, histogram.weights / histogram.counts
    steps = np.unique(allowed(free.step * _FRACTIONS, rule))
    lows, highs = np.array([with_allowed_scale(free, step, rule).bounds for step in steps]).T
    errors = clipping_error(values, counts, density, highs)
    errors += clipping_error(-values[::-1], counts[::-1], density[::-1], -lows)
    best = int(np.argmin(CLIPPING_PENALTY * errors + [rounding_noise(histogram, float(step)) for step in steps]))
    # A hair inside, so that rounding cannot tip the range that is left into the next scale.
    share = float(steps[best]) / free.step * (1 - 1e-5)
    low, high = (-observed.peak, observed.peak) if scheme.symmetric else (observed.low, observed.high)
    return clipped(observed, min(low, 0) * share, max(high, 0) * share)
