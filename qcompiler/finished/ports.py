"""Pairing a compiled file's inputs and outputs with its source's, which converters rename, reorder and transpose."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from qcompiler._errors import UsageError, listing
from qcompiler._file_format import FileTensor
from qcompiler.ir import Array, Dim, Tensor

Shape = Sequence[Dim] | None


@dataclass(frozen=True)
class Pair:
    source: Tensor
    port: FileTensor

    def to_file(self, value: Array) -> Array:
        """A sample of the source's input, as the file takes it."""
        port = self.port
        if not _fits(value.shape, port.shape):
            if not _fits(_channels_last(value.shape), port.shape):
                raise UsageError(
                    f"the file's input '{port.name}' has the shape {list(port.shape or ())}, which a sample of "
                    f"{list(value.shape)} does not fit; --shape fixes the source's"
                )
            value = np.moveaxis(value, 1, -1)
        return np.require(
            port.quant.quantize(value) if self._is_coded(value) and port.quant else value, port.dtype, "C"
        )

    def from_file(self, value: Array, expected: Array) -> Array:
        """The file's output, as the source gives it."""
        value = self.port.quant.dequantize(value) if self._is_coded(expected) and self.port.quant else value
        if value.shape == expected.shape:
            return value
        if value.shape == _channels_last(expected.shape):
            return np.moveaxis(value, -1, 1)
        if value.squeeze().shape == expected.squeeze().shape:
            return value.reshape(expected.shape)
        if self.source.is_static:
            shapes = f"{list(value.shape)}, but the source's '{self.source.name}' has {list(expected.shape)}"
            raise UsageError(f"the file's output '{self.port.name}' has the shape {shapes}")
        return value

    def _is_coded(self, real: Array) -> bool:
        """Whether the file holds integers for the source's real numbers."""
        coded = real.dtype.kind == "f" and "int" in self.port.dtype
        if coded and self.port.quant is None:
            hint = "" if self.source.producer else "; if it takes pixels, add --pixel-input with --mean and --std"
            raise UsageError(f"the file's '{self.port.name}' is {self.port.dtype} with no scale, for floats{hint}")
        return coded


def pair_ports(tensors: Sequence[Tensor], ports: Sequence[FileTensor], side: str) -> tuple[list[Pair], list[Pair]]:
    """A pair for each port, by name, else by shape; and those among them that only their order could tell apart."""
    unpaired, found = list(tensors), dict[FileTensor, Pair]()
    tests: tuple[Callable[[Tensor, FileTensor], bool], ...] = (_same_name, _like_name, _like_shape)
    for test in tests:
        for port in ports:
            candidates = [tensor for tensor in unpaired if test(tensor, port)]
            if port not in found and len(candidates) == 1:
                found[port] = Pair(candidates[0], port)
                unpaired.remove(candidates[0])
    guessed = []
    for port in (port for port in ports if port not in found):
        tensor = next((tensor for tensor in unpaired if _like_shape(tensor, port)), None)
        if tensor is None:
            others = listing(f"'{tensor.name}' {list(tensor.shape or ())}" for tensor in tensors)
            raise UsageError(
                f"the file's {side} '{port.name}' {list(port.shape or ())} matches none of the source's: {others}\n"
                "Repeat the --outputs, --set-input or --shape that it was compiled with."
            )
        unpaired.remove(tensor)
        guessed.append(Pair(tensor, port))
    return sorted([*found.values(), *guessed], key=lambda pair: list(tensors).index(pair.source)), guessed


def _same_name(tensor: Tensor, port: FileTensor) -> bool:
    return tensor.name in (port.name, port.alias)


def _like_name(tensor: Tensor, port: FileTensor) -> bool:
    """As TensorFlow's converter spells it."""
    spellings = (port.alias, re.sub(r"^serving_default_|:\d+$", "", port.name))
    return re.sub(r"\W", "_", tensor.name).strip("_") in (name.strip("_") for name in spellings if name)


def _like_shape(tensor: Tensor, port: FileTensor) -> bool:
    return _fits(tensor.shape, port.shape) or _fits(_channels_last(tensor.dims), port.shape)


def _fits(first: Shape, second: Shape) -> bool:
    if first is None or second is None:
        return True
    return len(first) == len(second) and all(a == b or str in (type(a), type(b)) for a, b in zip(first, second))


def _channels_last(shape: Sequence[Dim]) -> tuple[Dim, ...]:
    return (shape[0], *shape[2:], shape[1]) if len(shape) > 2 else tuple(shape)
