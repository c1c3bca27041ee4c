import numpy as np

from qcompiler.ir import Array, Graph, Precision, Quant, Tensor
from qcompiler.quantization.capability import quantized_layers
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("store-constants", Stage.WEIGHTS, order=30)
def store_constants(graph: Graph, context: Context) -> None:
    """Replace constants by their codes. Biases come last, since their scale is the final input scale's multiple."""

    def coded(like: Tensor, codes: Array, qparams: Quant) -> Tensor:
        tensor = Tensor(graph.tensor_names.fresh(like.name), like.dtype, codes.shape)
        tensor.value, tensor.quant, tensor.storage = codes, qparams, qparams.dtype
        return tensor

    for tensor in graph.values():
        if tensor.value is not None and tensor.quant is not None:
            tensor.value = tensor.quant.quantize(tensor.value)
    for node in quantized_layers(graph):
        assert node.rounding is not None
        qparams, bias, x = node.rounding.quant, node.input(2), node.inputs[0]
        node.inputs[1] = coded(node.inputs[1], node.rounding.codes, qparams)
        if bias is not None and x.quant is not None:
            wide = node.precision is Precision.INT16 and context.target.scheme.wide_bias
            steps = Quant.of(
                x.quant.scale * qparams.scale, 0, np.int64 if wide else np.int32, None if qparams.axis is None else 0
            )
            node.inputs[2] = coded(bias, steps.quantize(bias.array), steps)
