from qcompiler.ir import Builder, Graph, Node, Replacement, rewrite
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("channels-last", Stage.LAYOUT, order=10)
def channels_last(graph: Graph, context: Context) -> None:
    """Put each op that the target runs channels-last between two transposes. Correct, and slow until they cancel."""

    def wrap(b: Builder, node: Node) -> Replacement:
        if context.why_on_host(node) or not context.rule(node).channels_last:
            return None
        x = b.move_axis(node.inputs[0], 1, -1)
        y = node.output.permuted(b.fresh("nhwc"), [0, *range(2, x.rank), 1])
        inner = node.like(node.name, [x, *node.inputs[1:]], [y])
        inner.marks["_channels_last"] = True
        b.nodes.append(inner)
        return b.move_axis(y, -1, 1)

    rewrite(graph, wrap)
