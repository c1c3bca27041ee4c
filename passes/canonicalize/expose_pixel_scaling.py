from qcompiler.frontends.interface import scales_pixels
from qcompiler.ir import Builder, Graph, Node, Replacement, rewrite
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("expose-pixel-scaling", Stage.CANONICALIZE, level=1, order=140)
def expose_pixel_scaling(graph: Graph, context: Context) -> None:
    """Move the arithmetic of --pixel-input behind the image's Transpose, where it can fold into a convolution."""
    rewrite(graph, _transpose_first, revisit=True)


def _transpose_first(b: Builder, node: Node) -> Replacement:
    step = node.inputs[0].made_by("Add", "Sub", "Mul", "Gather") if node.op == "Transpose" else None
    if step is None or not scales_pixels(step) or step.output.sole_consumer is not node or step.inputs[1].value is None:
        return None
    (x, constant), perm = step.inputs, list(node.attr("perm"))
    if step.op == "Gather":
        return b.Gather(b.transpose(x, perm), constant, axis=perm.index(step.attr("axis") % x.rank))
    padded = constant.array.reshape((1,) * (x.rank - constant.rank) + constant.array.shape)
    return b.again(step, b.transpose(x, perm), padded.transpose(perm))
