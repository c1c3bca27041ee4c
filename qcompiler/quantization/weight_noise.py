import numpy as np

from qcompiler.ir import Node
from qcompiler.rewrites.weight_rows import as_rows
from qcompiler.target.target import Context


def weight_noise(node: Node, context: Context) -> float:
    """What nearest rounding of a layer's weights adds to the outputs' noise."""
    x, y, rows = node.inputs[0].sensitivity, node.output.sensitivity, as_rows(node)
    groups, outputs, inputs, taps = rows.shape
    if x is None or y is None or x.variance.size != groups * inputs or y.by_channel.size != groups * outputs:
        return 0.0
    peak, scheme = np.abs(rows).max((2, 3)), context.target.scheme
    step = (peak if scheme.per_channel else peak.max()) / 127
    power = x.variance.reshape(groups, 1, inputs).sum(2) * taps
    return float((y.by_channel.reshape(groups, outputs) * step**2 / 12 * power).sum())
