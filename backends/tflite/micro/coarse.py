import numpy as np

from qcompiler.backend import Builder, Context, Graph, Node, Quant, Replacement, Stage, graph_pass, rewrite

_COARSEST_STEP = 2.0  # from 4 up the kernels saturate too early, and from 8 up even at zero
_FINE_STEP = 1 / 8
_LARGEST_RATIO = 2**20  # of the steps, or requantizing would overflow 32 bits


@graph_pass("refine-coarse", Stage.WEIGHTS)
def refine_coarse(graph: Graph, context: Context) -> None:
    """Give an int8 Sigmoid or Tanh a finer input where its steps are too coarse for TFLite Micro's kernels."""
    rewrite(graph, _on_a_finer_scale)


def _on_a_finer_scale(b: Builder, node: Node) -> Replacement:
    qparams = node.inputs[0].quant if node.op in ("Sigmoid", "Tanh") else None
    if qparams is None or qparams.dtype != np.int8 or qparams.step <= _COARSEST_STEP:
        return None
    fine = b.Convert(node.inputs[0])
    fine.quant, fine.storage = Quant.of(max(_FINE_STEP, qparams.step / _LARGEST_RATIO), 0, np.int8), qparams.dtype
    return b.Tanh(fine) if node.op == "Tanh" else b.Sigmoid(fine)
