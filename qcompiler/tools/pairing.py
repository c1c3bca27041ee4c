"""Pairing a compiled file's inputs and outputs with its source's, which converters rename, reorder and transpose."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from qcompiler.ir import Array, Dim, Tensor
from qcompiler.runtime.file_format import FileTensor
from qcompiler.support.errors import UsageError, listing

Shape = Sequence[Dim] | None


@dataclass(frozen=True)
class Pair:
    source: Tensor
    stored: FileTensor

    def to_file(self, value: Array) -> Array:
        """A sample of the source's input, as the file takes it."""
        stored = self.stored
        if not _fits(value.shape, stored.shape):
            if not _fits(_channels_last(value.shape), stored.shape):
                raise UsageError(
                    f"the file's input '{stored.name}' has the shape {list(stored.shape or ())}, which a sample of "
                    f"{list(value.shape)} does not fit; --shape fixes the source's"
                )
            value = np.moveaxis(value, 1, -1)
        return np.require(
            stored.quant.quantize(value) if self._is_coded(value) and stored.quant else value,
            stored.dtype,
            "C",
        )

    def from_file(self, value: Array, expected: Array) -> Array:
        """The file's output, as the source gives it."""
        value = self.stored.quant.dequantize(value) if self._is_coded(expected) and self.stored.quant else value
        if value.shape == expected.shape:
            return value
        if value.shape == _channels_last(expected.shape):
            return np.moveaxis(value, -1, 1)
        if value.squeeze().shape == expected.squeeze().shape:
            return value.reshape(expected.shape)
        if self.source.is_static:
            shapes = f"{list(value.shape)}, but the source's '{self.source.name}' has {list(expected.shape)}"
            raise UsageError(f"the file's output '{self.stored.name}' has the shape {shapes}")
        return value

    def _is_coded(self, real: Array) -> bool:
        """Whether the file holds integers for the source's real numbers."""
        coded = real.dtype.kind == "f" and "int" in self.stored.dtype
        if coded and self.stored.quant is None:
            hint = "" if self.source.producer else "; if it takes pixels, add --pixel-input with --mean and --std"
            raise UsageError(f"the file's '{self.stored.name}' is {self.stored.dtype} with no scale, for floats{hint}")
        return coded


def pair_tensors(
    tensors: Sequence[Tensor], file_tensors: Sequence[FileTensor], side: str
) -> tuple[list[Pair], list[Pair]]:
    """A pair for each file tensor, by name, else by shape; and those that only their order could tell apart."""
    unpaired, found = list(tensors), dict[FileTensor, Pair]()
    tests: tuple[Callable[[Tensor, FileTensor], bool], ...] = (_same_name, _like_name, _like_shape)
    for test in tests:
        for stored in file_tensors:
            candidates = [tensor for tensor in unpaired if test(tensor, stored)]
            if stored not in found and len(candidates) == 1:
                found[stored] = Pair(candidates[0], stored)
                unpaired.remove(candidates[0])
    guessed = []
    for stored in (stored for stored in file_tensors if stored not in found):
        tensor = next((tensor for tensor in unpaired if _like_shape(tensor, stored)), None)
        if tensor is None:
            others = listing(f"'{tensor.name}' {list(tensor.shape or ())}" for tensor in tensors)
            raise UsageError(
                f"the file's {side} '{stored.name}' {list(stored.shape or ())} matches none of the source's: {others}\n"
                "Repeat the --outputs, --set-input or --shape that it was compiled with."
            )
        unpaired.remove(tensor)
        guessed.append(Pair(tensor, stored))
    return sorted([*found.values(), *guessed], key=lambda pair: list(tensors).index(pair.source)), guessed


def _same_name(tensor: Tensor, stored: FileTensor) -> bool:
    return tensor.name in (stored.name, stored.alias)


def _like_name(tensor: Tensor, stored: FileTensor) -> bool:
    """As TensorFlow's converter spells it."""
    spellings = (stored.alias, re.sub(r"^serving_default_|:\d+$", "", stored.name))
    return re.sub(r"\W", "_", tensor.name).strip("_") in (name.strip("_") for name in spellings if name)


def _like_shape(tensor: Tensor, stored: FileTensor) -> bool:
    return _fits(tensor.shape, stored.shape) or _fits(_channels_last(tensor.dims), stored.shape)


def _fits(first: Shape, second: Shape) -> bool:
    if first is None or second is None:
        return True
    return len(first) == len(second) and all(a == b or str in (type(a), type(b)) for a, b in zip(first, second))


def _channels_last(shape: Sequence[Dim]) -> tuple[Dim, ...]:
    return (shape[0], *shape[2:], shape[1]) if len(shape) > 2 else tuple(shape)
