"""Adding nodes to a graph: `b.Add(x, 1.0)` makes a node, infers its shape and folds it if it is constant."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike

from qcompiler.ir import ops, symbolic
from qcompiler.ir.folding import fold, folded_pin
from qcompiler.ir.graph import Graph, Node
from qcompiler.ir.inference import infer
from qcompiler.ir.quant import Precision
from qcompiler.ir.tensor import Tensor
from qcompiler.support.errors import Unsupported

Operand = Tensor | ArrayLike | None
Size = int | Tensor  # a static size, or an int64 tensor of shape [1]
_END = np.iinfo(np.int32).max


class Builder:
    """Collects new nodes in `nodes`. They take their names, origins and precision from the node they stand in for.

    Operands may be tensors, None for a left-out input, arrays, or Python numbers and lists. In elementwise ops a
    Python number takes the type of the tensor beside it; elsewhere floats are float32 and integers int64.
    """

    def __init__(self, graph: Graph, node: Node | None = None) -> None:
        self.graph, self.node = graph, node
        self.nodes: list[Node] = []

    def __getattr__(self, op: str) -> Callable[..., Tensor]:
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *operands, **attrs: self.op(op, operands, attrs)[0]

    def op(self, op: str, operands: Iterable[Operand], attrs: dict[str, Any], outputs: int = 1) -> list[Tensor]:
        """Add a node of any op, with any number of outputs. Attributes that are None are left out."""
        given = list(operands)
        while given and given[-1] is None:
            given.pop()
        data = given[1:] if op == "Where" else given
        peers = [t.dtype for t in data if isinstance(t, Tensor)]
        dtype = peers[0] if peers and (op in ops.BROADCASTING or op == "Clip") else None
        inputs = [item if item is None or isinstance(item, Tensor) else self._literal(item, dtype) for item in given]
        results = [Tensor(self.fresh(op)) for _ in range(outputs)]
        attrs = {key: value for key, value in attrs.items() if value is not None}
        if op in self.graph.definitions:
            attrs["_definition"] = self.graph.definitions[op]
        node = Node(op, self.graph.node_names.fresh(results[0].name), inputs, results, attrs)
        if self.node is not None:
            node.origins, node.fragile = self.node.origins, self.node.fragile
            node.fallback = self.node.fallback
            node.precision, node.reason, node.locked = self.node.precision, self.node.reason, self.node.locked
        if op in ops.MOVEMENTS and node.inputs[0].quant:
            for result in results:
                result.storage, result.quant = node.inputs[0].storage, node.inputs[0].quant
            node.precision = Precision.INT16 if results[0].stored_dtype.itemsize == 2 else Precision.INT8
            node.fallback = ""
        elif op in ops.MOVEMENTS:
            node.precision = Precision.FLOAT
        return self._add(node, strict=True)

    def again(self, node: Node, *operands: Operand, **attrs: Any) -> Tensor:
        """The node's op on other operands, with some attributes changed."""
        return self.op(node.op, operands, node.attrs | attrs)[0]

    def const(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        array = np.asarray(value, dtype)
        if dtype is None and array.dtype == np.float64:
            array = array.astype(np.float32 if array.size or isinstance(value, np.ndarray) else np.int64)
        return Tensor.constant(self.fresh("const"), array)

    def fresh(self, hint: str) -> str:
        return self.graph.tensor_names.fresh(f"{self.node.origin.name}/{hint}" if self.node else hint)

    def inline(self, body: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Copy a body's nodes here. `arguments` stand for its inputs, then its captures."""
        values = dict(zip([*body.inputs, *body.captures], arguments, strict=True))
        for inner in body.nodes:
            for tensor in inner.inputs:
                if tensor.name and tensor not in values:
                    values[tensor] = tensor.like(self.graph.tensor_names.fresh(tensor.name))
            results = [Tensor(self.graph.tensor_names.fresh(t.name), t.dtype) for t in inner.outputs]
            for result, original in zip(results, inner.outputs):
                result.pinned = original.pinned
            node = inner.like(self.graph.node_names.fresh(inner.name), map(values.get, inner.inputs), results)
            if self.node is not None:
                node.origins, node.fragile = (*node.origins, *self.node.origins), node.fragile or self.node.fragile
            values.update(zip(inner.outputs, self._add(node, strict=False)))
        return [values[tensor] for tensor in body.outputs]

    def discard(self) -> None:
        for node in self.nodes:
            node.detach()
        self.nodes = []

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        return x if x.dtype == dtype else self.Cast(x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def size(self, x: Tensor, *axes: int) -> Size:
        """The product of the sizes of these axes."""
        total: Size = 1
        for axis in axes:
            dim = x.dims[axis]
            total = self.times(
                total, dim if isinstance(dim, int) else self.slice(self.Shape(x), 0, axis, axis + 1 or None)
            )
        return total

    def sizes(self, x: Tensor) -> list[Size]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def times(self, left: Size, right: Size) -> Size:
        if isinstance(left, int) and isinstance(right, int):
            return left * right
        return right if left == 1 else left if right == 1 else self.Mul(left, right)

    def vector(self, sizes: Sequence[Size]) -> Tensor:
        """Sizes as one int64 tensor."""
        numbers = [size for size in sizes if isinstance(size, int)]
        if len(numbers) == len(sizes):
            return self.const(numbers, np.int64)
        return self.concat([self.const([size], np.int64) if isinstance(size, int) else size for size in sizes], 0)

    def scalar(self, size: Size) -> Tensor:
        return self.reshape(self.vector([size]), [])

    def reshape(self, x: Tensor, sizes: Sequence[Size]) -> Tensor:
        """Reshape, where 0 means an empty axis and -1 what is left."""
        shape = self.vector(sizes)
        if x.shape is not None and symbolic.elements(shape) == x.shape:
            return x
        return self.Reshape(x, shape, allowzero=1 if 0 in sizes or (shape.value is None and -1 not in sizes) else None)

    def transpose(self, x: Tensor, perm: Iterable[int]) -> Tensor:
        order = [int(axis) % x.rank for axis in perm]
        return x if order == sorted(order) else self.Transpose(x, perm=order)

    def move_axis(self, x: Tensor, source: int, destination: int) -> Tensor:
        order = [axis for axis in range(x.rank) if axis != source % x.rank]
        order.insert(destination % x.rank, source)
        return self.transpose(x, order)

    def slice(self, x: Tensor, axis: int, start: int, stop: int | None = None, step: int = 1) -> Tensor:
        """`x[start:stop:step]` along one axis."""
        if (start, step) == (0, 1) and stop in (None, x.dims[axis]):
            return x
        return self.Slice(x, [start], [(_END if step > 0 else -_END) if stop is None else stop], [axis], [step])

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return parts[0] if len(parts) == 1 else self.Concat(*parts, axis=axis)

    def concat_in_groups(self, parts: Sequence[Tensor], axis: int, most: int) -> Tensor:
        """A Concat of Concats, each of at most this many parts."""
        return self.concat([self.concat(parts[at : at + most], axis) for at in range(0, len(parts), most)], axis)

    def split(self, x: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
        return [x] if len(sizes) == 1 else self.op("Split", [x, list(sizes)], {"axis": axis}, len(sizes))

    def _literal(self, value: ArrayLike, dtype: DTypeLike | None) -> Tensor:
        return self.const(value, None if isinstance(value, np.ndarray | np.generic) else dtype)

    def _add(self, node: Node, strict: bool) -> list[Tensor]:
        infer(node)
        if node.fault and strict:
            fault = node.fault
            node.detach()
            raise Unsupported(fault)
        results = list(node.outputs)
        # A DequantizeLinear of constants carries the source's scales, which a pass of its own reads first.
        values = None if node.op == "DequantizeLinear" else fold(node)
        if values is None:
            self.nodes.append(node)
            return results
        constants = [Tensor.constant(result.name, value) for result, value in zip(results, values)]
        constants[0].pinned = folded_pin(node)
        node.detach()
        return constants
