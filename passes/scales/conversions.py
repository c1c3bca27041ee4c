"""Making every change of storage a node."""

from typing import Any

import numpy as np

from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.ir import Graph, Node, Precision, Tensor, ops
from qcompiler.ir.rewriting import insert, substitute
from qcompiler.passes.scales.groups import span

Storage = np.dtype[Any] | None


@graph_pass("insert-conversions", Stage.SCALES)
def insert_conversions(graph: Graph, context: Context) -> None:
    """Give each tensor its storage type, and convert once for all the readers that want another."""
    storage = context.target.scheme.storage
    before: dict[Node, list[Node]] = {}
    after: dict[Node, list[Node]] = {}
    # Storages are compared as text, since numpy takes None for float64 when it compares types.
    versions: dict[Tensor, dict[str, Tensor]] = {}

    def stored_as(
        tensor: Tensor, wanted: Storage, reader: Node, added: list[Node], result: Tensor | None = None
    ) -> Tensor:
        known = versions.setdefault(tensor, {str(tensor.storage): tensor})
        if result is not None or str(wanted) not in known:
            source = tensor
            if {str(tensor.storage), str(wanted)} == {"uint8", "int16"}:  # kernels convert these only by way of int8
                source = stored_as(tensor, np.dtype(np.int8), reader, added)
            added.append(conversion(graph, source, wanted, reader, result))
            known[str(wanted)] = added[-1].output
        return known[str(wanted)]

    for node in graph.nodes:
        wanted, positions = storage(node.precision), ops.data_positions(node)
        for position, tensor in enumerate(node.inputs):
            if tensor.is_activation and ops.holds_reals(node):
                kind = wanted if position in positions else None
                node.inputs[position] = stored_as(tensor, kind, node, before.setdefault(node, []))
            elif position in positions and wanted is not None:  # each reader gets its own, as their scales may differ
                node.inputs[position] = tensor.like(graph.tensor_names.fresh(tensor.name))
                node.inputs[position].storage = wanted
        for tensor in [tensor for tensor in node.outputs if tensor.is_float]:
            if tensor.exported and str(tensor.storage) != str(wanted):
                inner = tensor.like(graph.tensor_names.fresh(tensor.name))
                inner.storage = wanted
                substitute(tensor, inner)
                stored_as(inner, tensor.storage, node, after.setdefault(node, []), tensor)
            else:
                tensor.storage = wanted
    insert(graph, before, after)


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
    """Make `node` write `result` through a Convert, so that it can have another grid. The caller places it."""
    inner = node.outputs[node.outputs.index(result)] = result.like(graph.tensor_names.fresh(result.name))
    inner.pinned, inner.storage = None, result.storage
    added = conversion(graph, inner, result.storage, node, result)
    added.reason = reason
    return added


def requantize_input(graph: Graph, node: Node, tensor: Tensor, reason: str) -> Node:
    """Make `node` read `tensor` through a Convert, so that it can have another grid. The caller places it."""
    added = conversion(graph, tensor, tensor.storage, node)
    added.output.pinned, added.output.observed, added.reason = None, span(tensor), reason
    for position in ops.data_positions(node):
        if node.inputs[position] is tensor:
            node.inputs[position] = added.output
    return added
