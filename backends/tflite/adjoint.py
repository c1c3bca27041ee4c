from qcompiler.backend import Context, Graph, Node, Stage, graph_pass


@graph_pass("adjoint-products", Stage.LAYOUT, level=1)
def adjoint_products(graph: Graph, context: Context) -> None:
    """Let a MatMul read attention's keys by rows, so that their Transpose copies whole rows or is not needed."""
    for scope in graph.graphs():
        for node in scope.nodes:
            _by_rows(node)
        scope.nodes = [node for node in scope.nodes if not node.removed]


def _by_rows(node: Node) -> None:
    transpose = node.inputs[1].made_by("Transpose") if node.op == "MatMul" else None
    if transpose is None or transpose.output.sole_consumer is not node or node.inputs[0] is transpose.output:
        return
    *batch, inner, outer = transpose.attrs["perm"]
    if inner != transpose.output.rank - 1:
        return
    node.marks["_adjoint"] = True
    if [*batch, outer] == list(range(inner)):
        node.inputs[1], node.origins = transpose.inputs[0], (*node.origins, *transpose.origins)
        transpose.detach()
    else:
        transpose.attrs["perm"] = [*batch, outer, inner]
        rows = transpose.output.permuted(transpose.output.name, [*range(len(batch)), inner, inner - 1])
        transpose.outputs[0] = node.inputs[1] = rows
