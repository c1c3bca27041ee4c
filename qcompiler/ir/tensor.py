"""Tensors: graphsurgeon's variables, with annotations and compared by identity."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx_graphsurgeon as gs
from numpy.typing import DTypeLike

from qcompiler.ir.annotations import Range, Sensitivity
from qcompiler.ir.dims import Dim
from qcompiler.ir.quant import Array, Quant
from qcompiler.support.errors import Unsupported

if TYPE_CHECKING:
    from qcompiler.ir.graph import Node


class Tensor(gs.Variable):
    """A value in a graph. `dtype` is its logical type: a quantized tensor is float32 with a `quant`."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    name: str
    dtype: np.dtype[Any]
    shape: tuple[Dim, ...] | None
    inputs: list[Node]
    outputs: list[Node]

    value: Array | None = None  # a constant's numbers, or its codes once it has a quant; never edited in place
    known: tuple[Dim, ...] | None = None  # the elements of a shape-like tensor, as far as they are known
    example: tuple[int, ...] | None = None  # a dynamic shape, as it was on one sample
    traced_as: str = ""  # its name when the graph was last in the source's layout, by which reports find its noise
    exported: bool = False  # an output of its graph
    observed: Range | None = None
    telling: tuple[float, float] | None = None  # outside this interval, its readers saturate
    sensitivity: Sensitivity | None = None
    pinned: Quant | None = None  # a scale that the source or a flag dictates
    storage: np.dtype[Any] | None = None  # the integer type that it is held in, known before its scale is
    quant: Quant | None = None
    half: bool = False  # a float constant that the file stores as float16

    def __init__(self, name: str, dtype: DTypeLike = np.float32, shape: Sequence[Dim] | None = None) -> None:
        super().__init__(name, np.dtype(dtype), None if shape is None else tuple(shape))

    @staticmethod
    def constant(name: str, value: Array) -> Tensor:
        tensor = Tensor(name, value.dtype, value.shape)
        tensor.value = value
        return tensor

    def like(self, name: str) -> Tensor:
        """An unconnected tensor with the same type, value and annotations."""
        twin = Tensor(name)
        twin.__dict__.update(
            {k: v for k, v in vars(self).items() if k not in ("name", "inputs", "outputs", "exported")}
        )
        return twin

    def permuted(self, name: str, perm: Sequence[int]) -> Tensor:
        """Like `like`, with the axes in another order."""
        twin = self.like(name)
        twin.shape = tuple(self.dims[axis] for axis in perm)
        twin.example = self.example and tuple(self.example[axis] for axis in perm)
        twin.value = None if self.value is None else self.value.transpose(perm)
        return twin

    @property
    def producer(self) -> Node | None:
        return self.inputs[0] if self.inputs else None

    @property
    def consumers(self) -> list[Node]:
        return list(dict.fromkeys(self.outputs))

    @property
    def sole_consumer(self) -> Node | None:
        """The one node that reads it, if nothing else does."""
        readers = self.outputs
        return readers[0] if readers and not self.exported and all(n is readers[0] for n in readers) else None

    @property
    def neighbours(self) -> list[Node]:
        """Its producer, then its consumers."""
        return list(dict.fromkeys((*self.inputs, *self.outputs)))

    @property
    def is_graph_io(self) -> bool:
        """An input or an output of its graph."""
        return self.exported or (self.producer is None and self.value is None)

    def made_by(self, *ops: str) -> Node | None:
        """Its producer, if that is one of these ops."""
        return self.inputs[0] if self.inputs and self.inputs[0].op in ops else None

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_activation(self) -> bool:
        """Float and computed at run time: the only kind of tensor that is calibrated."""
        return self.is_float and self.value is None and bool(self.name)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(dim, int) for dim in self.shape)

    @property
    def dims(self) -> tuple[Dim, ...]:
        if self.shape is None:
            raise Unsupported(f"the rank of '{self.name}' is unknown; fix the inputs' shapes with --shape")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    def extent(self, axis: int) -> int:
        """The size of an axis that has to be static."""
        size = self.dims[axis]
        if not isinstance(size, int):
            raise Unsupported(f"axis {axis} of '{self.name}' must have a fixed size; set it with --shape or --dim")
        return size

    @property
    def dynamic_axes(self) -> list[int]:
        return [axis for axis, dim in enumerate(self.dims) if isinstance(dim, str)]

    @property
    def static_shape(self) -> tuple[int, ...]:
        return tuple(self.extent(axis) for axis in range(self.rank))

    @property
    def typical_shape(self) -> tuple[int, ...]:
        """The shape on a sample, with 1 for a dynamic size that was never seen."""
        return self.example or tuple(dim if isinstance(dim, int) else 1 for dim in self.shape or ())

    @property
    def typical_size(self) -> int:
        return math.prod(self.typical_shape)

    @property
    def array(self) -> Array:
        """The value of a tensor that has to be constant."""
        if self.value is None:
            raise Unsupported(f"'{self.name}' must be a constant; if it is an input, freeze it with --set-input")
        return self.value

    @property
    def ints(self) -> list[int]:
        return [int(item) for item in self.array.ravel()]

    @property
    def scalar(self) -> float | None:
        """The number in a constant of one element."""
        return float(self.value.item()) if self.value is not None and self.value.size == 1 else None

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        return self.dtype if self.quant is None else self.quant.dtype
