"""Pools, toward 2-D ones with VALID or SAME padding."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, ops
from qcompiler.ir.windows import Window
from qcompiler.passes.legalize.registry import decomposes


@decomposes("GlobalAveragePool", "GlobalMaxPool")
def global_pool(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    return b.op("ReduceMax" if node.op == "GlobalMaxPool" else "ReduceMean", [x, list(range(2, x.rank))], {})


@decomposes("MaxPool")
def explicit_max_padding(b: Builder, node: Node) -> Replacement:
    """Pad with a value that never wins. `_saturating` keeps it out of the scale."""
    x, window = node.inputs[0], Window.of(node)
    if not any(window.pads) or node.attr("ceil_mode") or node.wants(1):
        return None
    bounds = ops.clamp_bounds(x.producer) if x.producer else None
    lowest = None if bounds and bounds[0] >= 0 else np.float32(-np.inf)
    pads = [0, 0, *window.pads[: window.rank], 0, 0, *window.pads[window.rank :]]
    return b.again(node, b.Pad(x, pads, lowest, _saturating=True), pads=None)
