from qcompiler.ir import Builder, Graph, Node, Replacement, ops, rewrite
from qcompiler.rewrites.decompositions.families.transposed_convolution import subpixel_convolution
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("subpixel-convolutions", Stage.CANONICALIZE, level=1)
def subpixel_convolutions(graph: Graph, context: Context) -> None:
    """Write ConvTranspose as Conv and DepthToSpace, for a runtime that has integer kernels only for those."""

    def convert(b: Builder, node: Node) -> Replacement:
        return subpixel_convolution(b, node) if node.op == "ConvTranspose" and ops.has_weights(node) else None

    if not graph.prequantized:
        rewrite(graph, convert)
