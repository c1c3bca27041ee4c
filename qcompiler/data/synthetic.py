"""Seeded inputs for a run with no data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from qcompiler.data.images import Normalization, channel_count
from qcompiler.data.inputs import Feeds, Input
from qcompiler.data.samples import Samples
from qcompiler.ir import Array
from qcompiler.options.table import Options
from qcompiler.support.errors import UsageError, nearest

_DYNAMIC_IMAGE_SIDE, _DYNAMIC_LENGTH = 64, 16
_MOST_KEPT = 1 << 26  # bytes of drawn samples


Ranges = Mapping[str, tuple[Array, Array]]  # each input's low and high, one pair a channel for a normalized image


@dataclass(frozen=True)
class Assumption:
    """What inputs are drawn from. A guessed range serves to run a model, and never to choose a scale."""

    ranges: Ranges
    guessed: tuple[str, ...]  # the inputs whose range nothing states
    bounded: tuple[str, ...]  # those that only their type bounds: a byte that is no pixel may use little of 0..255

    def __str__(self) -> str:
        return ", ".join(f"'{n}' in {low.min():z.4g}..{high.max():.4g}" for n, (low, high) in self.ranges.items())


def assume(model_inputs: Sequence[Input], options: Options) -> Assumption:
    given = dict(options.input_range)
    for name in given:
        if name and name not in [model_input.name for model_input in model_inputs]:
            raise UsageError(
                f"--input-range: the model has no input '{name}'. {nearest(name, [p.name for p in model_inputs])}"
            )
    if "" in given and not any(model_input.dtype.kind == "f" for model_input in model_inputs):
        raise UsageError("--input-range without a name is for float inputs, and the model has none: write NAME=LO,HI")
    ranges, guessed, bounded = {}, [], []
    for model_input in model_inputs:
        bounds: tuple[Array | float, Array | float]
        if model_input.name in given or ("" in given and model_input.dtype.kind == "f"):
            bounds = given[model_input.name if model_input.name in given else ""]
        elif model_input.channel_axis is not None and (options.mean or options.std or model_input.dtype == np.uint8):
            side_plane = model_input.dtype == np.uint8 and len(model_inputs) > 1 and channel_count(model_input) == 1
            bounded += [model_input.name] * side_plane  # it may be a mask of zeros and ones
            scaling = Normalization.of(model_input, options)
            bounds = -scaling.mean / scaling.std, (255 - scaling.mean) / scaling.std
        elif model_input.dtype.kind == "b":
            bounds = (0, 1)
        elif model_input.dtype.kind in "iu" and model_input.dtype.itemsize == 1 and not model_input.index_limit:
            bounds = np.iinfo(model_input.dtype).min, np.iinfo(model_input.dtype).max
            bounded += [model_input.name] * (model_input.channel_axis is None)
        else:  # 1 suits masks, sizes and divisors alike
            bounds = (
                (0, model_input.index_limit - 1)
                if model_input.index_limit
                else (1, 1)
                if model_input.dtype.kind in "iu"
                else (-1, 1)
            )
            guessed.append(model_input.name)
        ranges[model_input.name] = np.asarray(bounds[0]), np.asarray(bounds[1])
    return Assumption(ranges, tuple(guessed), tuple(bounded))


def drawn_samples(model_inputs: Sequence[Input], ranges: Ranges, count: int) -> Samples:
    """Every analysis asks for them again, and an image takes longer to draw than most models do to run."""
    kept: dict[int, Feeds] = {}

    def load(seed: int) -> Feeds:
        feeds = kept.get(seed) or draw(model_inputs, ranges, seed)
        if count * sum(value.nbytes for value in feeds.values()) <= _MOST_KEPT:
            kept[seed] = feeds
        return dict(feeds)

    return Samples(tuple(partial(load, seed) for seed in range(count)))


def draw(model_inputs: Sequence[Input], ranges: Ranges, seed: int) -> Feeds:
    rng, feeds = np.random.default_rng(seed), {}
    batches = {model_input.shape[0] for model_input in model_inputs if model_input.shape and len(model_input.shape) > 1}
    for model_input in model_inputs:
        low, high = ranges[model_input.name]
        side = _DYNAMIC_LENGTH if model_input.channel_axis is None else _DYNAMIC_IMAGE_SIDE
        shape = [dim if isinstance(dim, int) else 1 if dim in batches else side for dim in model_input.shape or ()]
        if model_input.channel_axis is not None and isinstance(
            (model_input.shape or ())[model_input.channel_axis], int
        ):
            height, width = [size for axis, size in enumerate(shape) if axis != model_input.channel_axis][-2:]
            image = low + (high - low) * dead_leaves(rng, height, width, channel_count(model_input))
            values = np.broadcast_to(np.moveaxis(image, -1, model_input.channel_axis - len(shape)), shape)
        elif model_input.dtype.kind in "iub":
            values = rng.integers(int(low), int(high), shape, endpoint=True)
        else:
            values = low + (high - low) * _fractions(rng, shape, seed)
        feeds[model_input.name] = np.array(values, model_input.dtype, order="C")
    return feeds


def _fractions(rng: np.random.Generator, shape: list[int], seed: int) -> Array:
    """In 0..1. Real inputs rise and fall together, which drives a sum further than even draws do, so some lean."""
    lean = (1.0, 4.0, 1.0, 0.25)[seed % 4]
    return np.asarray(rng.uniform(size=shape) ** lean)


def dead_leaves(rng: np.random.Generator, height: int, width: int, channels: int) -> Array:
    """Overlapping ellipses of all sizes, in 0..1. They have the edges and spectrum of photos, which noise lacks."""

    def colour() -> Array:
        return np.asarray(rng.uniform() + saturation * rng.normal(size=channels))

    saturation = rng.uniform(0.02, 0.3)
    image = np.broadcast_to(colour(), (height, width, channels)).astype(np.float32)
    radii = np.sort(2 + max(height, width) * 0.5 * rng.uniform(size=int(rng.integers(40, 400))) ** 6)[::-1]
    for radius in radii:
        row, column, reach = int(rng.integers(height or 1)), int(rng.integers(width or 1)), int(radius)
        top, left = max(row - reach, 0), max(column - reach, 0)
        patch = image[top : row + reach + 1, left : column + reach + 1]
        y, x = np.ogrid[top - row : top - row + patch.shape[0], left - column : left - column + patch.shape[1]]
        angle = rng.uniform(0, np.pi)
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        inside = along**2 + (across / rng.uniform(0.1, 1)) ** 2 <= radius**2
        shading = rng.normal(0, 0.1) * along / radius + rng.exponential(0.03) * np.sin(across * rng.uniform(0.3, 2))
        patch[inside] = colour() + shading[inside][:, None]
    return np.clip(image + rng.normal(0, 0.015, image.shape), 0, 1)
