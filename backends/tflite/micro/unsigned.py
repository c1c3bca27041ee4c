import numpy as np

from qcompiler.backend import Builder, Context, Graph, Node, Replacement, Stage, graph_pass, rewrite


@graph_pass("quantize-through-int8", Stage.WEIGHTS)
def quantize_through_int8(graph: Graph, context: Context) -> None:
    """Make a uint8 output from floats in two steps, since TFLite Micro quantizes only to signed types."""
    rewrite(graph, _in_two_steps)


def _in_two_steps(b: Builder, node: Node) -> Replacement:
    qparams = node.output.quant
    if node.op != "Convert" or node.inputs[0].quant or qparams is None or qparams.dtype != np.uint8:
        return None
    signed = b.Convert(node.inputs[0])
    signed.quant, signed.storage = qparams.stored_as(np.int8), np.dtype(np.int8)
    return b.Convert(signed)
