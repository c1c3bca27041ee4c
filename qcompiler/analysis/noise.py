"""Estimates of what quantizing each tensor adds to the outputs' noise-to-signal ratio."""

import numpy as np

from qcompiler.ir import Graph, Node, Precision, Tensor, ops
from qcompiler.ir.annotations import Sensitivity

LEVELS = {Precision.INT8: 255, Precision.INT16: 32767}  # int16 is symmetric, which may waste half
_COPIES = ops.REARRANGEMENTS | ops.CLAMPS | {"Pad"}


def rounding_noise(sensitivity: Sensitivity, step: float) -> float:
    """A value smaller than the step can lose only itself."""
    return float(sensitivity.weights @ np.minimum(sensitivity.centres**2, step**2 / 12))


def step_of(tensor: Tensor, levels: int = 255) -> float:
    if tensor.pinned:
        return tensor.pinned.step
    observed = tensor.observed
    if observed is None:
        return 0.0
    return observed.fixed_step or (max(observed.high, 0) - min(observed.low, 0)) / levels


def keeps_codes(node: Node) -> bool:
    """Whether it is a scale or shift that matched steps make exact. A shift needs a bias after it, for what is left."""
    constants = [tensor for tensor in node.inputs if tensor.value is not None]
    if node.op not in ("Add", "Mul") or node.precision is not Precision.INT8 or len(constants) != 1:
        return False
    if any(tensor.pinned for tensor in node.tensors):
        return False
    if node.op == "Mul":
        return (constants[0].scalar or 0) > 0
    reader = node.output.sole_consumer
    reader = reader.output.sole_consumer if reader and reader.op == "Pad" else reader
    if reader is None or not ops.has_weights(reader) or not reader.precision.static:
        return False
    sizes = np.array(constants[0].static_shape[::-1])
    return set(node.output.rank - 1 - np.flatnonzero(sizes > 1)) <= {ops.channel_axis(reader)}


def copied_from(tensor: Tensor) -> Tensor | None:
    """The tensor whose codes this one only repeats."""
    node = tensor.producer
    if node and node.precision.static and (node.op in _COPIES or keeps_codes(node)):
        return next((each for each in node.inputs if each.is_activation), None)
    return None


def tensor_noise(tensor: Tensor, levels: int = 255) -> float:
    """On a scale of its own. A tensor whose values were already on it adds nothing."""
    pool = tensor.made_by("MaxPool")
    if tensor.sensitivity is None or copied_from(tensor) or (pool and pool.precision.static):
        return 0.0
    return rounding_noise(tensor.sensitivity, step_of(tensor, levels))


def constant_noise(node: Node, levels: int = 255) -> float:
    """From the constant that a node adds, whose scale may be far coarser than its output's."""
    sensitivity = node.output.sensitivity
    values = [t.value for t in ops.data_inputs(node) if t.value is not None and t.value.size > 1]
    if sensitivity is None or not values or node.op not in ("Add", "Sub") or keeps_codes(node):
        return 0.0
    step = (max(float(values[0].max()), 0) - min(float(values[0].min()), 0)) / levels
    return float(sensitivity.weights.sum() * np.minimum(np.square(values[0]), step**2 / 12).mean())


def is_measured(graph: Graph) -> bool:
    """Whether its tensors have the sensitivities that these estimates need."""
    return any(tensor.sensitivity for tensor in graph.values())


def node_noise(graph: Graph) -> dict[Node, float]:
    """Each node's share: its outputs, its weights, and the float inputs that are quantized for it."""
    if not is_measured(graph):
        return {}
    shares, counted = dict[Node, float](), set[Tensor]()
    for node in graph.nodes:
        share = node.rounding.noise if node.rounding and node.precision is not Precision.FLOAT else 0.0
        if node.precision.static:
            fresh = [tensor for tensor in ops.data_tensors(node) if tensor.is_activation and tensor not in counted]
            counted.update(fresh)
            levels = LEVELS[node.precision]
            share += constant_noise(node, levels) + sum(tensor_noise(tensor, levels) for tensor in dict.fromkeys(fresh))
        shares[node] = share
    return shares
