"""Reading a tensor between its elements."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qcompiler.ir import Builder, Tensor
from qcompiler.ir.builder import Size
from qcompiler.rewrites.decompositions.spatial import real

SUPPORT = {"linear": 1, "cubic": 2}  # how far each filter reaches


class Tap(NamedTuple):
    """Whole positions along one axis, as floats, and the weight of the element at each."""

    position: Tensor
    weight: Tensor


def filter_weights(b: Builder, distance: Tensor, mode: str, cubic_coefficient: float = -0.75) -> Tensor:
    d, a = b.Min(b.Abs(distance), SUPPORT[mode]), cubic_coefficient
    if mode == "linear":
        return b.Sub(1.0, d)
    near = b.Add(b.Mul(b.Mul(d, d), b.Sub(b.Mul(d, a + 2), a + 3)), 1.0)
    far = b.Mul(b.Mul(b.Sub(d, 1.0), a), b.Mul(b.Sub(d, 2.0), b.Sub(d, 2.0)))
    return b.Where(b.Less(d, 1.0), near, far)


def taps_around(b: Builder, position: Tensor, mode: str) -> list[Tap]:
    if mode == "nearest":
        return [Tap(b.Round(position), b.const(1.0))]
    floor = b.Floor(position)
    wholes = [b.Add(floor, offset) if offset else floor for offset in range(1 - SUPPORT[mode], 1 + SUPPORT[mode])]
    return [Tap(whole, filter_weights(b, b.Sub(position, whole), mode)) for whole in wholes]


def clamped(b: Builder, position: Tensor, size: Size) -> Tensor:
    return b.Min(b.Max(position, 0.0), b.Sub(real(b, size), 1.0))


def zero_outside(b: Builder, tap: Tap, size: Size) -> Tap:
    inside = clamped(b, tap.position, size)
    return Tap(inside, b.Mul(tap.weight, b.cast(b.Equal(inside, tap.position), np.float32)))


def weighted_corners(b: Builder, x: Tensor, images: Tensor, taps: Sequence[Sequence[Tap]]) -> list[Tensor]:
    """For each choice of one tap per spatial axis of `x`, the weighted pixels as [*points, channels].

    `images` picks along the batch. It and the taps broadcast to the points' shape, and all must lie inside.
    """
    pixels = b.reshape(b.move_axis(x, 1, -1), [-1, b.size(x, 1)])
    indices = [[b.cast(tap.position, np.int32) for tap in axis] for axis in taps]
    corners = []
    for rows, chosen in zip(itertools.product(*indices), itertools.product(*taps)):
        flat = b.cast(images, np.int32)
        for axis, row in enumerate(rows, 2):
            flat = b.Add(b.Mul(flat, b.cast(b.vector([b.size(x, axis)]), np.int32)), row)
        weight = functools.reduce(b.Mul, (tap.weight for tap in chosen))
        picked = b.Gather(pixels, flat)
        corners.append(picked if weight.scalar == 1 else b.Mul(picked, b.Unsqueeze(weight, [-1])))
    return corners
