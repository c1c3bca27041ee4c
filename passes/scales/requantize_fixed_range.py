"""A Sigmoid's output grid is dictated by its kernel, and a Concat wants one grid for all. Something has to give."""

from qcompiler._pass_manager import Context, Stage, graph_pass, needed_by_flags
from qcompiler.ir import Graph, Node, Precision, Tensor, ops
from qcompiler.ir.rewriting import insert, redirect
from qcompiler.passes.plan.capability import assign
from qcompiler.passes.scales.conversions import requantize_input
from qcompiler.passes.scales.groups import fixed_grid, is_clipped, neighbourhood, shares_scale


@graph_pass("plan-fixed-range", Stage.PLAN, needed_by=needed_by_flags("fixed_range"))
def plan_fixed_range(graph: Graph, context: Context) -> None:
    """Under --fixed-range, settle the precision of same-scale groups that a fixed-range op feeds."""
    remedy = context.options.fixed_range
    for tensor, group in _meetings(graph, context) if remedy != "auto" else ():
        for node in group:
            if remedy == "float" and not node.locked:
                assign(node, Precision.FLOAT, f"--fixed-range float: its group holds '{tensor.name}'")
            node.locked = True
        tensor.inputs[0].locked = True


@graph_pass("requantize-fixed-range", Stage.SCALES, needed_by=needed_by_flags("fixed_range"))
def requantize_fixed_range(graph: Graph, context: Context) -> None:
    """Requantize a fixed-range op's output where it joins a same-scale group that its grid would clip."""
    remedy = context.options.fixed_range
    after: dict[Node, list[Node]] = {}
    for tensor, group in _meetings(graph, context):
        grid = fixed_grid(tensor, context)
        assert grid is not None
        clipped = next((t for node in group for t in _sources(node) if is_clipped(t, grid, context)), None)
        if remedy == "unify" and clipped:
            low, high = grid.bounds
            context.warn(
                f"--fixed-range unify clips '{clipped.name}' to {low:.3g}..{high:.3g}, the range of '{tensor.name}'"
            )
        elif remedy != "unify" and (clipped or remedy == "requantize"):
            readers = [node for node in tensor.consumers if node in group]
            added = requantize_input(graph, readers[0], tensor, f"the kernel fixes the scale of '{tensor.name}'")
            redirect(tensor, added.output, readers[1:])
            after.setdefault(tensor.inputs[0], []).append(added)
    insert(graph, {}, after)


def _sources(node: Node) -> list[Tensor]:
    """Where the node's values come from. A clamp's bounds may lie outside the range of its input."""
    return ops.data_tensors(node) if node.op in ops.CLAMPS else ops.data_inputs(node)


def _meetings(graph: Graph, context: Context) -> list[tuple[Tensor, list[Node]]]:
    """Each fixed-range output whose same-scale group has other sources too, with the nodes of that group."""
    found = []
    for node in graph.nodes:
        if fixed_grid(node.output, context) and any(shares_scale(n, context) for n in node.output.outputs):
            group = neighbourhood(node.output, context)
            if any(len(set(ops.data_inputs(member))) > 1 or member.op in ops.CLAMPS for member in group):
                found.append((node.output, group))
    return found
