"""How large and how small the values of each tensor get."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qcompiler.analysis.statistics import observe
from qcompiler.data.dataset import Dataset
from qcompiler.ir import Graph, Node, Tensor
from qcompiler.ir.annotations import Range
from qcompiler.ir.probing import probe_copy
from qcompiler.ir.rewriting import insert


def finite_ranges(graph: Graph, tensors: Sequence[Tensor], data: Dataset, most: int = 0) -> dict[Tensor, Range]:
    """Over the calibration samples, or `most` of them; integers too. Infinities and NaN count as zero."""
    data = replace(data, fit=data.fit.spread(most)) if most else data
    ranges = _ranges(graph, [tensor for tensor in tensors if tensor.is_float], data)
    b, twins = probe_copy(graph)
    finite, after = {}, dict[Node, list[Node]]()
    for tensor in (tensor for tensor in tensors if tensor not in ranges or not np.isfinite(ranges[tensor].peak)):
        real = b.cast(twins[tensor], np.float32)
        finite[tensor] = b.Where(b.Less(b.Abs(real), np.inf), real, 0.0)
        after.setdefault(twins[tensor].producer or b.graph.nodes[0], []).extend(b.nodes)
        b.nodes = []
    insert(b.graph, {}, after)
    again = _ranges(b.graph, list(finite.values()), data)
    return ranges | {tensor: again[twin] for tensor, twin in finite.items()}


def _ranges(graph: Graph, tensors: Sequence[Tensor], data: Dataset) -> dict[Tensor, Range]:
    ranges = dict.fromkeys(tensors, Range(0.0, 0.0))
    seen = observe(graph, [(tensor, None) for tensor in tensors], data, data.fit) if tensors else {}
    for (tensor, _), values in seen.items():
        defined = not np.isnan(values.mean).any()
        ranges[tensor] = Range(values.low.item(), values.high.item()) if defined else Range(-np.inf, np.inf)
    return ranges
