"""Seeded inputs for a run with no data."""

from collections.abc import Sequence

import numpy as np

from qcompiler._errors import UsageError, nearest
from qcompiler._options import Options
from qcompiler.calibration.images import Normalization, channel_count
from qcompiler.calibration.ports import Feeds, Port
from qcompiler.ir import Array

_DYNAMIC_IMAGE_SIDE, _DYNAMIC_LENGTH = 64, 16


def assumed_ranges(ports: Sequence[Port], options: Options) -> dict[str, tuple[Array, Array]]:
    """The low and high of each input, one pair a channel for a normalized image."""
    given = dict(options.input_range)
    for name in given:
        if name and name not in [port.name for port in ports]:
            raise UsageError(
                f"--input-range: the model has no input '{name}'. {nearest(name, [p.name for p in ports])}"
            )
    ranges = {}
    for port in ports:
        bounds: tuple[Array | float, Array | float]
        if port.name in given or ("" in given and port.dtype.kind == "f"):
            bounds = given[port.name if port.name in given else ""]
        elif port.channel_axis is not None and (options.mean or options.std or port.dtype == np.uint8):
            scaling = Normalization.of(port, options)
            bounds = -scaling.mean / scaling.std, (255 - scaling.mean) / scaling.std
        elif port.dtype.kind in "iub":  # 1 suits masks, sizes and divisors alike
            bounds = (0, port.index_limit - 1) if port.index_limit else (1, 1)
        else:
            bounds = (-1, 1)
        ranges[port.name] = np.asarray(bounds[0]), np.asarray(bounds[1])
    return ranges


def draw(ports: Sequence[Port], ranges: dict[str, tuple[Array, Array]], seed: int) -> Feeds:
    rng, feeds = np.random.default_rng(seed), {}
    batches = {port.shape[0] for port in ports if port.shape and len(port.shape) > 1}
    for port in ports:
        low, high = ranges[port.name]
        side = _DYNAMIC_LENGTH if port.channel_axis is None else _DYNAMIC_IMAGE_SIDE
        shape = [dim if isinstance(dim, int) else 1 if dim in batches else side for dim in port.shape or ()]
        if port.channel_axis is not None and isinstance((port.shape or ())[port.channel_axis], int):
            height, width = [size for axis, size in enumerate(shape) if axis != port.channel_axis][-2:]
            image = low + (high - low) * dead_leaves(rng, height, width, channel_count(port))
            values = np.broadcast_to(np.moveaxis(image, -1, port.channel_axis - len(shape)), shape)
        elif port.dtype.kind in "iub":
            values = rng.integers(int(low), int(high), shape, endpoint=True)
        else:
            values = rng.uniform(low, high, shape)
        feeds[port.name] = np.array(values, port.dtype, order="C")
    return feeds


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
