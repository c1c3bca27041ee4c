"""Neither the NPU nor TFLite Micro has an int16 square root, and in int8 the first step is 6% of the root's range."""

import numpy as np

from qcompiler.backend import Builder, Context, Graph, Node, Precision, Quant, Replacement, Stage, graph_pass, rewrite

_MARGIN = 0.99  # against float32 rounding


@graph_pass("multiply-roots", Stage.WEIGHTS)
def multiply_roots(graph: Graph, context: Context) -> None:
    """Take an int16 Sqrt as x * Rsqrt(x)."""
    rewrite(graph, _as_a_product)


def _as_a_product(b: Builder, node: Node) -> Replacement:
    if node.op != "Sqrt" or node.precision is not Precision.INT16:
        return None
    x, root = node.inputs[0], node.output
    assert x.quant is not None and root.quant is not None
    # The largest inverse is that of one step. Less will do if its root is out of range, and MUL could take no more.
    peak = min(x.quant.step**-0.5, _MARGIN * root.quant.bounds[1] / x.quant.step)
    inverse = b.Rsqrt(x)
    inverse.quant, inverse.storage = Quant.covering(0, peak, np.int16, symmetric=True), x.storage
    return b.Mul(x, inverse)
