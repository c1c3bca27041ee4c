"""Making every change of storage a node."""

import numpy as np

from qcompiler.ir import Graph, Node, Tensor, ops
from qcompiler.ir.rewriting import insert, substitute
from qcompiler.quantization.analyses import Sensitivities
from qcompiler.quantization.conversions import Storage, conversion
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("insert-conversions", Stage.SCALES, order=30, in_float=True, keeps=(Sensitivities,))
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
