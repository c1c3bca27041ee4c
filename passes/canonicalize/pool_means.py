"""ONNX Runtime has an integer kernel for GlobalAveragePool. Its ReduceMean is float, and very slow channels-last."""

from qcompiler.ir import Builder, Graph, Node, Replacement, ops, rewrite
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("pool-means", Stage.CANONICALIZE, level=1, applies=lambda graph, context: not graph.prequantized)
def pool_means(graph: Graph, context: Context) -> None:
    """Write the mean of an image's pixels as a pool."""
    rewrite(graph, _pool)


def _pool(b: Builder, node: Node) -> Replacement:
    if node.op != "ReduceMean" or node.fragile or node.fault or not ops.has_constant_settings(node):
        return None
    x = node.inputs[0]
    if not (x.is_float and x.shape and x.rank == 4 and sorted(ops.reduced_axes(node)) == [2, 3]):
        return None
    return b.GlobalAveragePool(x) if node.attr("keepdims") else b.Squeeze(b.GlobalAveragePool(x), [2, 3])
