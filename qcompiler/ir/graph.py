"""Graphs, nodes and tensors: graphsurgeon's classes, with annotations and compared by identity."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_graphsurgeon as gs
from numpy.typing import DTypeLike

from qcompiler._errors import Unsupported
from qcompiler.ir import schemas
from qcompiler.ir.annotations import Channels, Range, Rounding, Sensitivity
from qcompiler.ir.dims import Dim
from qcompiler.ir.quant import Array, Precision, Quant


@dataclass(frozen=True, eq=False)
class Origin:
    """A node of the source model, as the user knows it."""

    name: str
    op: str
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()


class Tensor(gs.Variable):  # type: ignore[misc]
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
    exported: bool = False  # an output of its graph
    observed: Range | None = None
    telling: tuple[float, float] | None = None  # outside this interval, its readers saturate
    sensitivity: Sensitivity | None = None
    pinned: Quant | None = None  # a grid that the source or a flag dictates
    storage: np.dtype[Any] | None = None  # the integer type that it is held in, known before its scale is
    quant: Quant | None = None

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
    def is_port(self) -> bool:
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


class Node(gs.Node):  # type: ignore[misc]
    """An ONNX node. Attributes that start with an underscore are the compiler's own, and are not exported.

    A body never reaches into the graph around it: what it captures is listed as the node's last inputs, and arrives
    in the body's `captures`. So a capture counts as a use in every pass.
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    op: str
    name: str
    attrs: dict[str, Any]
    inputs: list[Tensor]
    outputs: list[Tensor]

    origins: tuple[Origin, ...] = ()
    removed: bool = False
    fault: str = ""  # why its output shapes cannot be inferred
    fragile: str = ""  # the composite that it is part of, if 8 bits would ruin that
    precision: Precision = Precision.FLOAT
    reason: str = ""
    locked: bool = False  # a flag chose its precision, so the guard leaves it
    channels: Channels | None = None
    rounding: Rounding | None = None

    def __init__(
        self, op: str, name: str, inputs: Iterable[Tensor | None], outputs: Iterable[Tensor], attrs: dict[str, Any]
    ) -> None:
        super().__init__(op, name, dict(attrs), [t if t is not None else Tensor("") for t in inputs], list(outputs))

    def like(self, name: str, inputs: Iterable[Tensor | None], outputs: Iterable[Tensor]) -> Node:
        """The same op, attributes and annotations on other tensors."""
        attrs = {key: value.copy() if isinstance(value, Graph) else value for key, value in self.attrs.items()}
        twin = Node(self.op, name, inputs, outputs, attrs)
        twin.__dict__.update({k: v for k, v in vars(self).items() if k not in ("name", "inputs", "outputs", "attrs")})
        return twin

    def input(self, position: int) -> Tensor | None:
        """An optional input, or None if it is left out."""
        return self.inputs[position] if position < len(self.inputs) and self.inputs[position].name else None

    def wants(self, position: int) -> bool:
        """Whether anything reads this optional output."""
        return position < len(self.outputs) and bool(self.outputs[position].outputs or self.outputs[position].exported)

    def attr(self, name: str, fallback: Any = None) -> Any:
        """An attribute, else its default in the ONNX specification, else `fallback`."""
        return self.attrs[name] if name in self.attrs else schemas.defaults(self.op).get(name, fallback)

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def operands(self) -> list[Tensor | None]:
        """The inputs as a Builder takes them, with None for one that is left out."""
        return [tensor if tensor.name else None for tensor in self.inputs]

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in (*self.inputs, *self.outputs) if tensor.name]

    @property
    def bodies(self) -> list[Graph]:
        return [value for value in self.attrs.values() if isinstance(value, Graph)]

    @property
    def captured(self) -> list[Tensor]:
        """The trailing inputs that its bodies receive as `captures`."""
        bodies = self.bodies
        return self.inputs[len(self.inputs) - len(bodies[0].captures) :] if bodies else []

    @property
    def origin(self) -> Origin:
        """The source node that best names it."""
        ops = ("MatMul", "Gemm") if self.op == "Linear" else (self.op,)
        return next((o for o in self.origins if o.op in ops), (*self.origins, Origin(self.name, self.op))[0])

    @property
    def label(self) -> str:
        return f"'{self.origin.name}' ({self.origin.op})"

    def detach(self) -> None:
        self.inputs.clear()
        self.outputs.clear()
        self.removed = True


class Names:
    """Hands out names that are unique across a graph and its bodies."""

    def __init__(self) -> None:
        self.taken = {"": 0}

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self.taken:
            self.taken[hint] += 1
            name = f"{hint}_{self.taken[hint]}"
        self.taken[name] = 0
        return name


class Graph(gs.Graph):  # type: ignore[misc]
    """Nodes in topological order. Every output is a tensor of its own, with a producer."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    nodes: list[Node]
    inputs: list[Tensor]
    outputs: list[Tensor]

    def __init__(self, node_names: Names, tensor_names: Names) -> None:
        super().__init__(opset=schemas.OPSET)
        self.node_names, self.tensor_names = node_names, tensor_names
        self.captures: list[Tensor] = []
        self.metadata: dict[str, str] = {}
        self.prequantized = False  # the source chose the activations' scales
        self.declared: dict[str, tuple[Dim | None, ...]] = {}  # the interface's shapes as the source wrote them

    def nested(self) -> Graph:
        """An empty body for a node of this graph."""
        return Graph(self.node_names, self.tensor_names)

    def set_outputs(self, outputs: Iterable[Tensor]) -> None:
        """Export these tensors. One that has no producer, or is repeated, gets an Identity."""
        wanted = list(outputs)
        for tensor in self.outputs:
            tensor.exported = False
        self.outputs = []
        for tensor in wanted:
            if tensor.exported or tensor.producer is None:
                source, tensor = tensor, Tensor(self.tensor_names.fresh(tensor.name), tensor.dtype, tensor.shape)
                self.nodes.append(Node("Identity", self.node_names.fresh(tensor.name), [source], [tensor], {}))
            tensor.exported = True
            self.outputs.append(tensor)

    def graphs(self) -> Iterator[Graph]:
        """This graph, then every body within it."""
        yield self
        for node in self.nodes:
            for body in node.bodies:
                yield from body.graphs()

    def all_nodes(self) -> list[Node]:
        return [node for graph in self.graphs() for node in graph.nodes]

    def values(self) -> list[Tensor]:
        """Every tensor of this graph, bodies aside, in order of first appearance."""
        found = [*self.inputs, *self.captures, *(tensor for node in self.nodes for tensor in node.tensors)]
        return list(dict.fromkeys(found))

    def copy(self) -> Graph:
        """A graph that can be edited apart from this one. Arrays are shared."""
        twin = self.nested()
        twins = {tensor: tensor.like(tensor.name) for tensor in self.values()}
        twin.inputs, twin.captures = [twins[t] for t in self.inputs], [twins[t] for t in self.captures]
        twin.nodes = [
            node.like(node.name, map(twins.get, node.inputs), [twins[t] for t in node.outputs]) for node in self.nodes
        ]
        twin.set_outputs(twins[tensor] for tensor in self.outputs)
        twin.metadata, twin.declared = dict(self.metadata), dict(self.declared)
        twin.prequantized = self.prequantized
        return twin
