"""No integer scale holds both a mask of -1e38 and the scores beside it. A mask need only lie well below every score."""

from contextlib import suppress

import numpy as np

from qcompiler.analysis.extremes import finite_ranges
from qcompiler.ir import Array, Graph, Node, Tensor, ops
from qcompiler.ir.sessions import RUNTIME_ERRORS
from qcompiler.rewrites.masks import mask_carriers
from qcompiler.support.errors import UsageError
from qcompiler.target.target import Context, Stage, graph_pass

_LEAST_MASK = 1e3
_MARGIN = 16.0  # a Softmax gives what lies this far below its best a share of 1e-7
_STUDIED = 16  # samples


def _lacks_float(graph: Graph, context: Context) -> bool:
    return context.target.integer_only and not graph.prequantized


@graph_pass("bound-masks", Stage.CANONICALIZE, order=168, applies=_lacks_float)
def bound_masks(graph: Graph, context: Context) -> None:
    """For a file of integers, make attention masks just large enough to outweigh the scores that calibration sees."""
    masked: set[Tensor] = set()
    holders, others = list[Node](), list[Tensor]()
    for node in mask_carriers(graph, ["Softmax"]):
        operands = ops.data_inputs(node)
        holds, carries = any(_is_mask(tensor).any() for tensor in operands), not masked.isdisjoint(operands)
        if carries and node.op == "Mul":  # it may scale a bounded mask down to nothing
            return
        if holds or carries:
            masked.update(node.outputs)
            holders += [node] * holds
            others += [tensor for tensor in operands if tensor not in masked]
    with suppress(UsageError, *RUNTIME_ERRORS):  # ONNX Runtime may lack an op that is yet to be rewritten
        varying = [tensor for tensor in dict.fromkeys(others) if tensor.is_activation]
        ranges = finite_ranges(graph, varying, context.data, _STUDIED) if holders else {}
        spread = max((max(seen.high, 0) - min(seen.low, 0) for seen in ranges.values()), default=0)
        spread += max((np.ptp(t.array * ~_is_mask(t)) for t in others if _is_plain_constant(t)), default=0)
        for node in holders:
            factors = [ranges[tensor] for tensor in node.inputs if tensor in ranges and node.op == "Mul"]
            if not any(seen.low % 1 or seen.high % 1 for seen in factors):  # a factor on anything but flags is a scale
                node.inputs = [_bounded(tensor, spread + _MARGIN, graph) for tensor in node.inputs]


def _is_mask(tensor: Tensor) -> Array:
    return np.asarray(tensor.value is not None and tensor.is_float and tensor.value <= -_LEAST_MASK)


def _is_plain_constant(tensor: Tensor) -> bool:
    return tensor.value is not None and bool(tensor.value.size and np.isfinite(tensor.value).all())


def _bounded(tensor: Tensor, size: float, graph: Graph) -> Tensor:
    if not _is_mask(tensor).any():
        return tensor
    bounded = np.where(_is_mask(tensor), np.maximum(tensor.array, -size), tensor.array)
    return Tensor.constant(graph.tensor_names.fresh(tensor.name), bounded.astype(np.float32))
