"""Constants such as anchors and strides are multiples of one unit, and a slightly coarser scale holds them exactly."""

import numpy as np

from qcompiler.ir import Array

_MOST_DISTINCT = 256
_EXACT = 1e-3  # of a step


def exact_step(values: Array, finest: float, levels: int) -> float | None:
    """The finest step that divides all the values, if it is under twice `finest`, which gives them `levels` steps."""
    distinct = np.unique(values).astype(np.float64)
    if len(distinct) > _MOST_DISTINCT or not np.isfinite(distinct).all():
        return None
    steps = finest * levels / np.arange(levels, levels // 2, -1)
    codes = distinct / steps[:, None]
    exact = np.abs(codes - np.rint(codes)).max(1, initial=0) < _EXACT
    return float(steps[exact.argmax()]) if exact.any() else None
