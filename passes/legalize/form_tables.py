from qcompiler.ir import Graph
from qcompiler.quantization.chains import tabulate_chains
from qcompiler.target.lowering import has_tables, objection
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("form-tables", Stage.LEGALIZE, order=5, applies=lambda graph, context: has_tables(context.target))
def form_tables(graph: Graph, context: Context) -> None:
    """Make a Table of each chain of elementwise ops on one tensor in which some op has no kernel."""
    target = context.target
    tabulate_chains(graph, target, lambda node: True, lambda chain: any(objection(node, target) for node in chain))
