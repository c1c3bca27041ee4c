from qcompiler.backend import Context, Graph, Node, Precision, Stage, graph_pass

_COARSEST_EXP_STEP = 2**-10  # 128 such steps lie between two values, which makes an error of 0.2%


@graph_pass("tabulate-steep", Stage.LAYOUT)
def tabulate_steep(graph: Graph, context: Context) -> None:
    """Look steep int16 functions up in a full table: LiteRT's kernels interpolate between 513 values."""
    for node in graph.all_nodes():
        if node.precision is Precision.INT16 and _is_steep(node):
            node.attrs["_tabulated"] = 1


def _is_steep(node: Node) -> bool:
    grid = node.inputs[0].quant
    return node.op in ("Log", "Rsqrt") or (node.op == "Exp" and grid is not None and grid.step > _COARSEST_EXP_STEP)
