"""Channels-last, a constant for each channel restarts the kernel at every pixel. One for a whole row does not."""

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Precision, Replacement, rewrite
from qcompiler.rewrites.codes import coded
from qcompiler.target.target import Context, Stage, graph_pass

_MOST_CHANNELS = 128  # past this a pixel is a long enough run
_FEWEST_PIXELS = 1024


@graph_pass("tile-broadcasts", Stage.ACCELERATE, level=1)
def tile_broadcasts(graph: Graph, context: Context) -> None:
    """Repeat along an image's width the few constants that an 8-bit Add or Mul applies to its channels."""
    rewrite(graph, _tile)


def _tile(b: Builder, node: Node) -> Replacement:
    if node.op not in ("Add", "Mul") or node.precision is not Precision.INT8 or node.output.rank != 4:
        return None
    x, constant = sorted(node.inputs, key=lambda tensor: tensor.value is not None)
    channels, height, width = (node.output.extent(axis) for axis in (1, 2, 3))
    if not 1 < channels <= _MOST_CHANNELS or height * width < _FEWEST_PIXELS or constant.quant is None:
        return None
    by_channel = constant.array.shape[-3:] == (channels, 1, 1) and constant.array.size == channels
    channels_last = any(other.op in ("Conv", "Pad") for other in (*x.neighbours, *node.output.consumers))
    if not (by_channel and channels_last):
        return None
    return b.again(node, x, coded(b, np.repeat(constant.array.reshape(1, -1, 1, 1), width, 3), constant.quant))
