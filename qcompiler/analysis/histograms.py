"""Histograms keyed by the top bits of a float32, which need no range in advance."""

import numpy as np

from qcompiler.ir import Array
from qcompiler.ir.annotations import Sensitivity

_SHIFT = 18  # leaves the sign, the exponent and five bits: bins 3% wide
_BINS = 1 << (32 - _SHIFT)
_POOLED = 16  # gradients are noisy, so they are averaged over half an octave
_POOLS = _BINS // _POOLED
_CHUNK = 1 << 16  # elements whose keys stay in the cache
_CENTRES = ((np.arange(_BINS, dtype=np.uint32) << _SHIFT) | (1 << (_SHIFT - 1))).view(np.float32)


class Coherence:
    """Over a flat part of an image a channel's rounding errors are all alike, so they add up rather than average out.

    On printed text that makes them hundreds of times as harmful as independent errors of the same size.
    """

    def __init__(self, step: float) -> None:
        self.step, self.together, self.apart = np.float32(step), 0.0, 0.0

    def add(self, values: Array, gradient: Array, positions: tuple[int, ...]) -> None:
        with np.errstate(all="ignore"):
            codes = values / self.step
            effect = (codes - np.rint(codes)) * gradient
            self.together += float(np.square(effect.sum(positions)).sum())
            self.apart += float(np.square(effect).sum())

    @property
    def factor(self) -> float:
        return (
            max(self.together / self.apart, 1.0) if self.apart > 0 and np.isfinite(self.together + self.apart) else 1.0
        )


class Histogram:
    """Counts over all samples, and squared gradients over the few that were traced backward."""

    def __init__(self, axis: int, step: float) -> None:
        self.axis, self.coherence, self.samples, self.traced = axis, Coherence(step), 0, 0
        self.counts = np.zeros(_BINS, np.float32)
        self.pooled_counts, self.pooled_weights = np.zeros(_POOLS), np.zeros(_POOLS)
        self.by_channel: Array = np.zeros(1)
        self.variance: Array = np.zeros(1)  # within each sample
        self.means: list[Array] = []

    def add(self, values: Array, gradient: Array | None = None) -> None:
        bits = np.ascontiguousarray(values).view(np.uint32).ravel()
        squares = None if gradient is None or not values.size else np.square(gradient, order="C")
        self.samples += 1
        for start in range(0, bits.size, _CHUNK):
            keys = np.right_shift(bits[start : start + _CHUNK], _SHIFT, dtype=np.intp)
            counts = np.bincount(keys, minlength=_BINS)
            self.counts += counts
            if squares is not None:
                self.pooled_counts += counts.reshape(-1, _POOLED).sum(1)
                self.pooled_weights += np.bincount(keys // _POOLED, squares.ravel()[start : start + _CHUNK], _POOLS)
        if gradient is None or squares is None:
            return
        self.traced += 1
        others = tuple(axis for axis in range(values.ndim) if axis != self.axis % max(values.ndim, 1))
        by_channel = squares.sum(others).ravel()
        if self.by_channel.size in (1, by_channel.size):
            self.by_channel = self.by_channel + by_channel
            self.variance = self.variance + values.var(others).ravel()
            self.means.append(values.mean(others).ravel())
        self.coherence.add(values, gradient, others)

    def summary(self) -> Sensitivity:
        """For one sample, on average."""
        used = np.flatnonzero((self.counts > 0) & np.isfinite(_CENTRES))
        used = used[np.argsort(_CENTRES[used])]
        centres = np.where(used % (_BINS // 2), _CENTRES[used], 0).astype(np.float64)
        counts, pools = self.counts[used].astype(np.float64) / max(self.samples, 1), used // _POOLED
        seen = self.pooled_counts[pools] > 0
        density = np.zeros(len(used))
        if seen.any():
            known = self.pooled_weights[pools[seen]] / self.pooled_counts[pools[seen]]
            density = np.interp(np.arange(len(used)), np.flatnonzero(seen), known)
        traced, factor = max(self.traced, 1), self.coherence.factor
        between = np.var(np.broadcast_arrays(*self.means), 0) if self.means else 0  # all that a pooled channel has
        return Sensitivity(
            centres,
            counts,
            np.nan_to_num(counts * density) * factor,
            self.by_channel * factor / traced,
            self.variance / traced + between,
        )
