"""Histograms keyed by the top bits of a float32, which need no range in advance.

Of a large tensor, every element is counted whose value or gradient is rare. An even sample stands for the others.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from qcompiler.analysis.activations import Bounds, clamped
from qcompiler.ir import Array, Tensor
from qcompiler.ir.annotations import Sensitivity

_SHIFT = 18  # leaves the sign, the exponent and five bits: bins 3% wide
_BINS = 1 << (32 - _SHIFT)
_POOLED = 16  # gradients are noisy, so they are averaged over half an octave
_POOLS = _BINS // _POOLED
_CHUNK = 1 << 17  # elements that stay in the cache
_SAMPLED = 1536  # elements
_RARE = 8  # of those at each end; values beyond them are all counted
_LONG_ROW = 32
_TAIL = 1e-4  # of the values
_CENTRES = ((np.arange(_BINS, dtype=np.uint32) << _SHIFT) | (1 << (_SHIFT - 1))).view(np.float32)
_GATES = ("HardSigmoid", "Sigmoid")
_ACTIVATIONS = (*_GATES, "Clip", "Elu", "Gelu", "HardSwish", "LeakyRelu", "Relu", "Swish", "Tanh")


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
class Picks:
    """Some of a tensor's elements, in one sample."""

    places: Array  # their flat positions
    shares: Array  # how many each stands for


@dataclass(frozen=True)
class Counts:
    bins: Array
    shares: Array
    effects: Effects | None = None


def before_activation(tensor: Tensor) -> Tensor:
    """For an activation function's output: its input, which has its rare values at the same positions."""
    if (node := tensor.producer) is None or not node.inputs or node.inputs[0].value is not None:
        return tensor
    if node.op in _ACTIVATIONS:
        return before_activation(node.inputs[0])
    if node.op == "Mul" and tensor.is_static and all(t.is_activation and t.shape == tensor.shape for t in node.inputs):
        gated = (x for x, gate in (node.inputs, node.inputs[::-1]) if gate.made_by(*_GATES))
        return next(map(before_activation, gated), tensor)
    return tensor


@np.errstate(all="ignore")
def pick(values: Array, phase: int, gradient: Array | None = None) -> Picks:
    """`phase` moves the even sample, so that each sample shows other elements."""
    if values.size <= 2 * _SAMPLED:
        return Picks(np.arange(values.size), np.ones(values.size, np.float32))
    stride = next(n for n in itertools.count(values.size // _SAMPLED) if math.gcd(n, values.size) == 1)
    values, even = values.ravel(), slice(phase % stride, None, stride)
    ordered, rare = np.sort(values[even]), np.empty(values.size, bool)
    slopes = None if gradient is None else gradient.ravel()
    steep = 0.0 if slopes is None else math.sqrt(slopes @ slopes / _SAMPLED)
    for start in range(0, values.size, _CHUNK):
        some, marks = values[start : start + _CHUNK], rare[start : start + _CHUNK]
        np.greater(some, ordered[-_RARE - 1], out=marks)
        marks |= some < ordered[_RARE]
        if slopes is not None:
            marks |= np.abs(slopes[start : start + _CHUNK]) > steep
    singles, others = rare.nonzero()[0], np.arange(even.start, values.size, stride)[~rare[even]]
    places = np.concatenate([singles, others])
    shares = np.ones(len(places), np.float32)
    shares[len(singles) :] = (values.size - len(singles)) / max(len(others), 1)
    return Picks(places, shares)


def count(values: Array, picks: Picks, bounds: Bounds | None = None) -> Counts:
    """Of the values once they are clamped to the bounds."""
    bits = clamped(values.take(picks.places), bounds).view(np.uint32)
    return Counts(np.right_shift(bits, _SHIFT, dtype=np.intp), picks.shares)


@np.errstate(all="ignore")
def count_effects(
    values: Array, bounds: Bounds | None, picks: Picks, gradient: Array, axis: int, step: float
) -> Counts:
    axis, flat, slopes = axis % max(values.ndim, 1), values.ravel(), gradient.ravel()
    shape = math.prod(values.shape[:axis]), -1, math.prod(values.shape[axis + 1 :])
    by_channel, mean, variance, effect, apart = _channel_sums(flat.reshape(shape), bounds, slopes.reshape(shape), step)
    counts = count(flat, picks, bounds)
    pooled = np.bincount(counts.bins // _POOLED, np.square(slopes[picks.places]) * picks.shares, _POOLS)
    pooled *= by_channel.sum() / (pooled.sum() or 1)
    effects = Effects(pooled, by_channel, mean, variance, float(effect @ effect), float(apart.sum()))
    return replace(counts, effects=effects)


def _channel_sums(values: Array, bounds: Bounds | None, slopes: Array, step: float) -> Array:
    """Of arrays shaped [outer, channels, inner].

    The squared gradients, the mean, the variance, the rounding errors' effect, and their squared effects.
    """
    outer, channels, inner = values.shape
    width, rows = channels if inner == 1 else max(_CHUNK // (outer * inner), 1), []
    for start in range(0, channels, width):
        x, g = clamped(values[:, start : start + width], bounds), slopes[:, start : start + width]
        mean = np.einsum("oci->c", x) / (outer * inner)
        work = x - mean[:, None]
        variance = _dots(work, work) / (outer * inner)
        np.multiply(x, 1 / np.float32(step), out=work)
        work -= np.rint(work)
        work *= g
        rows.append((_dots(g, g), mean, variance, np.einsum("oci->c", work), _dots(work, work)))
    return np.concatenate(rows, 1, dtype=np.float64)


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
        self.mean: Array = np.zeros(1)
        self.between: Array = np.zeros(1)  # the samples' means' squared distances from it, by Welford's update
        self.alike = 0  # samples with the same number of channels

    @np.errstate(all="ignore")
    def add(self, sample: Counts) -> None:
        self.samples += 1
        np.add.at(self.counts, sample.bins, sample.shares)
        if (effects := sample.effects) is None:
            return
        self.traced += 1
        self.pooled_counts += np.bincount(sample.bins // _POOLED, sample.shares, _POOLS)
        self.pooled_weights += effects.pooled
        self.together, self.apart = self.together + effects.together, self.apart + effects.apart
        if self.by_channel.size in (1, effects.by_channel.size):
            self.by_channel, self.variance = self.by_channel + effects.by_channel, self.variance + effects.variance
            self.alike, step = self.alike + 1, effects.mean - self.mean
            self.mean = self.mean + step / self.alike
            self.between = self.between + step * (effects.mean - self.mean)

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
        between = self.between / max(self.alike, 1)  # all that a pooled channel has
        return Sensitivity(
            centres,
            counts,
            np.nan_to_num(counts * density) * coherence,
            self.by_channel * coherence / traced,
            self.variance / traced + between,
        )
