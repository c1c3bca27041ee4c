from qcompiler.backend import Context, Graph, Precision, Stage, graph_pass


@graph_pass("tabulate-steep", Stage.LAYOUT)
def tabulate_steep(graph: Graph, context: Context) -> None:
    """Look int16 Rsqrt and Log up in a full table: LiteRT's kernels interpolate, which fails near zero."""
    for node in graph.all_nodes():
        if node.op in ("Log", "Rsqrt") and node.precision is Precision.INT16:
            node.attrs["_tabulated"] = 1
