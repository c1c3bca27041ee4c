from qcompiler.backend import Builder, Context, Graph, Node, Replacement, Stage, graph_pass, rewrite


@graph_pass("adjoint-products", Stage.LAYOUT, level=1)
def adjoint_products(graph: Graph, context: Context) -> None:
    """Let a MatMul read attention's keys by rows, so that their Transpose copies whole rows or is not needed."""
    rewrite(graph, _by_rows)


def _by_rows(b: Builder, node: Node) -> Replacement:
    transpose = node.inputs[1].made_by("Transpose") if node.op == "MatMul" else None
    if transpose is None or transpose.output.sole_consumer is not node or node.inputs[0] is transpose.output:
        return None
    *batch, inner, outer = transpose.attrs["perm"]
    if inner != transpose.output.rank - 1:
        return None
    node.attrs["_adjoint"] = True
    if [*batch, outer] == list(range(inner)):
        node.inputs[1], node.origins = transpose.inputs[0], (*node.origins, *transpose.origins)
        transpose.detach()
    else:
        transpose.attrs["perm"] = [*batch, outer, inner]
        rows = transpose.output.permuted(transpose.output.name, [*range(len(batch)), inner, inner - 1])
        transpose.outputs[0] = node.inputs[1] = rows
    return None
