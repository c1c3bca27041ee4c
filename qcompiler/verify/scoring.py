"""Signal to quantization noise, in a way that does not flatter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qcompiler.ir import Array, ops
from qcompiler.verify.parts import Part, Scored

EXACT_DB = 150.0
_ALIKE_POWER = 16.0**2


def decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return EXACT_DB
    if not math.isfinite(noise) or signal == 0:
        return -EXACT_DB
    return max(-EXACT_DB, min(EXACT_DB, 10 * math.log10(signal / noise)))


def comparable(expected: Array, actual: Array) -> tuple[Array, Array]:
    """As doubles, with zeros where both are not finite."""
    expected, actual = expected.astype(np.float64), actual.astype(np.float64)
    if not (finite := np.isfinite(expected)).all():
        both = ~(finite | np.isfinite(actual))
        expected[both] = actual[both] = 0
    return expected, actual


def sqnr(expected: Array, actual: Array) -> float:
    expected, actual = comparable(expected, actual)
    return decibels(float(np.sum(expected**2)), float(np.sum((expected - actual) ** 2)))


def alike(parts: Sequence[Part], power: Array) -> list[list[int]]:
    """Parts grouped by kind: made by the same op, with a like magnitude. Silent ones join the loudest."""
    groups: list[list[int]] = []
    for index in sorted(range(len(parts)), key=lambda i: -power[i]):
        for group in groups:
            near = parts[index].op in ops.BOUNDED or power[index] * _ALIKE_POWER >= power[group[0]]
            if power[index] == 0 or (parts[group[0]].op == parts[index].op and near):
                group.append(index)
                break
        else:
            groups.append([index])
    return groups


def energies(scored: Scored, values: Array) -> Array:
    """The sum of the squares in each part."""
    if len(scored.parts) == 1:
        return np.array([np.einsum("i,i", values.ravel(), values.ravel())])
    even = tuple(axis for axis, size in enumerate(scored.labels.shape) if size == 1)
    sums = np.square(values).sum(even, keepdims=True)
    return np.bincount(np.broadcast_to(scored.labels, sums.shape).ravel(), sums.ravel(), len(scored.parts))


def sizes(scored: Scored, values: Array) -> Array:
    """The number of elements in each part."""
    return np.bincount(scored.labels.ravel(), minlength=len(scored.parts)) * values.size / max(scored.labels.size, 1)


@dataclass(frozen=True)
class PartScore:
    tensors: tuple[str, ...]
    sqnr_db: float


@dataclass(frozen=True)
class OutputScore:
    name: str
    parts: tuple[PartScore, ...]
    top1_agreement: float | None = None
    probed: bool = False  # scored before a TopK or the like

    @property
    def sqnr_db(self) -> float:
        return min(part.sqnr_db for part in self.parts)


class Tally:
    """Sums for one tensor over samples."""

    def __init__(self, scored: Scored) -> None:
        self.scored = scored
        self.signal, self.noise, self.count = (np.zeros(len(scored.parts)) for _ in range(3))
        self.agreeing = self.rows = 0

    def add(self, expected: Array, actual: Array) -> None:
        if expected.ndim < actual.ndim and expected.squeeze().shape == actual.squeeze().shape:
            expected = expected.reshape(actual.shape)  # a Squeeze with no axes dropped a dynamic size of 1
        if expected.shape != actual.shape:  # only a length that depends on the data gets here
            self.noise += np.inf
            return
        expected, actual = comparable(expected, actual)
        axis = self.scored.class_axis
        with np.errstate(invalid="ignore", over="ignore"):
            if axis is not None and expected.size:
                same = expected.argmax(axis) == actual.argmax(axis)
                self.agreeing, self.rows = self.agreeing + int(same.sum()), self.rows + same.size
                if self.scored.centred:
                    expected, actual = (values - values.mean(axis, keepdims=True) for values in (expected, actual))
            self.signal += np.nan_to_num(energies(self.scored, expected), posinf=0)
            self.noise += energies(self.scored, expected - actual)
        self.count += sizes(self.scored, expected)

    def parts(self) -> list[PartScore]:
        return [
            PartScore(
                tuple(self.scored.parts[index].tensor for index in sorted(group)),
                decibels(float(self.signal[group].sum()), float(self.noise[group].sum())),
            )
            for group in alike(self.scored.parts, self.signal / np.maximum(self.count, 1))
        ]
