import numpy as np

from qcompiler.ir import Array, Builder, Graph, Node, Replacement, Tensor, ops, rewrite
from qcompiler.ir.windows import Window
from qcompiler.rewrites.affine import Affine
from qcompiler.rewrites.weight_rows import as_rows, bias_of, from_rows, response, scaled_inputs
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("fuse-affine", Stage.CANONICALIZE, level=1, order=160)
def fuse_affine(graph: Graph, context: Context) -> None:
    """Fold BatchNorm, biases and constant scales into the weights before them, or else into those after them."""
    rewrite(graph, _into_producer)
    rewrite(graph, _into_consumer, revisit=True)


def _into_producer(b: Builder, node: Node) -> Replacement:
    affine = Affine.of(node)
    if affine is None or affine.x.pinned:
        return None
    if (affine.gain == 1).all() and not affine.shift.any():
        return affine.x
    producer = affine.x.producer
    if producer is None or affine.x.sole_consumer is not node:
        return None
    if folded := affine.in_layer(b) or _past_reshape(b, affine):
        return folded
    earlier = Affine.of(producer)
    if earlier is None or _is_written_out(producer, node):
        return None
    gain, shift = earlier.gain * affine.gain, earlier.shift * affine.gain + affine.shift
    small = max(values.size for each in (earlier, affine) for values in (each.gain, each.shift))
    if max(gain.size, shift.size) > small or not (np.isfinite(gain).all() and np.isfinite(shift).all()):
        return None
    scaled = earlier.x if (gain == 1).all() else b.Mul(earlier.x, gain)
    return b.Add(scaled, shift) if shift.any() else scaled


def _past_reshape(b: Builder, affine: Affine) -> Tensor | None:
    """PyTorch's BatchNorm1d takes tokens only once they are flattened to rows."""
    reshape = affine.x.made_by("Reshape")
    x = reshape.inputs[0] if reshape else None
    if not (reshape and x and x.made_by("Linear") and x.sole_consumer and x.shape and affine.x.rank) or x.pinned:
        return None
    vectors = affine.per_channel(affine.x.rank - 1) if x.dims[-1] == affine.x.dims[-1] else None
    folded = Affine(x, *vectors).in_layer(b) if vectors else None
    return b.again(reshape, folded, *reshape.operands[1:]) if folded else None


def _is_written_out(first: Node, second: Node) -> bool:
    """One scale and one shift, in either order, are as short as it gets."""
    return (first.op in ("Mul", "Div")) != (second.op in ("Mul", "Div"))


def _into_consumer(b: Builder, node: Node) -> Replacement:
    if not ops.has_free_weights(node) or node.inputs[0].sole_consumer is not node:
        return None
    x, axis = node.inputs[0], ops.channel_axis(node)
    if gather := x.made_by("Gather"):
        return _reordered(b, node, gather)
    affine = Affine.of(x.producer)
    vectors = affine.per_channel(axis) if affine and not x.pinned else None
    if affine is None or vectors is None or not _is_even(vectors[0], node):
        return None
    gain, shift = vectors
    if not shift.any() or node.op == "Linear" or (node.op == "Conv" and Window.of(node).padding() == "VALID"):
        if any(part and part.fragile for part in (x.producer, affine.x.producer)):
            return None
        bias = bias_of(node) + response(node, node.inputs[1].array, shift)
        return b.again(node, affine.x, scaled_inputs(b, node, gain), bias)
    return _scale_past_shift(b, node, affine)


def _is_even(gain: Array, node: Node) -> bool:
    """Gains that differ much would make some weights, or some of the input's channels, too small for their scale."""
    magnitude = np.abs(gain)
    return bool(magnitude.min() > 0 and (ops.is_depthwise(node) or magnitude.max() < 4 * magnitude.min()))


def _scale_past_shift(b: Builder, node: Node, shift: Affine) -> Replacement:
    """Padding keeps a shift out of the bias, but the scale before it can still go: a * x + c is a * (x + c / a)."""
    scale = Affine.of(shift.x.producer)
    vectors = scale.per_channel(1) if scale and shift.x.sole_consumer and not shift.x.pinned else None
    if (
        scale is None
        or vectors is None
        or scale.shift.any()
        or (shift.gain != 1).any()
        or not _is_even(vectors[0], node)
    ):
        return None
    return b.again(node, b.Add(scale.x, shift.shift / scale.gain), scaled_inputs(b, node, vectors[0]), *node.inputs[2:])


def _reordered(b: Builder, node: Node, gather: Node) -> Tensor | None:
    """A permutation of channels is one of the weights."""
    x, indices = gather.inputs
    if indices.value is None or indices.rank != 1 or gather.attr("axis") % x.rank != ops.channel_axis(node):
        return None
    if node.attr("group", 1) != 1 or sorted(indices.ints) != list(range(x.extent(gather.attr("axis")))):
        return None
    return b.again(node, x, from_rows(node, as_rows(node)[:, :, np.argsort(indices.value)]), *node.inputs[2:])
