"""A Sigmoid's output scale is dictated by its kernel, and a Concat wants one scale for all. Something has to give."""

from qcompiler.ir import Graph, Node, Tensor, ops
from qcompiler.ir.rewriting import insert, redirect
from qcompiler.quantization.analyses import Sensitivities
from qcompiler.quantization.conversions import requantize_input
from qcompiler.quantization.scale_groups import fixed_qparams, fixed_range_meetings, is_clipped
from qcompiler.support.errors import listing
from qcompiler.target.target import Context, Stage, graph_pass, needed_by_flags


@graph_pass(
    "requantize-fixed-range", Stage.SCALES, needed_by=needed_by_flags("fixed_range"), order=40, keeps=(Sensitivities,)
)
def requantize_fixed_range(graph: Graph, context: Context) -> None:
    """Requantize a fixed-range op's output where it joins a same-scale group that its scale would clip."""
    remedy = context.options.fixed_range
    after: dict[Node, list[Node]] = {}
    losses = []
    for tensor, group in fixed_range_meetings(graph, context):
        qparams = fixed_qparams(tensor, context)
        assert qparams is not None
        clipped = next((t for node in group for t in _sources(node) if is_clipped(t, qparams, context)), None)
        if remedy == "unify" and clipped:
            low, high = qparams.bounds
            losses.append(f"'{clipped.name}' to {low:.3g}..{high:.3g}, the range of '{tensor.name}'")
        elif remedy != "unify" and (clipped or remedy == "requantize"):
            readers = [node for node in tensor.consumers if node in group]
            added = requantize_input(graph, readers[0], tensor, f"the kernel fixes the scale of '{tensor.name}'")
            redirect(tensor, added.output, readers[1:])
            after.setdefault(tensor.inputs[0], []).append(added)
    if losses:
        context.warn(f"--fixed-range unify clips {listing(losses)}")
    insert(graph, {}, after)


def _sources(node: Node) -> list[Tensor]:
    """Where the node's values come from. A clamp's bounds may lie outside the range of its input."""
    return ops.data_tensors(node) if node.op in ops.CLAMPS else ops.data_inputs(node)
