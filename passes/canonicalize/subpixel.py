import math

from qcompiler.ir import Builder, Graph, Node, Precision, Replacement, ops, rewrite
from qcompiler.ir.windows import Window
from qcompiler.quantization.costs import multiplies
from qcompiler.rewrites.decompositions.families.transposed_convolution import subpixel_convolution
from qcompiler.target.target import Context, Stage, graph_pass

_IMAGE_CHANNELS, _FEWEST_MULTIPLIES = 4, 1 << 20


def _applies(graph: Graph, context: Context) -> bool:
    return not graph.prequantized


@graph_pass("subpixel-convolutions", Stage.CANONICALIZE, level=1, applies=_applies)
def subpixel_convolutions(graph: Graph, context: Context) -> None:
    """Write ConvTranspose as Conv and DepthToSpace, for a runtime that has integer kernels only for those."""
    rewrite(graph, _convert)


@graph_pass("subpixel-convolutions", Stage.CANONICALIZE, level=1, applies=_applies)
def narrow_subpixel_convolutions(graph: Graph, context: Context) -> None:
    """Write a ConvTranspose that gives an image as Conv and DepthToSpace, whose phases fill a kernel's lanes."""
    if context.target.scheme.precision is not Precision.INT16:  # which XNNPACK does not run
        rewrite(graph, lambda b, node: _convert(b, node) if _gives_an_image(node) else None)


def _convert(b: Builder, node: Node) -> Replacement:
    return subpixel_convolution(b, node) if node.op == "ConvTranspose" and ops.has_weights(node) else None


def _gives_an_image(node: Node) -> bool:
    if node.op != "ConvTranspose" or not ops.has_weights(node) or multiplies(node) < _FEWEST_MULTIPLIES:
        return False
    return node.output.extent(1) <= _IMAGE_CHANNELS and math.prod(Window.of(node).strides) > 1
