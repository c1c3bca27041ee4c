"""Convolutions, toward 2-D ones with VALID or SAME padding."""

from qcompiler.ir import Builder, Node, Replacement
from qcompiler.ir.windows import Window
from qcompiler.passes.legalize.registry import decomposes


@decomposes("Conv")
def explicit_padding(b: Builder, node: Node) -> Replacement:
    window = Window.of(node)
    if window.padding() or not any(window.pads):
        return None
    padded = b.Pad(node.inputs[0], [0, 0, *window.pads[: window.rank], 0, 0, *window.pads[window.rank :]])
    return b.again(node, padded, *node.inputs[1:], pads=None)
