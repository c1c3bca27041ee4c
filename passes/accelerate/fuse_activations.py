from qcompiler.ir import Graph, Node, Precision, Quant, ops
from qcompiler.ir.rewriting import redirect, substitute
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("fuse-activations", Stage.ACCELERATE, order=10)
def fuse_activations(graph: Graph, context: Context) -> None:
    """Fold a Relu or Clip into its producer, or drop it where the output's scale already clamps."""
    for scope in graph.graphs():
        for node in scope.nodes:
            bounds = ops.clamp_bounds(node)
            if bounds and node.output.is_float and not context.why_on_host(node):
                _fuse(node, bounds, context)
        scope.nodes = [node for node in scope.nodes if not node.removed]


def implied(bounds: tuple[float, float], quant: Quant | None) -> bool:
    """Whether no code lies outside the bounds."""
    return (
        quant is not None
        and bounds[0] <= quant.bounds[0] + quant.step / 2
        and bounds[1] >= quant.bounds[1] - quant.step / 2
    )


def _fuse(node: Node, bounds: tuple[float, float], context: Context) -> None:
    x, y, producer = node.inputs[0], node.output, node.inputs[0].producer
    if not (x.quant.same(y.quant) if x.quant else y.quant is None):
        return
    idle = implied(bounds, y.quant)
    if producer is not None and x.sole_consumer is node:
        alike = producer.precision.static == node.precision.static or producer.precision is Precision.DYNAMIC
        alike = alike and not context.why_on_host(producer)
        fusable = alike and "_clamp" not in producer.marks and bounds in context.rule(producer).fuses
        if fusable:
            producer.marks["_clamp"] = bounds
        if fusable or idle:
            producer.origins = (*producer.origins, *node.origins)
            node.detach()
            substitute(x, y)
    elif idle and not y.exported:
        node.detach()
        redirect(y, x)
