"""Convolutions, toward 2-D ones with VALID or SAME padding."""

from qcompiler.ir import Builder, Node, Replacement
from qcompiler.ir.windows import Window
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.rewrites.decompositions.spatial import as_2d, padded, reshaped, window_attrs, window_indices, window_pads

decomposes("Conv")(as_2d)


@decomposes("Conv")
def fold_depth(b: Builder, node: Node) -> Replacement:
    """One spatial axis fewer: its taps become input channels, and its output positions join the batch."""
    x, weights, window = node.inputs[0], node.inputs[1], Window.of(node)
    if window.rank < 3:
        return None
    batch, channels, depth, *rest = b.sizes(x)
    x = reshaped(b, x, [batch, channels, depth, b.size(x, *range(3, x.rank))])
    before, after = window_pads(b, node)[:: window.rank]
    x = padded(b, x, [before, 0, after, 0])
    taps = window_indices(b, b.size(x, 2), window.kernel[0], window.strides[0], window.dilations[0])
    depth = b.size(taps, 0)
    stacked = b.move_axis(b.Gather(x, taps, axis=2), 2, 1)
    planes = reshaped(b, stacked, [b.times(batch, depth), b.times(channels, window.kernel[0]), *rest])
    weights = b.reshape(weights, [weights.extent(0), -1, *window.kernel[1:]])
    y = b.again(node, planes, weights, node.input(2), **window_attrs(node, range(1, window.rank)))
    return b.move_axis(reshaped(b, y, [batch, depth, *b.sizes(y)[1:]]), 1, 2)


@decomposes("Conv")
def explicit_padding(b: Builder, node: Node) -> Replacement:
    if Window.of(node).padding():
        return None
    x = padded(b, node.inputs[0], window_pads(b, node))
    return b.again(node, x, node.inputs[1], node.input(2), pads=None, auto_pad=None)
