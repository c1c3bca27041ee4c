from qcompiler.ir import Builder, Graph, Node, Replacement, rewrite
from qcompiler.rewrites.decompositions.ranks import transpose_within
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("merge-transposes", Stage.LAYOUT, order=30)
def merge_transposes(graph: Graph, context: Context) -> None:
    """Merge the axes of each Transpose that layout left with more than its kernel takes."""
    rule = context.target.rules.get("Transpose")
    if rule is None or (most := rule.max_rank) is None:
        return

    def merge(b: Builder, node: Node) -> Replacement:
        too_high = node.op == "Transpose" and node.output.rank > most
        return transpose_within(b, node.inputs[0], node.attr("perm"), most) if too_high else None

    rewrite(graph, merge)
