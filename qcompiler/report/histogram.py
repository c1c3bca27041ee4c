"""Histograms of tensors that stream past, whose range is not known in advance."""

from typing import Any

import numpy as np

from qcompiler.ir import Array

BINS = 64
_FINE_BINS = 8 * BINS


class Histogram:
    """Each sample is counted finely over its own range; the counts are merged when the whole range is known."""

    def __init__(self) -> None:
        self._samples: list[tuple[float, float, Array]] = []

    def add(self, values: Array) -> None:
        finite = values[np.isfinite(values)].astype(np.float64)
        if finite.size:
            low, high = float(finite.min()), float(finite.max())
            self._samples.append((low, high, _count(finite, low, high, _FINE_BINS)))

    def as_json(self) -> dict[str, Any] | None:
        if not self._samples:
            return None
        lows, highs, counts = zip(*self._samples)
        centres = np.linspace(lows, highs, 2 * _FINE_BINS + 1, axis=1)[:, 1::2]
        merged = _count(centres.ravel(), min(lows), max(highs), BINS, np.concatenate(counts))
        return {"low": min(lows), "high": max(highs), "counts": merged.astype(int).tolist()}


def _count(values: Array, low: float, high: float, bins: int, weights: Array | None = None) -> Array:
    """As np.histogram, which refuses a range too narrow to divide."""
    positions = ((values - low) * (bins / (high - low or 1))).astype(np.intp)
    return np.bincount(positions.clip(0, bins - 1), weights, bins)
