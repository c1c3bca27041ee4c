"""A BatchNorm that no weights take up, as in DenseNet, can be a layer itself.

It then rounds once, has a scale for each channel, and can undo the equalization of the channels that it reads.
"""

from qcompiler.ir import Builder, Graph, Node, Replacement, ops, rewrite
from qcompiler.rewrites.affine import Affine
from qcompiler.target.target import Context, Stage, graph_pass


def _applies(graph: Graph, context: Context) -> bool:
    """Elsewhere it becomes a Mul and an Add, which mixed precision can raise to float for next to nothing."""
    target = context.target
    wanted = target.integer_only or "BatchNormalization" in target.rules
    return wanted and target.scheme.precision.static and not graph.prequantized


@graph_pass("norms-as-layers", Stage.CANONICALIZE, level=1, applies=_applies)
def norms_as_layers(graph: Graph, context: Context) -> None:
    """Write an image's remaining BatchNorm as a depthwise convolution of one tap."""
    rewrite(graph, _as_layer)


def _as_layer(b: Builder, node: Node) -> Replacement:
    if node.fault or node.op not in ("Add", "BatchNormalization") or node.output.exported:
        return None
    affine = _in_two_steps(node) if node.op == "Add" else Affine.of(node)
    if not (affine and affine.x.producer and affine.x.rank == 4 and (vectors := affine.per_channel(1))):
        return None
    gain, shift = vectors
    return b.Conv(affine.x, gain.reshape(-1, 1, 1, 1).copy(), shift.copy(), group=len(gain))


def _in_two_steps(add: Node) -> Affine | None:
    """A norm that was exported as a Mul and an Add, before its activation."""
    shift = Affine.of(add) if not add.fragile and any(each.op in ops.CLAMPS for each in add.output.consumers) else None
    scale = Affine.of(shift.x.made_by("Mul")) if shift and shift.x.sole_consumer else None
    return Affine(scale.x, scale.gain, shift.shift) if shift and scale and scale.gain.size > 1 else None
