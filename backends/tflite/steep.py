from qcompiler.backend import Context, Graph, Node, Precision, Stage, graph_pass

# The kernels know every 128th value. Past these limits, the error nears 1% of the output's range.
_COARSEST_EXP_STEP = 2**-13
_LARGEST_GELU_RATIO = 8  # of the input's step to the output's


@graph_pass("tabulate-steep", Stage.LAYOUT)
def tabulate_steep(graph: Graph, context: Context) -> None:
    """Look steep int16 functions up in a full table, where LiteRT's kernels would interpolate too coarsely."""
    for node in graph.all_nodes():
        if node.precision is Precision.INT16 and _is_steep(node):
            node.marks["_tabulated"] = True


@graph_pass("split-steep", Stage.LAYOUT)
def split_steep(graph: Graph, context: Context) -> None:
    """Take an int16 Rsqrt of small values in two ranges, for runtimes that cannot look it up in a full table."""
    for node in graph.all_nodes():
        if node.op == "Rsqrt" and node.precision is Precision.INT16:
            node.marks["_split"] = True


def _is_steep(node: Node) -> bool:
    if node.op not in ("Exp", "Gelu"):
        return node.op in ("Log", "Rsqrt")
    x, y = node.inputs[0].quant, node.output.quant
    assert x is not None and y is not None
    return x.step > (_COARSEST_EXP_STEP if node.op == "Exp" else _LARGEST_GELU_RATIO * y.step)
