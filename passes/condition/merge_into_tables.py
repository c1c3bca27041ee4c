"""A chain whose ops all have kernels waits until now, since equalization can work through a SiLU but not a Table."""

from qcompiler.ir import Graph, Node
from qcompiler.quantization.analyses import Sensitivities
from qcompiler.quantization.chains import tabulate_chains
from qcompiler.target.lowering import has_tables
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass(
    "merge-into-tables",
    Stage.CONDITION,
    order=90,
    applies=lambda graph, context: has_tables(context.target),
    keeps=(Sensitivities,),
)
def merge_into_tables(graph: Graph, context: Context) -> None:
    """Make a Table of each chain of quantized elementwise ops on one tensor that is left."""

    def admits(node: Node) -> bool:
        listed = node.precision in context.target.rules["Table"].precisions
        return listed and node.precision.static and node.output.quant is None

    tabulate_chains(graph, context.target, admits, lambda chain: len({node.precision for node in chain}) == 1)
