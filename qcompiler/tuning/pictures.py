"""More pictures from a few. The float model labels them, so they need only be plausible."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from qcompiler.data.inputs import Feeds, Input
from qcompiler.ir import Array

_SMALLEST_CROP = 0.4  # of a side
_UNCHANGED = 0.2  # of the draws


def can_vary(inputs: Sequence[Input]) -> bool:
    """Whether the model takes one picture, and nothing that would have to change with it."""
    return len(inputs) == 1 and inputs[0].channel_axis is not None and len(inputs[0].shape or ()) == 4


def varied(sample: Feeds, other: Feeds, inputs: Sequence[Input], rng: np.random.Generator) -> Feeds:
    """Cropped, perhaps mirrored, tinted, and with a patch of the other."""
    picture, axis, value = inputs[0], inputs[0].channel_axis or 0, sample[inputs[0].name]
    if not can_vary(inputs) or rng.random() < _UNCHANGED:
        return sample
    x, patch = (_cropped(np.moveaxis(each[picture.name], axis, 1), value, axis, rng) for each in (sample, other))
    if rng.random() < 0.5:
        rows, columns = (slice(*sorted(rng.integers(0, size + 1, 2))) for size in x.shape[2:])
        x[..., rows, columns] = patch[..., rows, columns]
    level = x.mean((2, 3), keepdims=True)
    x = (x - level) * rng.uniform(0.7, 1.2) + level + x.std() * rng.normal(0, 0.15, level.shape)
    x = np.moveaxis(x, 1, axis).clip(min(value.min(), other[picture.name].min()), value.max())
    return {picture.name: np.ascontiguousarray(x if value.dtype.kind == "f" else np.rint(x), value.dtype)}


def _cropped(x: Array, like: Array, axis: int, rng: np.random.Generator) -> Array:
    share = rng.uniform(_SMALLEST_CROP, 1)
    sides = [int(np.clip(size * share * rng.uniform(0.85, 1.15), 1, size)) for size in x.shape[2:]]
    starts = [rng.integers(0, size - side + 1) for size, side in zip(x.shape[2:], sides)]
    crop = torch.tensor(x[..., starts[0] : starts[0] + sides[0], starts[1] : starts[1] + sides[1]].astype(np.float32))
    resized = functional.interpolate(crop, np.moveaxis(like, axis, 1).shape[2:], mode="bilinear")
    return np.asarray((resized.flip(3) if rng.random() < 0.5 else resized).numpy())
