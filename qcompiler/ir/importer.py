"""From ONNX protos to the IR."""

import ast
import heapq
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import onnx
from onnx import numpy_helper

from qcompiler.ir import dims, protos, schemas
from qcompiler.ir.annotations import Origin
from qcompiler.ir.graph import Graph, Node
from qcompiler.ir.names import Names
from qcompiler.ir.quant import Array
from qcompiler.ir.tensor import Tensor
from qcompiler.support.errors import CompileError, UsageError, listing
from qcompiler.support.limits import MAX_NESTING, MAX_NODES

_CONSTANT_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


def import_graph(proto: onnx.GraphProto, arrays: Mapping[str, Array] | None = None) -> Graph:
    """The graph, sorted, with nothing inferred yet. `arrays` hold the constants that are outside the proto."""
    graph = Graph(Names(), Names())
    _Scope(graph, None, arrays or {}).read(proto)
    for info in (*proto.input, *proto.output):
        if (shape := protos.declared_shape(info.type)) is not None:
            graph.declared[info.name] = shape
    return graph


def import_body(proto: onnx.GraphProto, parent: Graph) -> Graph:
    """A graph that captures nothing, to be inlined in `parent`."""
    body = parent.nested()
    _Scope(body, None, {}).read(proto)
    return body


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def _free_names(node: onnx.NodeProto, depth: int = 0) -> list[str]:
    """The outer tensors that the node's bodies read."""
    if depth > MAX_NESTING:
        name = node.name or next(iter(node.output), node.op_type)
        raise CompileError(f"control flow at '{name}' is nested deeper than the limit of {MAX_NESTING}")
    free = []
    for body in _subgraphs(node):
        local = {"", *(t.name for t in body.input), *(t.name for t in body.initializer)}
        local.update(name for inner in body.node for name in inner.output)
        used = [name for inner in body.node for name in (*inner.input, *_free_names(inner, depth + 1))]
        free += [name for name in (*used, *(t.name for t in body.output)) if name not in local]
    return list(dict.fromkeys(free))


def _sorted(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    if len(nodes) > MAX_NODES:
        raise CompileError(f"the model has {len(nodes):,} nodes; the limit is {MAX_NODES:,}")
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, index) != index:
                raise UsageError(f"the model is not valid ONNX: two nodes write the tensor '{name}'")
    waiting = [{producers[n] for n in (*node.input, *_free_names(node)) if n in producers} for node in nodes]
    readers: list[list[int]] = [[] for _ in nodes]
    for index, needs in enumerate(waiting):
        for need in needs:
            readers[need].append(index)
    ready, order = [index for index, needs in enumerate(waiting) if not needs], []
    while ready:
        order.append(heapq.heappop(ready))
        for reader in readers[order[-1]]:
            waiting[reader].remove(order[-1])
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        stuck = listing(f"'{node.name or node.output[0]}'" for node, needs in zip(nodes, waiting) if needs)
        raise UsageError(f"the model is not valid ONNX: its graph has a cycle, which blocks {stuck}")
    return [nodes[index] for index in order]


def _modules(node: onnx.NodeProto) -> tuple[str, ...]:
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            with suppress(ValueError, SyntaxError, TypeError):
                return tuple(str(scope) for scope in ast.literal_eval(entry.value)[:-1] if scope)
    return ()


def _dense(sparse: onnx.SparseTensorProto) -> Array:
    values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
    return dense


