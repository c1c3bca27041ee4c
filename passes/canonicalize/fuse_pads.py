from qcompiler.ir import Builder, Graph, Node, Replacement, rewrite
from qcompiler.ir.windows import Window
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("fuse-pads", Stage.CANONICALIZE, level=1, order=150)
def fuse_pads(graph: Graph, context: Context) -> None:
    """Fold a Pad of zeros into the convolution that reads it."""
    rewrite(graph, _fuse, revisit=True)


def _fuse(b: Builder, node: Node) -> Replacement:
    pad = node.inputs[0].made_by("Pad") if node.op == "Conv" else None
    if pad is None or pad.attr("mode") != "constant" or pad.input(3) or ((value := pad.input(2)) and value.scalar != 0):
        return None
    window, (before, after) = Window.of(node), pad.inputs[1].array.reshape(2, -1).tolist()
    if window.auto_pad != "NOTSET" or any(before[:2] + after[:2]) or min(before + after) < 0:
        return None
    pads = [old + new for old, new in zip(window.pads, before[2:] + after[2:])]
    return b.again(node, pad.inputs[0], *node.inputs[1:], pads=pads)
