"""How large a graph's values get, for targets that compute in float16."""

from collections.abc import Iterable

import numpy as np

from qcompiler.backend import Array, Context, Graph, Node, Tensor, export, ops, stored

LARGEST_HALF = 2.0**15  # half of float16's range: other inputs may go further than the samples
LEAST_HALF = 2.0**-17  # below this, fewer than 8 bits are left
_SAMPLES = 16


def real_tensors(node: Node) -> list[Tensor]:
    """Its float data, weights and bias, without its settings."""
    weights = node.inputs[1:] if node.op in ops.OUTPUT_CHANNEL_AXIS else []
    return [*ops.data_tensors(node), *(tensor for tensor in weights if tensor.name)]


def measure_peaks(graph: Graph, tensors: Iterable[Tensor], context: Context) -> dict[Tensor, float]:
    """The largest finite magnitude of each, over some of the calibration samples."""
    peaks = {tensor: 0.0 if tensor.value is None else _peak(tensor.value) for tensor in tensors}
    if computed := [tensor for tensor in peaks if tensor.value is None]:
        session = export(graph, computed).session(optimize=False)
        for feeds in context.data.feeds(context.data.fit.spread(_SAMPLES)):
            for tensor, value in zip(computed, session.run(None, stored(graph, feeds))):
                peaks[tensor] = max(peaks[tensor], _peak(value))
    return peaks


def _peak(values: Array) -> float:
    return float(np.abs(values.astype(np.float32)).max(initial=0, where=np.isfinite(values)))
