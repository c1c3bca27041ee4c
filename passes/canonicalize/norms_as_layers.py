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
    if node.fault or not (node.op == "BatchNormalization" or _ends_a_norm(node)) or Affine.of(node) is None:
        return None
    affine = Affine.chain(node.output)
    if not (affine.x.producer and affine.x.rank == 4 and (vectors := affine.per_channel(1))):
        return None
    gain, shift = vectors
    return b.Conv(affine.x, gain.reshape(-1, 1, 1, 1).copy(), shift.copy(), group=len(gain))


def _ends_a_norm(node: Node) -> bool:
    """One that was exported as a Mul and an Add, before its activation."""
    shift = Affine.of(node) if node.op == "Add" and not node.fragile else None
    scale = Affine.of(shift.x.made_by("Mul")) if shift and shift.x.sole_consumer else None
    return bool(scale and scale.gain.size > 1) and any(reader.op in ops.CLAMPS for reader in node.output.consumers)
