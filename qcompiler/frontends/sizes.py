"""Refusing a model that is past the limits, before inlining or importing it takes the time and memory."""

import math
from collections.abc import Iterable
from functools import cache

import onnx

from qcompiler.support.errors import CompileError, UsageError
from qcompiler.support.limits import MAX_CALL_DEPTH, MAX_NODES, MAX_TENSOR_BYTES


def check_size(model: onnx.ModelProto, name: str) -> None:
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    calling: list[tuple[str, str, str]] = []

    @cache
    def inlined(key: tuple[str, str, str]) -> int:
        if key in calling:
            raise UsageError(f"{name} is not valid ONNX: its function '{key[1]}' calls itself")
        if len(calling) == MAX_CALL_DEPTH:
            raise CompileError(f"{name} has functions nested deeper than the limit of {MAX_CALL_DEPTH}")
        calling.append(key)
        total = count(functions[key].node)
        calling.pop()
        return total

    def count(nodes: Iterable[onnx.NodeProto]) -> int:
        total = 0
        for node in nodes:
            key = node.domain, node.op_type, node.overload
            total += inlined(key) if key in functions else 1
            for attribute in node.attribute:
                if attribute.type == onnx.AttributeProto.GRAPH:
                    total += count_graph(attribute.g)
                elif attribute.type == onnx.AttributeProto.SPARSE_TENSOR:
                    _check_sparse(attribute.sparse_tensor)
        return total

    def count_graph(graph: onnx.GraphProto) -> int:
        for sparse in graph.sparse_initializer:
            _check_sparse(sparse)
        return count(graph.node)

    if (nodes := count_graph(model.graph)) > MAX_NODES:
        raise CompileError(f"{name} has {nodes:,} nodes, with bodies and functions; the limit is {MAX_NODES:,}")


def _check_sparse(sparse: onnx.SparseTensorProto) -> None:
    size = math.prod(sparse.dims) * onnx.helper.tensor_dtype_to_np_dtype(sparse.values.data_type).itemsize
    if size > MAX_TENSOR_BYTES:
        raise CompileError(
            f"the sparse constant '{sparse.values.name}' takes {size >> 30:,} GiB in full; "
            f"the limit is {MAX_TENSOR_BYTES >> 30} GiB"
        )
