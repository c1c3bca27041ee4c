from qcompiler.backend import Builder, Context, Graph, Node, Quant, Replacement, Stage, graph_pass, rewrite

# From 4 up the int8 kernels saturate too early, and from 8 up even at zero. From 8/3 the int16 ones fail an assertion.
_COARSEST_STEP = 2.0
_FINE_STEP = 1 / 8
_LARGEST_RATIO = {1: 2**20, 2: 2**14}  # of the steps, by the bytes of a code, or requantizing would overflow 32 bits


@graph_pass("refine-coarse", Stage.WEIGHTS)
def refine_coarse(graph: Graph, context: Context) -> None:
    """Give a Sigmoid or Tanh a finer input where its steps are too coarse for TFLite Micro's kernels."""
    rewrite(graph, _on_a_finer_scale, revisit=True)


def _on_a_finer_scale(b: Builder, node: Node) -> Replacement:
    qparams = node.inputs[0].quant if node.op in ("Sigmoid", "Tanh") else None
    if qparams is None or qparams.step <= _COARSEST_STEP:
        return None
    fine = b.Convert(node.inputs[0])
    step = max(_FINE_STEP, qparams.step / _LARGEST_RATIO[qparams.dtype.itemsize])
    fine.quant, fine.storage = Quant.of(step, 0, qparams.dtype), qparams.dtype
    return b.Tanh(fine) if node.op == "Tanh" else b.Sigmoid(fine)
