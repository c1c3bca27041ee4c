from qcompiler.ir import Graph, Tensor, ops
from qcompiler.ir.walks import reachable
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("keep-resize-scales-exact", Stage.CANONICALIZE, order=50)
def keep_resize_scales_exact(graph: Graph, context: Context) -> None:
    """Keep the arithmetic behind a Resize's scales as it is written, since their last bit can decide a size."""
    scales = [tensor for node in graph.all_nodes() if node.op == "Resize" and (tensor := node.input(2))]
    for tensor in reachable(filter(_is_computed_list, scales), lambda t: filter(_is_computed_list, t.inputs[0].inputs)):
        tensor.inputs[0].fragile = ops.ON_INTEGERS


def _is_computed_list(tensor: Tensor) -> bool:
    return tensor.is_float and tensor.producer is not None and len(tensor.shape or ()) <= 1
