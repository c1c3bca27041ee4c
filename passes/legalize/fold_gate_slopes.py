from qcompiler.ir import Builder, Graph, Node, Replacement, ops, rewrite
from qcompiler.rewrites.affine import Affine
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("fold-gate-slopes", Stage.LEGALIZE, level=1, order=20)
def fold_gate_slopes(graph: Graph, context: Context) -> None:
    """Where a HardSigmoid was taken apart, fold its slope and offset into the layer before it."""
    rewrite(graph, _fold)


def _fold(b: Builder, node: Node) -> Replacement:
    shift = Affine.of(node.inputs[0].made_by("Add")) if ops.clamp_bounds(node) == (0, 1) else None
    slope = shift and Affine.of(shift.x.made_by("Mul"))
    if not (shift and slope) or any(t.pinned or not t.sole_consumer for t in (node.inputs[0], shift.x, slope.x)):
        return None
    if node.fallback or (layer := slope.x.producer) is None or layer.fallback:
        return None
    folded = Affine(slope.x, slope.gain, shift.shift).in_layer(b)
    return folded and b.again(node, folded, *node.operands[1:])
