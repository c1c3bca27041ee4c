"""Histograms keyed by the top bits of a float32, which need no range in advance.

Of a large tensor, every element is counted whose value or gradient is rare. An even sample stands for the others.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from qcompiler.ir import Array
from qcompiler.ir.annotations import Sensitivity

_SHIFT = 18  # leaves the sign, the exponent and five bits: bins 3% wide
_BINS = 1 << (32 - _SHIFT)
_POOLED = 16  # gradients are noisy, so they are averaged over half an octave
_POOLS = _BINS // _POOLED
_CHUNK = 1 << 16  # elements that stay in the cache
_SAMPLED = 1536  # elements
_RARE = 8  # of those at each end; values beyond them are all counted
_LONG_ROW = 32
_TAIL = 1e-4  # of the values
_CENTRES = ((np.arange(_BINS, dtype=np.uint32) << _SHIFT) | (1 << (_SHIFT - 1))).view(np.float32)


@dataclass(frozen=True)
class Effects:
    """What a backward sweep shows of one sample's tensor.

    Over a flat part of an image a channel's rounding errors are all alike, so they add up rather than average out. On
    printed text that makes them hundreds of times as harmful as independent errors of the same size.
    """

    pooled: Array  # squared gradients, by the pools of bins
    by_channel: Array
    mean: Array
    variance: Array
    together: float  # the real rounding errors' effect
    apart: float  # and what that would be if they were independent


@dataclass(frozen=True)
class Counts:
    bins: Array
    counts: Array
    effects: Effects | None


@np.errstate(all="ignore")
def count(values: Array, gradient: Array | None, axis: int, step: float, phase: int) -> Counts:
    """For one sample. `phase` moves the even sample, so that each sample shows other elements."""
    flat, slopes = values.ravel(), None if gradient is None or not values.size else gradient.ravel()
    picks, shares = _picks(flat, slopes, phase)
    keys = np.right_shift(flat[picks].view(np.uint32), _SHIFT, dtype=np.intp)
    counts, effects = np.bincount(keys, shares), None
    if slopes is not None:
        axis %= max(values.ndim, 1)
        shape = math.prod(values.shape[:axis]), -1, math.prod(values.shape[axis + 1 :])
        pooled = np.bincount(keys // _POOLED, np.square(slopes[picks]) * shares, _POOLS)
        effects = _effects(flat.reshape(shape), slopes.reshape(shape), step, pooled)
    return Counts(bins := (counts != 0).nonzero()[0], counts[bins], effects)


def rectified(sample: Counts) -> Counts:
    """Those of a Relu, from its input's."""
    positive = (sample.bins > 0) & (sample.bins < _BINS // 2)
    return Counts(
        np.append(sample.bins[positive], 0), np.append(sample.counts[positive], sample.counts[~positive].sum()), None
    )


def _picks(values: Array, slopes: Array | None, phase: int) -> tuple[Array, Array]:
    """Some elements, and how many each stands for."""
    if values.size <= 2 * _SAMPLED:
        return np.arange(values.size), np.ones(values.size)
    stride = next(n for n in itertools.count(values.size // _SAMPLED) if math.gcd(n, values.size) == 1)
    ordered = np.sort(values[phase % stride :: stride])
    rare = values > ordered[-_RARE - 1]
    rare |= values < ordered[_RARE]
    if slopes is not None:
        rare |= np.abs(slopes) > np.sqrt(slopes @ slopes / _SAMPLED)
    singles, even = rare.nonzero()[0], np.arange(phase % stride, values.size, stride)[~rare[phase % stride :: stride]]
    picks = np.concatenate([singles, even])
    shares = np.ones(len(picks))
    shares[len(singles) :] = (values.size - len(singles)) / max(len(even), 1)
    return picks, shares


def _effects(values: Array, slopes: Array, step: float, pooled: Array) -> Effects:
    """Of arrays shaped [outer, channels, inner]."""
    outer, channels, inner = values.shape
    width, rows = channels if inner == 1 else max(_CHUNK // (outer * inner), 1), []
    for start in range(0, channels, width):
        x, g = values[:, start : start + width], slopes[:, start : start + width]
        mean = np.einsum("oci->c", x) / (outer * inner)
        work = x - mean[:, None]
        variance = _dots(work, work) / (outer * inner)
        np.multiply(x, 1 / np.float32(step), out=work)
        work -= np.rint(work)
        work *= g
        rows.append((_dots(g, g), mean, variance, np.einsum("oci->c", work), _dots(work, work)))
    by_channel, mean, variance, effect, apart = np.concatenate(rows, 1, dtype=np.float64)
    pooled *= by_channel.sum() / (pooled.sum() or 1)
    return Effects(pooled, by_channel, mean, variance, float(effect @ effect), float(apart.sum()))


def _dots(first: Array, second: Array) -> Array:
    if first.shape[2] >= _LONG_ROW:
        return np.asarray(np.vecdot(first, second).sum(0))
    return np.asarray(np.einsum("oci,oci->c", first, second))


class Histogram:
    """Counts over all samples, and squared gradients over the few that were traced backward."""

    def __init__(self) -> None:
        self.samples = self.traced = 0
        self.together = self.apart = 0.0
        self.counts = np.zeros(_BINS, np.float32)
        self.pooled_counts, self.pooled_weights = np.zeros(_POOLS), np.zeros(_POOLS)
        self.by_channel: Array = np.zeros(1)
        self.variance: Array = np.zeros(1)  # within each sample
        self.means: list[Array] = []

    def add(self, sample: Counts) -> None:
        self.samples += 1
        self.counts[sample.bins] += sample.counts
        if (effects := sample.effects) is None:
            return
        self.traced += 1
        self.pooled_counts += np.bincount(sample.bins // _POOLED, sample.counts, _POOLS)
        self.pooled_weights += effects.pooled
        self.together, self.apart = self.together + effects.together, self.apart + effects.apart
        if self.by_channel.size in (1, effects.by_channel.size):
            self.by_channel, self.variance = self.by_channel + effects.by_channel, self.variance + effects.variance
            self.means.append(effects.mean)

    def tail(self) -> int:
        """The bin of the magnitude that few values pass."""
        beyond = self.counts.reshape(2, -1).sum(0)[::-1].cumsum()
        return int(np.searchsorted(beyond, _TAIL * beyond[-1], "right"))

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
        traced, sound = max(self.traced, 1), self.apart > 0 and np.isfinite(self.together + self.apart)
        coherence = max(self.together / self.apart, 1.0) if sound else 1.0
        between = np.var(np.broadcast_arrays(*self.means), 0) if self.means else 0  # all that a pooled channel has
        return Sensitivity(
            centres,
            counts,
            np.nan_to_num(counts * density) * coherence,
            self.by_channel * coherence / traced,
            self.variance / traced + between,
        )
