import numpy as np

from qcompiler.backend import Context, Graph, Stage, graph_pass


@graph_pass("float-gemm-biases", Stage.EXPORT)
def float_gemm_biases(graph: Graph, context: Context) -> None:
    """Store a signed Gemm's bias in float. OpenCV fails on int32 there, and ONNX Runtime rounds it back as it loads."""
    for node in graph.nodes:
        weights, bias = (node.inputs[1].quant, node.input(2)) if node.op == "Linear" else (None, None)
        if weights and weights.dtype == np.int8 and bias and bias.quant and node.output.rank == 2:
            bias.value, bias.quant = bias.quant.dequantize(bias.array), None
