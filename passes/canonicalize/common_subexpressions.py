from collections.abc import Hashable

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Replacement, Tensor, ops, rewrite, symbolic
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("common-subexpressions", Stage.CANONICALIZE, level=1, order=100)
def merge_common_subexpressions(graph: Graph, context: Context) -> None:
    """Compute once what several nodes compute alike."""
    seen: dict[Hashable, Node] = {}

    def merge(b: Builder, node: Node) -> Replacement:
        if node.bodies or node.op in ops.RANDOM or any(isinstance(v, np.ndarray) for v in node.attrs.values()):
            return None
        first = seen.setdefault((b.graph, _meaning(node)), node)
        if first.removed:
            first = seen[b.graph, _meaning(node)] = node
        if first is node or any(tensor.exported for tensor in node.outputs):
            return None
        if first.output.pinned and not first.output.pinned.same(node.output.pinned):
            return None  # the source's scale for the first may clip what the readers of this one need
        first.origins = (*first.origins, *node.origins)
        return list(first.outputs)

    rewrite(graph, merge)


def _meaning(node: Node) -> Hashable:
    """Shape arithmetic is known by its result, however many tensors of that shape it is taken from."""
    if sizes := symbolic.sizes(node.output):
        return node.output.dtype, node.output.shape, sizes
    return node.op, len(node.outputs), repr(sorted(node.attrs.items())), *map(_identity, node.inputs)


def _identity(tensor: Tensor) -> Hashable:
    if tensor.value is not None and tensor.value.size <= 64 and not tensor.pinned:
        return tensor.dtype, tensor.shape, tensor.value.tobytes()
    return tensor if tensor.name else None
