from qcompiler.ir import Graph, Precision
from qcompiler.quantization.capability import assign
from qcompiler.quantization.scale_groups import fixed_range_meetings
from qcompiler.target.target import Context, Stage, graph_pass, needed_by_flags


@graph_pass("plan-fixed-range", Stage.PLAN, needed_by=needed_by_flags("fixed_range"), order=40)
def plan_fixed_range(graph: Graph, context: Context) -> None:
    """Under --fixed-range, settle the precision of same-scale groups that a fixed-range op feeds."""
    remedy = context.options.fixed_range
    for tensor, group in fixed_range_meetings(graph, context) if remedy != "auto" else ():
        for node in group:
            if remedy == "float" and not node.locked:
                assign(node, Precision.FLOAT, f"--fixed-range float: its group holds '{tensor.name}'")
            node.locked = True
        tensor.inputs[0].locked = True
