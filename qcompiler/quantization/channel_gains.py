"""The gain of each channel that leaves the least noise, in activations and weights together.

Each rounded tensor adds a term: its step squared, which grows with its loudest channel, times each channel's
sensitivity, which falls as that channel grows. With a smooth maximum the sum is convex in the gains' logarithms.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from qcompiler.analysis.noise import tensor_noise
from qcompiler.ir import Array, Node, Precision, Tensor, ops
from qcompiler.ir.annotations import Range
from qcompiler.quantization.equalization_regions import Bounds, Region, ScalableChannels, channel_bounds
from qcompiler.quantization.weight_noise import weight_noise
from qcompiler.rewrites.weight_rows import as_rows
from qcompiler.target.target import Context

_POWER = 8  # of the norm that stands in for a maximum
_ROUNDS = 32
_DEVIATIONS = 2  # past a channel's extremes, with ample samples and values
_AMPLE_SAMPLES, _AMPLE_VALUES, _MOST_DOUBT = 32, 1e5, 4.0
_SURE_ENOUGH = 2.0  # with more doubt, the samples may not choose a narrower range either
_FAR_BELOW = 0.1  # of a row's peak; the power of less would be a slow denormal number
_DEVIATIONS_SEEN = 2  # the least that a source's channels reach on average
_LEFT_BY_COMPENSATION = 0.5  # the share of nearest rounding's noise that is expected to remain
_LEAST_SENSITIVITY = 0.2  # of a usual channel's: a few samples leave some unlit


@dataclass(frozen=True, eq=False)
class Term:
    """The channels of one rounded tensor. Each grows by the gain numbered `up` over the one numbered `down`."""

    noise: float  # with no gains
    up: Array
    down: Array
    reaches: Array  # below zero and above it: [2, channels]
    sensitivity: Array


class Problem:
    """`factors` has, for each number, the two whose gains multiply to its own."""

    def __init__(self, terms: Sequence[Term], factors: Array) -> None:
        sizes = [len(term.up) for term in terms]
        self.starts, self.owner = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(terms)), sizes)
        self.up, self.down = (factors[:, np.concatenate(each)] for each in zip(*((t.up, t.down) for t in terms)))
        self.reaches = np.concatenate([(t.reaches / t.reaches.max()).astype(np.float64) for t in terms], 1)
        self.sensitivity = np.concatenate([t.sensitivity / t.sensitivity.sum(dtype=np.float64) for t in terms])
        self.weights = np.array([term.noise for term in terms])
        self.weights /= np.square(self._norms(self.reaches**_POWER).sum(0))

    def noise(self, gains: Array) -> float:
        grown = self._grown(gains)
        span = self._norms((self.reaches * grown) ** _POWER).sum(0)
        return float(self.weights @ (span**2 * self._sums(self.sensitivity / grown**2)))

    def solve(self, most: Array) -> Array:
        """Gains from 1 to `most`. At the least noise, what a channel adds to steps equals what it loses to them."""
        gains, numbers = np.ones(len(most)), np.concatenate([self.up, self.down], None)
        for _ in range(_ROUNDS):
            grown = self._grown(gains)
            powers, suffered = (self.reaches * grown) ** _POWER, self.sensitivity / grown**2
            norms = self._norms(powers)
            span = norms.sum(0)
            widening = (powers * ((norms + 1e-12) ** (1 - _POWER))[:, self.owner]).sum(0)
            widening *= (self.weights * span * self._sums(suffered))[self.owner]
            suffered *= (self.weights * span**2)[self.owner]
            rise, fall = (
                np.bincount(numbers, np.concatenate([first, first, second, second]), len(most)) + 1e-300
                for first, second in ((suffered, widening), (widening, suffered))
            )
            gains = np.clip(gains * np.exp((np.log(rise) - np.log(fall)) / (_POWER + 2)), 1, most)
        return gains

    def _grown(self, gains: Array) -> Array:
        return np.asarray(gains[self.up].prod(0) / gains[self.down].prod(0))

    def _sums(self, values: Array) -> Array:
        return np.asarray(np.add.reduceat(values, self.starts, -1))

    def _norms(self, powers: Array) -> Array:
        return np.asarray(self._sums(powers) ** (1 / _POWER))


class NoiseModel:
    """A channel is taken to reach past its extremes, and the further the fewer values those rest on."""

    def __init__(self, channels: ScalableChannels, context: Context) -> None:
        self.channels, self.context = channels, context
        self.ceilings = np.full(channels.count, np.inf)  # the gains at which a Clip would begin to show
        spread = _spread_at_sources(channels)
        self._reaches: dict[Tensor, tuple[Array, Array]] = {}  # as seen, and with the margin
        self._terms: dict[Tensor | Node, Term | None] = {}
        for tensor, numbers in channels.numbers.items():
            if bounds := channel_bounds(tensor):
                deviations = _DEVIATIONS * self._doubt(tensor)
                _, reaches = self._reaches[tensor] = _reaches(tensor, bounds, spread[numbers], deviations)
                self._terms[tensor] = activation_term(tensor, numbers, reaches, tensor_noise(tensor))
                if (clip := tensor.made_by("Clip")) and (limits := ops.clamp_bounds(clip)):
                    np.minimum.at(self.ceilings, numbers, np.maximum(limits[1] / (reaches[1] + 1e-30), 1))

    def scaled_range(self, tensor: Tensor, gain: Array) -> Range | None:
        """Gains are fitted to the extremes that were seen, so a channel keeps its margin as far as it grows."""
        if tensor not in self._reaches:
            return None
        seen, reach = self._reaches[tensor]
        below, above = (seen + reach * (gain - 1)).astype(np.float32)
        return Range(-float(below.max()), float(above.max()), (-below, above), firm=self._doubt(tensor) > _SURE_ENOUGH)

    def _doubt(self, tensor: Tensor) -> float:
        """In a network's small last maps, each class rouses channels that other samples leave quiet."""
        samples = len(self.context.data.fit)
        values = samples * max(tensor.typical_size / tensor.extent(1), 1)
        return max(_AMPLE_SAMPLES / samples, min((_AMPLE_VALUES / values) ** 0.3, _MOST_DOUBT), 1)

    def problem(self, regions: Iterable[Region]) -> Problem | None:
        items: dict[Tensor | Node, None] = {}
        for region in regions:
            items |= dict.fromkeys(region.tensors) | dict.fromkeys(region.sources + region.sinks)
        for item in items:
            if isinstance(item, Node) and item not in self._terms:
                read, written = map(self.channels.of, (item.inputs[0], item.output))
                self._terms[item] = weights_term(item, read, written, self.context)
        terms = [term for item in items if (term := self._terms.get(item)) and _is_sound(term)]
        return Problem(terms, self.channels.factors) if terms else None


