from qcompiler.ir import Graph, rewrite
from qcompiler.rewrites.normal_form import normalize_node
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("normalize", Stage.CANONICALIZE, order=80)
def normalize(graph: Graph, context: Context) -> None:
    """Write products with constant weights as Linear, and padding, permutations and reshapes explicitly."""
    rewrite(graph, normalize_node, revisit=True)
