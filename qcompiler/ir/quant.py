"""Precisions, and the affine map between real numbers and integers."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
SMALLEST_SCALE = 1e-12  # products of two scales must stay normal float32 numbers


def _limits(dtype: Any) -> "np.iinfo[Any]":
    return np.iinfo(dtype)


class Precision(StrEnum):
    """How a node computes. Whether 8-bit values are signed is the target's business."""

    INT8 = "int8"
    INT16 = "int16"
    DYNAMIC = "int8-dynamic"  # integer weights, float activations
    FLOAT = "float"

    @property
    def static(self) -> bool:
        """Whether activations are integers, with scales fixed at compile time."""
        return self in (Precision.INT8, Precision.INT16)


@dataclass(frozen=True, eq=False)
class Quant:
    """real = scale * (code - zero_point). Both are scalars, or vectors along `axis`."""

    scale: Array
    zero_point: Array
    dtype: np.dtype[Any]
    axis: int | None = None

    @staticmethod
    def of(scale: ArrayLike, zero_point: ArrayLike, dtype: DTypeLike, axis: int | None = None) -> "Quant":
        scales = np.asarray(scale, np.float32)
        scales = scales.reshape(() if axis is None else -1)
        zeros = np.asarray(zero_point, np.int64)
        zeros = np.full(scales.shape, zeros.item()) if zeros.size == 1 else zeros.reshape(scales.shape)
        return Quant(scales, zeros, np.dtype(dtype), axis)

    @staticmethod
    def covering(low: float, high: float, dtype: DTypeLike, symmetric: bool = False) -> "Quant":
        """The finest per-tensor parameters that hold zero and span `low` to `high`."""
        limits = _limits(dtype)
        low, high = min(low, 0.0), max(high, 0.0)
        if low == high:
            high = 1e-3  # all zeros: any scale is exact, and a moderate one suits every kernel's ratios
        if symmetric:
            middle = (limits.min + limits.max + 1) // 2
            return Quant.of(max(max(-low, high) / (limits.max - middle), SMALLEST_SCALE), middle, dtype)
        scale = max((high - low) / (limits.max - limits.min), SMALLEST_SCALE)
        return Quant.of(scale, min(limits.min + round(-low / scale), limits.max), dtype)

    @property
    def step(self) -> float:
        """The largest scale."""
        return float(self.scale.max())

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest real values that per-tensor parameters can hold."""
        limits, zero = np.iinfo(self.dtype), int(self.zero_point)
        return (limits.min - zero) * self.step, (limits.max - zero) * self.step

    def same(self, other: "Quant | None") -> bool:
        """Bit-identical, as kernels that copy integers require."""
        return (
            other is not None
            and self.dtype == other.dtype
            and np.array_equal(self.scale, other.scale)
            and np.array_equal(self.zero_point, other.zero_point)
        )

    def stored_as(self, dtype: DTypeLike) -> "Quant":
        """The same real values in the signed or unsigned type of equal width."""
        shift = _limits(dtype).min - np.iinfo(self.dtype).min
        return replace(self, zero_point=np.asarray(self.zero_point + shift), dtype=np.dtype(dtype))

    def quantize(self, values: ArrayLike) -> Array:
        real = np.asarray(values, np.float64 if self.dtype.itemsize > 2 else np.float32)
        limits = np.iinfo(self.dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            codes = np.asarray(real / self._along(self.scale, real.ndim))
            np.rint(codes, out=codes)
            if self.zero_point.any():
                codes += self._along(self.zero_point, real.ndim).astype(codes.dtype)
            return np.clip(codes, limits.min, limits.max, out=codes).astype(self.dtype)

    def dequantize(self, codes: Array) -> Array:
        real = codes.astype(np.float32)
        real -= self._along(self.zero_point, codes.ndim).astype(np.float32)
        real *= self._along(self.scale, codes.ndim)
        return real

    def _along(self, vector: Array, rank: int) -> Array:
        return vector if self.axis is None else vector.reshape([-1] + [1] * (rank - self.axis - 1))