def best_gains(terms: Iterable[Term | None], channels: int, most: float, worthwhile: float) -> Array | None:
    """For channels numbered from 1. None if they would leave over `worthwhile` of the noise."""
    if not (sound := [term for term in terms if term and _is_sound(term)]):
        return None
    problem = Problem(sound, np.stack([np.arange(channels + 1), np.zeros(channels + 1, int)]))
    gains = problem.solve(np.array([1, *[most] * channels]))
    return gains[1:].astype(np.float32) if problem.noise(gains) < worthwhile * problem.noise(gains**0) else None


def weights_term(layer: Node, read: Array, written: Array | None, context: Context) -> Term | None:
    """From the numbers of the channels that it reads, and of those that it writes if they have any."""
    x, y, per_channel = layer.inputs[0].sensitivity, layer.output.sensitivity, context.target.scheme.per_channel
    noise = 0 if layer.precision is Precision.FLOAT else _LEFT_BY_COMPENSATION * weight_noise(layer, context)
    peaks = np.abs(as_rows(layer)).max(3)
    groups, outputs, inputs = peaks.shape
    if not (noise and x and y) or (per_channel and inputs == 1):
        return None
    effect, power = y.by_channel.reshape(groups, outputs), x.variance.reshape(groups, inputs)
    steps, read = peaks.max(2), read.reshape(groups, inputs)
    if per_channel:  # an input counts towards the steps of those rows in which its weight is the largest
        nearness = (peaks / (steps[..., None] + 1e-30)).clip(_FAR_BELOW) ** _POWER
        reach = np.einsum("go,goi->gi", effect * steps**2, nearness) ** (1 / _POWER)
        up, down, sensitivity = 0 * read, read, power * (effect * steps**2).sum(1, keepdims=True)
    else:  # one step serves all rows, and each is taken with the input that sets its peak
        up = np.zeros(steps.size, int) if written is None else written
        down, reach, sensitivity = np.take_along_axis(read, peaks.argmax(2), 1), steps, effect * power.sum(1)[:, None]
    return Term(noise, up.ravel(), down.ravel(), np.stack([0 * reach.ravel(), reach.ravel()]), sensitivity.ravel())


def _is_sound(term: Term) -> bool:
    return all(0 < total < np.inf for total in (term.noise, term.reaches.max(), term.sensitivity.sum()))


def _spread_at_sources(channels: ScalableChannels) -> Array:
    """A channel that seldom fires has shown little of how far it can go. Its spread before activation shows more."""
    spread = np.zeros(channels.count)
    for source in (source for region in channels.regions for source in region.sources):
        numbers, seen, bounds = channels.of(source.output), source.output.sensitivity, channel_bounds(source.output)
        if seen and bounds and seen.variance.size == len(numbers):
            np.maximum.at(spread, numbers, np.sqrt(seen.variance))
    spread[0] = 0
    return np.asarray(spread[channels.factors[0]])


def _reaches(tensor: Tensor, bounds: Bounds, spread: Array, deviations: float) -> tuple[Array, Array]:
    """How far each channel went below zero and above it, and how far it may go.

    A tensor that is quieter than its sources on the whole, as a pooled one is, has its margins shrunk alike.
    """
    extremes = np.array([-bounds[0], bounds[1]], np.float64)
    seen, limits = np.maximum(extremes, 0), np.abs(tensor.telling or (np.inf, np.inf))[:, None]
    shares = np.minimum(seen.sum(1, keepdims=True) / (_DEVIATIONS_SEEN * spread.sum() + 1e-30), 1)
    return seen, np.maximum(np.minimum(extremes + shares * spread * deviations, limits), seen)


def activation_term(tensor: Tensor, numbers: Array, reaches: Array, noise: float) -> Term | None:
    if tensor.sensitivity is None or (effects := tensor.sensitivity.by_channel).size != len(numbers):
        return None
    squares = np.square(reaches.sum(0)) + 1e-30
    usual = np.minimum(np.median(effects * squares) / squares, effects.mean())
    least = _LEAST_SENSITIVITY + len(numbers) / max(tensor.typical_size, 1)  # a pooled channel shows one value a sample
    return Term(noise, numbers, 0 * numbers, reaches, effects + least * usual)