class _Scope:
    def __init__(self, graph: Graph, outer: "_Scope | None", arrays: Mapping[str, Array]) -> None:
        self.graph, self.outer, self.arrays = graph, outer, arrays
        self.tensors: dict[str, Tensor] = {}
        self.declared: dict[str, onnx.TypeProto] = {}

    def read(self, proto: onnx.GraphProto) -> None:
        self.declared = {info.name: info.type for info in (*proto.value_info, *proto.output)}
        for initializer in proto.initializer:
            value = self.arrays.get(initializer.name) if self.outer is None else None
            self._constant(initializer.name, numpy_helper.to_array(initializer) if value is None else value)
        for sparse in proto.sparse_initializer:
            self._constant(sparse.values.name, _dense(sparse))
        self.graph.inputs = [self._input(info) for info in proto.input if self.outer or info.name not in self.tensors]
        nodes = _sorted(list(proto.node))
        for name in (name for node in nodes for name in node.output if name):  # before a body can take the name
            self.tensors[name] = Tensor(self.graph.tensor_names.fresh(name))
        for node in nodes:
            self._node(node)
        wanted = [self._find(info.name, "the graph's outputs") for info in proto.output]
        self.graph.set_outputs(wanted)
        for tensor, output in zip(wanted, self.graph.outputs):
            if tensor.value is not None and not self.outer:  # the name belongs to the output, not to what it copies
                tensor.name, output.name = output.name, tensor.name

    def _constant(self, name: str, value: Array) -> None:
        self.tensors[name] = Tensor.constant(self.graph.tensor_names.fresh(name), value)

    def _input(self, info: onnx.ValueInfoProto) -> Tensor:
        if not info.type.tensor_type.elem_type and not self.outer:
            raise CompileError(
                f"the input '{info.name}' is not a tensor; sequences, maps and optionals are unsupported"
            )
        tensor = self.tensors[info.name] = Tensor(self.graph.tensor_names.fresh(info.name))
        self._declare(tensor, info.type)
        return tensor

    @staticmethod
    def _declare(tensor: Tensor, kind: onnx.TypeProto) -> None:
        if kind.tensor_type.elem_type:
            tensor.dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type)
        if (shape := protos.declared_shape(kind)) is not None:
            # Some exporters write one placeholder, such as "?", for sizes that are not equal.
            tensor.shape = tuple(
                dim
                if isinstance(dim, int) or (dim and dim.isidentifier() and dim != "None" and shape.count(dim) == 1)
                else dims.opaque(tensor.name, axis)
                for axis, dim in enumerate(shape)
            )

    def _find(self, name: str, reader: str) -> Tensor:
        if name not in self.tensors:
            raise UsageError(f"the model is not valid ONNX: nothing produces the tensor '{name}', read by {reader}")
        return self.tensors[name]

    def _node(self, proto: onnx.NodeProto) -> None:
        op = proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"
        name = proto.name or next(filter(None, proto.output), op)
        if not proto.output:
            return
        if op == "Constant":
            return self._constant_node(proto)
        free = _free_names(proto)
        inputs = [self._find(n, f"'{name}'") if n else None for n in (*proto.input, *free)]
        outputs = [self.tensors[n] if n else Tensor(self.graph.tensor_names.fresh("unused")) for n in proto.output]
        if schemas.schema(op) is None:  # stale annotations are common, so they count only where nothing can be inferred
            for source_name, output in zip(proto.output, outputs):
                self._declare(output, self.declared.get(source_name, onnx.TypeProto()))
        attrs = {
            a.name: self._body(a.g, free) if a.type == onnx.AttributeProto.GRAPH else schemas.attribute_value(a)
            for a in proto.attribute
        }
        node = Node(op, self.graph.node_names.fresh(name), inputs, outputs, attrs)
        node.origins = (Origin(name, proto.op_type, (*proto.input, *free), tuple(proto.output), _modules(proto)),)
        self.graph.nodes.append(node)

    def _constant_node(self, proto: onnx.NodeProto) -> None:
        attribute, tensor = proto.attribute[0], self.tensors[proto.output[0]]
        if attribute.name == "sparse_value":
            value = _dense(attribute.sparse_tensor)
        else:
            value = np.asarray(schemas.attribute_value(attribute), _CONSTANT_TYPES.get(attribute.name))
        tensor.value, tensor.dtype, tensor.shape = value, value.dtype, value.shape

    def _body(self, proto: onnx.GraphProto, free: list[str]) -> Graph:
        scope = _Scope(self.graph.nested(), self, {})
        for name in free:
            scope.tensors[name] = Tensor(self.graph.tensor_names.fresh(name))
            scope.graph.captures.append(scope.tensors[name])
        shadowed = {t.name for t in proto.input} | {t.name for t in proto.initializer}
        scope.tensors = {name: tensor for name, tensor in scope.tensors.items() if name not in shadowed}
        scope.read(proto)
        return scope.graph
