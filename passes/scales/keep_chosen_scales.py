from qcompiler.ir import Graph, ops
from qcompiler.quantization.analyses import Sensitivities
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("keep-chosen-scales", Stage.SCALES, order=5, keeps=(Sensitivities,))
def keep_chosen_scales(graph: Graph, context: Context) -> None:
    """Hold to the `quant` that a backend's pass gave an activation, as to a quantized source's."""
    for tensor in dict.fromkeys(tensor for node in graph.nodes for tensor in ops.data_tensors(node)):
        if tensor.quant is not None and tensor.storage is None:
            tensor.pinned, tensor.quant = tensor.quant, None
