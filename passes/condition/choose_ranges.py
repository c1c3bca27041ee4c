"""Ranges narrower than the extremes: clipping a few values buys a finer step for all the others."""

import math
from dataclasses import replace

import numpy as np

from qcompiler.analysis.noise import LEVELS, rounding_noise
from qcompiler.ir import Graph, Precision, Tensor
from qcompiler.ir.annotations import Range, Sensitivity
from qcompiler.quantization.analyses import HISTOGRAMS, SENSITIVITIES, Sensitivities
from qcompiler.quantization.ranges import (
    CLIPPING_PENALTY,
    FEWEST_VALUES,
    chooses_ranges,
    clipped,
    clipping_error,
    never_clipped,
)
from qcompiler.target.target import Context, Stage, graph_pass, needed_by_flags

_PERCENTILE = 0.9999
_FRACTIONS = np.geomspace(1, 1 / 16, 48)


def _is_asked_for(graph: Graph, context: Context) -> bool:
    return context.options.ranges in ("percentile", "mse")


@graph_pass(
    "choose-ranges",
    Stage.CONDITION,
    needed_by=needed_by_flags("ranges"),
    order=50,
    applies=_is_asked_for,
    needs=(HISTOGRAMS,),
    keeps=(Sensitivities,),
)
def choose_ranges(graph: Graph, context: Context) -> None:
    """Apply --ranges percentile or --ranges mse."""
    _apply(graph, context.options.ranges)


@graph_pass(
    "mse-ranges",
    Stage.CONDITION,
    level=2,
    order=60,
    applies=chooses_ranges,
    needs=(SENSITIVITIES,),
    keeps=(Sensitivities,),
)
def mse_ranges(graph: Graph, context: Context) -> None:
    """Under --ranges auto, give each tensor the range that adds the least error to the outputs."""
    _apply(graph, "mse")


def _apply(graph: Graph, method: str) -> None:
    whole = never_clipped(graph)
    for tensor in graph.values():
        observed, histogram = tensor.observed, tensor.sensitivity
        if observed is None or histogram is None or not histogram.counts.size or not math.isfinite(observed.peak):
            continue
        if method == "percentile":
            tensor.observed = clipped(observed, *_percentiles(histogram))
        elif tensor not in whole and _gains_by_clipping(tensor) and histogram.counts.sum() >= FEWEST_VALUES:
            tensor.observed = clipped(observed, *_least_error(histogram, observed, LEVELS[Precision.INT8]))


def _gains_by_clipping(tensor: Tensor) -> bool:
    in_eight_bits = any(node.precision is Precision.INT8 for node in tensor.neighbours)
    return in_eight_bits and not (tensor.observed and tensor.observed.firm)


def _percentiles(histogram: Sensitivity) -> tuple[float, float]:
    share = np.cumsum(histogram.counts) / histogram.counts.sum()
    low, high = histogram.centres[np.minimum(np.searchsorted(share, [1 - _PERCENTILE, _PERCENTILE]), len(share) - 1)]
    return min(low * 1.02, 0.0), max(high * 1.02, 0.0)  # out to the bin's edge


def _least_error(histogram: Sensitivity, observed: Range, levels: int) -> tuple[float, float]:
    if not histogram.weights.any():  # nothing is known of the outputs, so every element counts alike
        histogram = replace(histogram, weights=histogram.counts)
    values, density = np.clip(histogram.centres, observed.low, observed.high), histogram.weights / histogram.counts
    lows, highs = min(observed.low, 0) * _FRACTIONS, max(observed.high, 0) * _FRACTIONS
    below = clipping_error(-values[::-1], histogram.counts[::-1], density[::-1], -lows)
    above = clipping_error(values, histogram.counts, density, highs)
    widest = (highs[0] - lows[0]) / levels
    if widest == 0:
        return observed.low, observed.high
    steps = widest * _FRACTIONS[::-4]
    rounding = np.interp(
        ((highs[None] - lows[:, None]) / levels) ** 2,
        [0, *steps**2, widest**2],
        [0, *(rounding_noise(histogram, s) for s in (*steps, widest))],
    )
    row, column = np.unravel_index(
        np.argmin(rounding + CLIPPING_PENALTY * (below[:, None] + above[None])), rounding.shape
    )
    return float(lows[row]), float(highs[column])
