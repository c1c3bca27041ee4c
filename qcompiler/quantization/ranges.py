"""What the passes that change a calibrated range share."""

from dataclasses import replace

import numpy as np

from qcompiler.ir import Graph
from qcompiler.ir.annotations import Range
from qcompiler.target.target import Context

SIGMOID_REACH = 6.25  # past it, an 8-bit sigmoid is at its last code


def clipped(observed: Range, low: float, high: float) -> Range:
    channels = observed.by_channel and (
        np.clip(observed.by_channel[0], low, high),
        np.clip(observed.by_channel[1], low, high),
    )
    return replace(
        observed, low=min(max(observed.low, low), high), high=max(min(observed.high, high), low), by_channel=channels
    )


def chooses_ranges(graph: Graph, context: Context) -> bool:
    """Whether ranges are left to the compiler, and rest on real samples. Drawn ones would mislead it."""
    return context.options.ranges == "auto" and not context.data.synthetic
