"""Running a graph on ONNX Runtime, to look at its tensors."""

from collections.abc import Mapping

import numpy as np

from qcompiler.ir.builder import Builder
from qcompiler.ir.graph import Graph
from qcompiler.ir.quant import Array
from qcompiler.ir.tensor import Tensor

_LIVE_AT_ONCE = 6  # of the largest activation


def stored(graph: Graph, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """Feeds in the types that the graph's inputs are stored in."""
    result = {}
    for tensor in graph.inputs:
        value = feeds[tensor.name]
        if tensor.pinned and value.dtype.kind in "iu":  # the source itself takes codes
            value = tensor.pinned.stored_as(value.dtype).dequantize(value)
        value = tensor.quant.quantize(value) if tensor.quant else value
        result[tensor.name] = np.require(value, tensor.stored_dtype, "C")
    return result


def probe_copy(graph: Graph) -> tuple[Builder, dict[Tensor, Tensor]]:
    """A builder on a copy of the graph, for nodes that only measure; and each tensor's twin in that copy."""
    probe = graph.copy()
    return Builder(probe), dict(zip(graph.values(), probe.values()))


def working_bytes(graph: Graph) -> int:
    """About the memory that one run holds, if it frees each activation after its last use."""
    return (
        _LIVE_AT_ONCE * 4 * max((tensor.typical_size for tensor in graph.values() if tensor.value is None), default=0)
    )
