"""An op that saturates cannot tell large inputs apart, so its input's scale need not cover them."""

import math

from qcompiler.ir import Graph, Node, Precision, Tensor, ops
from qcompiler.quantization.ranges import SIGMOID_REACH, clipped
from qcompiler.rewrites.affine import Affine
from qcompiler.target.target import Context, Stage, graph_pass

Interval = tuple[float, float]
_ALL = (-math.inf, math.inf)
_FLOAT_SIGMOID_REACH = 12.0


@graph_pass("narrow-ranges", Stage.CONDITION, level=2, order=10)
def narrow_ranges(graph: Graph, context: Context) -> None:
    """Narrow the range of each tensor that only saturating ops read."""
    matters: dict[Tensor, Interval] = {}
    for node in reversed(graph.nodes):
        for tensor in node.outputs:
            if tensor.is_activation and tensor.outputs and not tensor.exported:
                needs = [_needed(reader, tensor, matters) for reader in tensor.consumers]
                matters[tensor] = min(low for low, _ in needs), max(high for _, high in needs)
    for tensor, (low, high) in matters.items():
        if tensor.observed and math.isfinite(tensor.observed.peak):
            tensor.observed, tensor.telling = clipped(tensor.observed, low, high), (low, high)


def _needed(reader: Node, tensor: Tensor, matters: dict[Tensor, Interval]) -> Interval:
    """The interval outside which `reader` gives what it gives at the nearer end."""
    onward = matters.get(reader.output, _ALL)
    if reader.op == "Sigmoid":
        # Rare scores are many, so a floor under them adds up where the result leaves the network.
        coarse = any(node.op == "Mul" for node in reader.output.outputs)
        reach = SIGMOID_REACH if coarse and reader.precision is Precision.INT8 else _FLOAT_SIGMOID_REACH
        return -reach, reach
    if reader.op == "Tanh":
        return -_FLOAT_SIGMOID_REACH / 3, _FLOAT_SIGMOID_REACH / 3
    if reader.op in ("HardSwish", "Gelu"):
        return -3.0 if reader.op == "HardSwish" else -4.0, math.inf
    if reader.op == "Mul" and (gate := _gate(reader, tensor)):
        return _needed(gate, tensor, matters)[0], math.inf
    if (bounds := ops.clamp_bounds(reader)) is not None:
        return max(bounds[0], min(onward[0], bounds[1])), min(bounds[1], max(onward[1], bounds[0]))
    if reader.op in ops.MOVEMENTS - {"Split", "Pad"} or reader.op == "MaxPool":
        return onward
    if affine := _rises(reader):
        gain, shift = affine.gain.item(), affine.shift.item()
        return (onward[0] - shift) / gain, (onward[1] - shift) / gain
    return _ALL


def _gate(product: Node, tensor: Tensor) -> Node | None:
    """In x * gate(x), where the gate is zero far below zero, the node of the gate that reads x."""
    for other in product.inputs:
        node = other.producer
        if node is None or not (node.op == "Sigmoid" or (ops.clamp_bounds(node) or _ALL)[0] == 0):
            continue
        while node.inputs[0] is not tensor and node.inputs[0].sole_consumer and _rises(node.inputs[0].producer):
            node = node.inputs[0].inputs[0]
        if node.inputs[0] is tensor:
            return node
    return None


def _rises(node: Node | None) -> Affine | None:
    """The node as a positive scale and a shift that are the same for all elements."""
    affine = Affine.of(node)
    return affine if affine and affine.gain.size == affine.shift.size == 1 and affine.gain.item() > 0 else None
