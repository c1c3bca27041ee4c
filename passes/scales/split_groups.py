from qcompiler.analysis.noise import node_noise, rounding_noise, step_of
from qcompiler.ir import Graph, Node, Precision
from qcompiler.ir.rewriting import insert
from qcompiler.quantization.analyses import ROUGH_SENSITIVITIES
from qcompiler.quantization.conversions import requantize_input
from qcompiler.target.target import Context, Stage, graph_pass

_LEAST_GAIN = 0.01  # of the model's noise


def _joins_integers(graph: Graph, context: Context) -> bool:
    return any(node.op == "Concat" and node.precision is Precision.INT8 for node in graph.nodes)


@graph_pass(
    "split-scale-groups", Stage.SCALES, level=2, order=60, applies=_joins_integers, needs=(ROUGH_SENSITIVITIES,)
)
def split_scale_groups(graph: Graph, context: Context) -> None:
    """Requantize a tensor on its way into a Concat whose coarser scale would hurt the tensor's other readers."""
    least = _LEAST_GAIN * sum(node_noise(graph).values())
    before: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        for tensor in dict.fromkeys(node.inputs) if node.op == "Concat" and node.precision is Precision.INT8 else ():
            own, shared = step_of(tensor), step_of(node.output)
            if tensor.sensitivity is None or tensor.sole_consumer or shared < 2 * own:
                continue
            if rounding_noise(tensor.sensitivity, shared) - rounding_noise(tensor.sensitivity, own) > least:
                added = requantize_input(graph, node, tensor, "its other readers need a finer scale than this Concat's")
                before.setdefault(node, []).append(added)
    insert(graph, before)
