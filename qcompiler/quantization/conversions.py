"""Convert nodes, which change how a value is stored."""

from typing import Any

import numpy as np

from qcompiler.ir import Graph, Node, Precision, Tensor, ops
from qcompiler.quantization.scale_groups import span

Storage = np.dtype[Any] | None


def conversion(graph: Graph, source: Tensor, storage: Storage, beside: Node, result: Tensor | None = None) -> Node:
    """A Convert node, not yet placed in the graph."""
    if result is None:
        result = source.like(graph.tensor_names.fresh(f"{source.name}/{storage or 'float'}"))
        result.storage = storage
    node = Node("Convert", graph.node_names.fresh(result.name), [source], [result], {})
    wide = any(kind is not None and kind.itemsize == 2 for kind in (source.storage, storage))
    node.precision, node.origins = Precision.INT16 if wide else Precision.INT8, beside.origins[:1]
    node.reason = "its neighbours store this value differently"
    return node


def requantize_output(graph: Graph, node: Node, result: Tensor, reason: str) -> Node:
    """Make `node` write `result` through a Convert, so that it can have another scale. The caller places it."""
    inner = node.outputs[node.outputs.index(result)] = result.like(graph.tensor_names.fresh(result.name))
    inner.pinned, inner.storage = None, result.storage
    added = conversion(graph, inner, result.storage, node, result)
    added.reason = reason
    return added


def requantize_input(graph: Graph, node: Node, tensor: Tensor, reason: str) -> Node:
    """Make `node` read `tensor` through a Convert, so that it can have another scale. The caller places it."""
    added = conversion(graph, tensor, tensor.storage, node)
    added.output.pinned, added.output.observed, added.reason = None, span(tensor), reason
    for position in ops.data_positions(node):
        if node.inputs[position] is tensor:
            node.inputs[position] = added.output
    return added
