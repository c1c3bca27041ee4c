"""The largest finite magnitude that each tensor reaches."""

from collections.abc import Sequence

import numpy as np

from qcompiler.analysis.statistics import observe
from qcompiler.data.dataset import Dataset
from qcompiler.ir import Graph, Node, Tensor
from qcompiler.ir.probing import probe_copy
from qcompiler.ir.rewriting import insert


def finite_peaks(graph: Graph, tensors: Sequence[Tensor], data: Dataset) -> dict[Tensor, float]:
    """Over the calibration samples. Infinities and NaN are left out, since every float type holds them."""
    peaks = _peaks(graph, [tensor for tensor in tensors if tensor.is_float], data)
    b, twins = probe_copy(graph)
    finite, after = {}, dict[Node, list[Node]]()
    for tensor in (tensor for tensor in tensors if not np.isfinite(peaks.get(tensor, np.nan))):
        size = b.Abs(b.cast(twins[tensor], np.float32))
        finite[tensor] = b.Where(b.Less(size, np.inf), size, 0.0)
        after.setdefault(twins[tensor].producer or b.graph.nodes[0], []).extend(b.nodes)
        b.nodes = []
    insert(b.graph, {}, after)
    again = _peaks(b.graph, list(finite.values()), data)
    return peaks | {tensor: again[twin] for tensor, twin in finite.items()}


def _peaks(graph: Graph, tensors: Sequence[Tensor], data: Dataset) -> dict[Tensor, float]:
    peaks = dict.fromkeys(tensors, 0.0)
    seen = observe(graph, [(tensor, None) for tensor in tensors], data.feeds(data.fit)) if tensors else {}
    for (tensor, _), values in seen.items():
        peaks[tensor] = np.nan if np.isnan(values.mean).any() else max(-values.low.item(), values.high.item())
    return peaks
