from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.ir import Graph, Node, Quant, Tensor, ops
from qcompiler.ir.rewriting import insert
from qcompiler.passes.scales.conversions import requantize_input
from qcompiler.passes.scales.groups import Group, Groups, shares_scale, span


@graph_pass("unify-scales", Stage.SCALES)
def unify_scales(graph: Graph, context: Context) -> None:
    """Give every quantized tensor a grid, and one and the same to all that a kernel copies between."""
    groups = Groups(context)
    before: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        tensors = ops.data_tensors(node) if shares_scale(node, context) else []
        for tensor in tensors[-2::-1]:
            if groups.join(tensor, tensors[-1]) or node.op == "Convert":
                continue
            if tensor.value is not None:
                tensor.pinned = groups[tensor].required = None
            elif tensor in node.inputs:
                added = requantize_input(graph, node, tensor, "the scales on both sides are dictated, and differ")
                before.setdefault(node, []).append(added)
                tensor = added.output
            groups.join(tensor, tensors[-1])
    insert(graph, before)
    for group in dict.fromkeys(groups[tensor] for tensor in graph.values() if tensor.storage is not None):
        set_grid(group.members, group.required or _covering(group, context))


def set_grid(members: list[Tensor], grid: Quant) -> None:
    for tensor in members:
        assert tensor.storage is not None
        tensor.quant = grid if grid.dtype == tensor.storage else grid.stored_as(tensor.storage)


def _covering(group: Group, context: Context) -> Quant:
    """A member that was never observed takes what the others give."""
    spans = [values for tensor in group.members if (values := span(tensor))]
    low, high = min((s.low for s in spans), default=0.0), max((s.high for s in spans), default=0.0)
    dtype = group.members[0].storage
    assert dtype is not None
    symmetric = context.target.scheme.symmetric or dtype.itemsize == 2
    symmetric = symmetric or any(_must_be_symmetric(tensor, context) for tensor in group.members)
    return Quant.covering(low, high, dtype, symmetric)


def _must_be_symmetric(tensor: Tensor, context: Context) -> bool:
    return any(node.inputs[i] is tensor for node in tensor.outputs for i in context.rule(node).symmetric_inputs)
