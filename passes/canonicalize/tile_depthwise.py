"""XNNPACK's depthwise kernels take up to 25 taps. With more, it runs a dense kernel for each channel."""

import itertools
import math

from qcompiler.ir import Builder, Graph, Node, Precision, Replacement, ops, rewrite
from qcompiler.ir.windows import Window
from qcompiler.rewrites.large_kernels import sum_of_tiles
from qcompiler.target.target import Context, Stage, graph_pass

_MOST_TAPS = 25
_MOST_ROUNDED_TILES = 4  # each, and each sum, adds noise
_FEWEST_OUTPUTS = 1 << 13  # fewer take no time worth a rounding


def _applies(graph: Graph, context: Context) -> bool:
    return not graph.prequantized and context.target.scheme.precision is not Precision.INT16


@graph_pass("tile-depthwise", Stage.CANONICALIZE, level=1, applies=_applies)
def tile_depthwise(graph: Graph, context: Context) -> None:
    """Write a depthwise convolution of over 25 taps as a sum of smaller ones."""
    most_tiles = _MOST_ROUNDED_TILES if context.target.scheme.precision.static else math.inf
    rewrite(graph, lambda b, node: _tile(b, node, most_tiles))


def _tile(b: Builder, node: Node, most_tiles: float) -> Replacement:
    if not (ops.has_free_weights(node) and ops.is_channelwise(node)) or node.output.typical_size < _FEWEST_OUTPUTS:
        return None
    window = Window.of(node)
    if math.prod(window.kernel) <= _MOST_TAPS or window.auto_pad != "NOTSET":
        return None
    shapes = itertools.product(*(range(1, min(size, _MOST_TAPS) + 1) for size in window.kernel))

    def price(shape: tuple[int, ...]) -> tuple[int, int]:
        return math.prod(-(-size // taken) for size, taken in zip(window.kernel, shape)), math.prod(shape)

    best = min((shape for shape in shapes if math.prod(shape) <= _MOST_TAPS), key=price)
    return sum_of_tiles(b, node, best) if price(best)[0] <= most_tiles else None
